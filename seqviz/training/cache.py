"""Starting runs: several on the same data read and encode it once."""

from collections.abc import Callable
from dataclasses import replace

from seqviz.data.corpus import Corpus
from seqviz.model import Model
from seqviz.settings import Settings
from seqviz.training.loop import CHECKS, Trainer
from seqviz.training.setup import Prepared, check_parameters, fresh_model, input_settings, prepare

KEPT = 3  # corpora


class Cache:
    """The last few corpora, each with its latest encoding."""

    def __init__(self) -> None:
        self._corpora: dict[tuple[str, str], Corpus] = {}
        self._prepared: list[tuple[Corpus, object, Prepared]] = []

    def corpus(self, owner: str, name: str, load: Callable[[], Corpus]) -> Corpus:
        """`owner` keeps apart people's files that have the same name."""
        found = self._corpora.pop((owner, name), None) or load()
        self._corpora = dict([*self._corpora.items(), ((owner, name), found)][-KEPT:])
        return found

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
            return Trainer(
                replace(start, card=start.card.replace(scores={})), prepare(corpus, settings, start.task), settings
            )
        key = input_settings(settings)
        data = next((data for held, made, data in self._prepared if held is corpus and made == key), None)
        if data is None:
            data = prepare(corpus, settings)
            self._prepared = [*self._prepared, (corpus, key, data)][-KEPT:]
        return Trainer(fresh_model(data, settings, most), data, settings, checks=2 * CHECKS if racing else CHECKS)


def scored(model: Model, corpus: Corpus) -> Model:
    """`model` with its scores on the test rows, if there are any, on its card."""
    if corpus.test.empty:
        return model
    return replace(model, card=model.card.replace(scores={corpus.name: model.evaluate(corpus.test)}))
