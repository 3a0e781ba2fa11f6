"""The short runs that lessons make as they are opened."""

from typing import Any

from seqviz.data.corpus import Corpus
from seqviz.training.loop import Trainer
from seqviz.training.setup import fresh_model, prepare, settings_for


def trainer_for(corpus: Corpus, **chosen: Any) -> Trainer:
    """For an untrained network. All with one seed see the same batches."""
    settings = settings_for(corpus, **chosen)
    data = prepare(corpus, settings)
    return Trainer(fresh_model(data, settings), data, settings)
