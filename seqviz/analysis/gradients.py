"""How far back does it look? Backpropagation through time, from one output."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from seqviz.analysis.subject import Recorded
from seqviz.analysis.subjects import Analysable
from seqviz.analysis.target import Target


def gradients(
    model: Analysable, inputs: Any, *, step: int | None = None, output: str | int | None = None, **options: Any
) -> pd.DataFrame:
    """How much one output moves when an earlier state is nudged.

    One row for each state that a cell hands on, at each step: `layer`, `direction`, `signal`, `step`, `token`,
    `distance` (steps before the output) and `gradient`, the length of the gradient over the units.
    """
    target = Target.of(model, inputs, step, output, **options)
    [layers] = target.subject.state_gradients([target.answer])
    return gradient_table(target, layers)


def gradient_table(target: Target, layers: list[Recorded]) -> pd.DataFrame:
    """What `gradients` gives, from what `Subject.state_gradients` gave."""
    parts = []
    for layer in sorted(layers, key=lambda layer: layer.place):
        count = int(layer.lengths[0])
        steps = int(layer.start[0]) + np.arange(count)
        for name, values in sorted(layer.values.items()):
            sizes = torch.linalg.vector_norm(values[0, :count].reshape(count, -1), dim=1, dtype=torch.float64)
            where = {**layer.place._asdict(), "signal": name, "step": steps}
            parts.append(pd.DataFrame(where | {"distance": target.step - steps, "gradient": sizes.numpy()}))
    table, tokens = pd.concat(parts, ignore_index=True), target.reading.tokens
    unnamed = range(len(tokens), table["step"].max() + 1)  # such as the steps of a module's decoder
    table.insert(4, "token", pd.array([*tokens, *map(str, unnamed)], dtype="str")[table["step"].to_numpy()])
    return target.label(table)


def influence(
    model: Analysable, inputs: Any, *, step: int | None = None, output: str | int | None = None, **options: Any
) -> pd.DataFrame:
    """How much one output moves when each input is nudged.

    One row for each step: `step`, `token`, `gradient` (its length over the input vector) and `share` of their sum.
    """
    target = Target.of(model, inputs, step, output, **options)
    lengths = target.slopes(target.x)[1][0, : target.steps].norm(dim=-1).numpy()
    return target.table(gradient=lengths, share=lengths / (lengths.sum() or 1))


def reach(influences: pd.DataFrame, share: float = 0.9) -> int:
    """How many of the steps nearest to the output, on either side, hold `share` of the table that `influence` gave."""
    distance = (influences["step"] - influences.attrs["step"]).abs()
    held = influences["share"].groupby(distance).sum().cumsum()
    farthest = held.index[min(int((held < share).sum()), len(held) - 1)]
    return int((distance <= farthest).sum())


def over_layers(table: pd.DataFrame) -> pd.DataFrame:
    """What `gradients` gave, with layers and directions together: `signal`, `distance`, and the `gradient`'s length."""
    squares = (table["gradient"] ** 2).groupby([table["signal"], table["distance"]]).sum()
    together = (squares**0.5).reset_index()
    together.attrs = table.attrs
    return together


def fading(together: pd.DataFrame) -> float:
    """From `over_layers`: how many times smaller than its peak the largest gradient at the farthest step is."""
    largest = together.groupby(together["distance"].abs())["gradient"].max()
    return float(largest.max() / largest.iloc[-1]) if largest.iloc[-1] else np.inf
