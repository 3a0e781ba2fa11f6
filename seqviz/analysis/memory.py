"""What is in memory now? A gated state is a sum of what each step wrote, times what the gates kept since."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch

from seqviz.errors import InputError
from seqviz.nets.anatomy import Memory, Share
from seqviz.tracing.edits import indices
from seqviz.tracing.trace import Pass, Trace

START = "(given)"


def memory(trace: Trace, *, step: int | None = None, layer: int = -1, direction: str | None = None) -> pd.DataFrame:
    """The memory at `step` (by default the last one read), split by the step that wrote it.

    One row for each step read so far and each unit: `step`, `token`, `unit`, `written`, `kept` (the share of it that
    the gates have let survive) and `part`, their product. A unit's parts sum to its state. A state that was handed
    over, as to a decoder, has the token "(given)" and the step just before the first one read.
    """
    found = trace.at(layer, direction)
    gated, stride = _gated(found), 1 if found.direction == "forward" else -1
    steps = range(found.start, found.start + found.steps)[::stride]
    step = steps[-1] if step is None else indices([step], len(trace.tokens), "step")[0]
    if step not in steps:
        raise InputError(f"This layer does not read step {step}. Choose one from {min(steps)} to {max(steps)}.")
    read = steps.index(step) + 1

    keep = _share(gated.keep, found.signals)
    # This is write × content, and stays right where an edit has overwritten the state.
    written = found.signals[gated.state] - keep * found.previous(gated.state)
    written = np.vstack([found.initial[gated.state], written[::stride][:read]])
    kept = np.vstack([np.cumprod(keep[::stride][:read][::-1], axis=0)[::-1], np.ones(keep.shape[1])])
    sources, tokens = [steps[0] - stride, *steps[:read]], [START, *(trace.tokens[at] for at in steps[:read])]

    row, unit = np.indices(written.shape)[:, 0 if written[0].any() else 1 :].reshape(2, -1)
    where = {"step": np.array(sources)[row], "token": pd.array(tokens, dtype="str")[row], "unit": unit}
    table = pd.DataFrame(where | {"written": written[row, unit], "kept": kept[row, unit]})
    table["part"] = table["written"] * table["kept"]
    table.attrs |= {"step": step, "signal": gated.state}
    return table.sort_values(["step", "unit"], ignore_index=True)


def memory_by_token(parts: pd.DataFrame) -> pd.DataFrame:
    """What `memory` gave, over all units: `step`, `token`, and the size of what was `written` and is `left`."""
    sizes = parts.assign(written=parts["written"].abs(), left=parts["part"].abs())
    return sizes.groupby(["step", "token"], as_index=False)[["written", "left"]].sum()


def half_lives(trace: Trace, *, layer: int = -1, direction: str | None = None) -> pd.DataFrame:
    """For each `unit`: `keep`, the geometric mean of its keeping gate, and `half_life`, the steps to lose half."""
    found = trace.at(layer, direction)
    with np.errstate(divide="ignore"):
        rate = np.abs(np.log(_share(_gated(found).keep, found.signals).clip(0, 1)).mean(0))
        return pd.DataFrame({"unit": range(len(rate)), "keep": np.exp(-rate), "half_life": np.log(2) / rate})


def _gated(found: Pass) -> Memory:
    if found.cell.memory is None:
        raise InputError(
            f"{found.cell.title} cells have no gates: they rewrite their whole state at each step, so it cannot be "
            "split by token. Their gradients show how far back they look."
        )
    return found.cell.memory


def _share(share: Share, signals: Mapping[str, np.ndarray]) -> np.ndarray:
    return share.of({share.gate: torch.tensor(signals[share.gate], dtype=torch.float64)}).numpy()
