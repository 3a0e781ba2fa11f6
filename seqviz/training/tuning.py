"""Fine-tuning: a copy of a trained model learns a few more examples."""

from typing import Any

import pandas as pd

from seqviz.data.corpus import Corpus
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.settings import Settings

GENTLE = {"rate": 0.005, "epochs": 20, "vectors": None, "optimizer": "adam", "weight_decay": 0.0, "device": "auto"}
_NO_DROPOUT = dict.fromkeys(("dropout", "input_dropout", "recurrent_dropout", "token_dropout"), 0.0)


def check_tunable(model: Model) -> None:
    if not model.task.roles or not model.network.architecture.outputs:
        raise InputError(f"{model.name} has no known head, so there is no prediction to train. Choose another model.")


def typed_rows(model: Model, text: str) -> pd.DataFrame:
    """Examples typed one to a line, with a bar between the task's columns."""
    roles = list(model.task.roles)
    if not text.strip():
        raise InputError("There are no examples yet. Type at least one.")
    if len(roles) == 1:
        return pd.DataFrame({roles[0]: text.splitlines()})
    rows = [[cell.strip() for cell in line.rsplit("|", len(roles) - 1)] for line in text.splitlines() if line.strip()]
    for row in rows:
        if len(row) < len(roles) or not all(
            cell or role.optional for cell, role in zip(row, model.task.roles.values(), strict=True)
        ):
            raise InputError(f"The line {' | '.join(row)!r:.60} is not written as {' | '.join(roles)}.")
    return pd.DataFrame(rows, columns=roles)


def tuning_corpus(model: Model, rows: pd.DataFrame) -> Corpus:
    """A handful of rows cannot be split, so all are trained on and progress is checked on the same ones."""
    check_tunable(model)
    rows = model.task.clean(rows)
    return Corpus(f"{model.name}-examples", model.task.name, rows, rows, rows[:0], samples=model.card.samples)


def tuning_settings(model: Model, **chosen: Any) -> Settings:
    for name in chosen:
        extra = getattr(Settings.model_fields.get(name), "json_schema_extra", None)
        if isinstance(extra, dict) and extra["group"] in ("Network", "Input") and name != "max_length":
            raise InputError(f"Fine-tuning keeps the model's layers and vocabulary, so {name} cannot be changed.")
    return (model.settings or Settings(**model.task.defaults)).replace(**GENTLE | _NO_DROPOUT | chosen)
