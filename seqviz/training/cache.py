"""Starting runs: several on the same data read and encode it once."""

from collections.abc import Callable
from dataclasses import replace

from cachetools import LRUCache

from seqviz.data.corpus import Corpus
from seqviz.model import Model
from seqviz.settings import Settings
from seqviz.training.loop import CHECKS, Trainer
from seqviz.training.setup import Prepared, check_parameters, fresh_model, input_settings, prepare
from seqviz.training.tuning import Tuner

KEPT = 3  # corpora


class Cache:
    """The last few corpora, each with its latest encoding."""

    def __init__(self) -> None:
        self._corpora: LRUCache[tuple[str, str], Corpus] = LRUCache(KEPT)
        self._prepared: LRUCache[object, tuple[Corpus, Prepared]] = LRUCache(KEPT)  # held, a corpus keeps its id

    def corpus(self, owner: str, name: str, load: Callable[[], Corpus]) -> Corpus:
        """`owner` keeps apart people's files that have the same name."""
        if (owner, name) not in self._corpora:
            self._corpora[owner, name] = load()
        return self._corpora[owner, name]

    def trainer(
        self,
        corpus: Corpus,
        settings: Settings,
        start: Model | None = None,
        *,
        racing: bool = False,
        most: int | None = None,
    ) -> Trainer:
        """A trainer for a fresh model, or for a copy of `start`, of at most `most` parameters."""
        if start:
            check_parameters(start.network.size, most)
            return Tuner(start, prepare(corpus, settings, start.task), settings)
        key = id(corpus), input_settings(settings)
        if key not in self._prepared:
            self._prepared[key] = corpus, prepare(corpus, settings)
        _, data = self._prepared[key]
        return Trainer(fresh_model(data, settings, most), data, settings, checks=2 * CHECKS if racing else CHECKS)


def scored(model: Model, corpus: Corpus) -> Model:
    """`model` with its scores on the test rows, if there are any, on its card."""
    if corpus.test.empty:
        return model
    return replace(model, card=model.card.replace(scores={corpus.name: model.evaluate(corpus.test)}))
