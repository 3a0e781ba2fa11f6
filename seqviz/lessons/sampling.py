"""Sampling: the chances that a writing model draws its next token from."""

import numpy as np
import pandas as pd
import torch

from seqviz.model import Model
from seqviz.tasks.writing import Writer


@torch.no_grad()
def next_chances(model: Model, prompt: str, temperature: float) -> pd.DataFrame:
    """Each `token` that may follow, likeliest first: its `learned` chance, and its chance to be `drawn`."""
    assert isinstance(model.task, Writer)
    scores = model.network(model.read(prompt).batch)[0, -1].double()
    scores[barred := model.task.barred(model.network)] = -torch.inf
    drawn = (scores / temperature).softmax(0) if temperature else torch.arange(len(scores)) == scores.argmax()
    chances = {"learned": scores.softmax(0).numpy(), "drawn": drawn.double().numpy()}
    table = pd.DataFrame({"token": model.task.output_names(model.network), **chances}).drop(index=barred)
    return table.sort_values("learned", ascending=False, kind="stable", ignore_index=True)


def contenders(chances: pd.Series, share: float = 0.9) -> int:
    """How few of the likeliest tokens hold `share` of the chances."""
    return int((np.sort(chances)[::-1].cumsum() < share).sum()) + 1
