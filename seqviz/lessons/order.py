"""Word order: a two-class model against a bag of words made from that same model."""

import numpy as np
import pandas as pd
import torch

from seqviz.model import Model
from seqviz.nets.network import Batch


@torch.no_grad()
def opinions(model: Model, text: str) -> pd.DataFrame:
    """A row for each `token`, with three chances of the second class.

    `alone` is the model's answer to that token and nothing else. `bag` adds up those answers so far, as log-odds, so
    its last value cannot depend on their order. `reader` is the model's own answer to the text so far.
    """
    reading, network = model.read(text), model.network
    ids = reading.batch.inputs[0]
    odds = network(Batch(ids[:, None], torch.ones_like(ids)))[:, 0].double()
    reader = network.head(network.run(reading.batch)[0])[:, 0]
    chances = {"alone": odds, "bag": odds.cumsum(0), "reader": reader}
    table = pd.DataFrame({"token": reading.tokens, "id": ids.numpy()})
    return table.assign(**{name: values.sigmoid().numpy() for name, values in chances.items()})


def same_bag(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Whether two tables from `opinions` hold the same tokens, in whatever order."""
    return np.array_equal(np.sort(first["id"]), np.sort(second["id"]))
