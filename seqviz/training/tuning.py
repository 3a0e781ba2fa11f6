"""Fine-tuning: a copy of a trained model learns a few more examples."""

from typing import Any

import pandas as pd

from seqviz.data.corpus import Corpus
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.settings import Settings
from seqviz.tasks.files import OwnData
from seqviz.training.setup import settings_in

GENTLE = {"rate": 0.005, "epochs": 20, "vectors": None, "optimizer": "adam", "weight_decay": 0.0, "device": "auto"}
_NO_DROPOUT = dict.fromkeys(("dropout", "input_dropout", "recurrent_dropout", "token_dropout"), 0.0)


def check_tunable(model: Model) -> None:
    if not model.task.roles or not model.network.architecture.outputs:
        raise InputError(f"{model.name} has no known head, so there is no prediction to train. Choose another model.")


def typed_rows(model: Model, text: str) -> pd.DataFrame:
    if not text.strip():
        raise InputError("There are no examples yet. Type at least one.")
    return model.rows(OwnData.of(model.task.typed_examples(text), model.task.name))[0]


def tuning_corpus(model: Model, rows: pd.DataFrame) -> Corpus:
    """A handful of rows cannot be split, so all are trained on and progress is checked on the same ones."""
    check_tunable(model)
    return Corpus(f"{model.name}-examples", model.task.name, rows, rows, rows[:0], samples=model.card.samples)


def tuning_settings(model: Model, **chosen: Any) -> Settings:
    for name in chosen:
        if name in settings_in("Network", "Input") and name != "max_length":
            raise InputError(f"Fine-tuning keeps the model's layers and vocabulary, so {name} cannot be changed.")
    return (model.settings or Settings(**model.task.defaults)).replace(**GENTLE | _NO_DROPOUT | chosen)
