"""`seqviz.train` and `seqviz.evaluate`."""

from typing import Any

from seqviz import paths
from seqviz.data.corpora import source
from seqviz.model import Model
from seqviz.training.loop import Trainer
from seqviz.training.setup import fresh_model, prepare, settings_for


def train(data: str, **chosen: Any) -> Model:
    """Train a model on a named corpus. The keywords are the fields of `Settings`."""
    corpus = source(data).load(paths.data())
    settings = settings_for(corpus, **chosen)
    prepared = prepare(corpus, settings)
    trainer = Trainer(fresh_model(prepared, settings), prepared, settings)
    for _ in trainer.run():
        pass
    return trainer.result()


def evaluate(model: Model, data: str) -> dict[str, float]:
    """The model's metrics on the test part of a named corpus."""
    return model.evaluate(source(data).load(paths.data()).test)
