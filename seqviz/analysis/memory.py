"""What is in memory now? A gated state is the sum of what each step wrote, times what the gates kept since."""

import numpy as np
import pandas as pd

from seqviz.errors import InputError
from seqviz.tracing.edits import indices
from seqviz.tracing.trace import Pass, Trace

START = "(given)"


def memory(trace: Trace, *, step: int | None = None, layer: int = -1, direction: str | None = None) -> pd.DataFrame:
    """The memory at `step` (by default the last one read), split by the step that wrote it.

    One row for each step read so far and each unit: `step`, `token`, `unit`, `written`, `kept` (the share of it that
    the gates have let survive) and `part`, their product. A unit's parts sum to its state. A matrix state also has a
    `column`. A state that was handed over, as to a decoder, has the token "(given)" and the step just before the first
    one read.
    """
    layer_pass = trace.at(layer, direction)
    state, stride = _memory_state(layer_pass), 1 if layer_pass.direction == "forward" else -1
    steps = range(layer_pass.start, layer_pass.start + layer_pass.steps)[::stride]
    step = steps[-1] if step is None else indices([step], len(trace.tokens), "step")[0]
    if step not in steps:
        raise InputError(f"This layer does not read step {step}. Choose one from {min(steps)} to {max(steps)}.")
    steps = steps[: steps.index(step) + 1]

    keep, written = (values[::stride][: len(steps)] for values in layer_pass.keep_and_write())  # as they were read
    kept_since = np.cumprod(keep[::-1], axis=0)[::-1]  # from each step on, that step's own gate included
    kept = np.concatenate([kept_since[1:], np.ones_like(keep[:1])])
    sources, tokens = list(steps), [trace.tokens[at] for at in steps]
    if (initial := layer_pass.initial.get(state)) is not None and initial.any():
        written, kept = np.concatenate([initial[None], written]), np.concatenate([kept_since[:1], kept])
        sources, tokens = [steps[0] - stride, *sources], [START, *tokens]

    rows = np.repeat(np.arange(len(sources))[::stride], written[0].size)  # in input order
    where = {"step": np.array(sources)[rows], "token": pd.array(tokens, dtype="str")[rows]}
    units = {name: np.tile(index, len(sources)) for name, index in _units(written[0]).items()}
    table = pd.DataFrame(where | units | {"written": written[::stride].ravel(), "kept": kept[::stride].ravel()})
    table["part"] = table["written"] * table["kept"]
    table.attrs |= {"step": step, "signal": state}
    return table


def memory_by_token(parts: pd.DataFrame) -> pd.DataFrame:
    """What `memory` gave, over all units: `step`, `token`, and the size of what was `written` and is `left`."""
    sizes = parts.assign(written=parts["written"].abs(), left=parts["part"].abs())
    return sizes.groupby(["step", "token"], as_index=False)[["written", "left"]].sum()


def half_lives(trace: Trace, *, layer: int = -1, direction: str | None = None) -> pd.DataFrame:
    """For each `unit`: `keep`, the geometric mean of what a step keeps, and `half_life`, the steps to lose half.

    A matrix state has a row for each `column` of each unit. Steps at which a loop started afresh are left out.
    """
    layer_pass = trace.at(layer, direction)
    _memory_state(layer_pass)
    keep = layer_pass.keep_and_write()[0]
    if layer_pass.received and len(keep) > 1:  # with nothing before it, the first step shows nothing of the loop
        first = 0 if layer_pass.direction == "forward" else len(keep) - 1
        carried = np.delete(keep, [first, *layer_pass.resets], axis=0)
        keep = carried if len(carried) else np.zeros_like(keep)
    with np.errstate(divide="ignore"):
        rate = np.abs(np.log(np.abs(keep)).mean(0).clip(max=0)).ravel()
        return pd.DataFrame(_units(keep[0]) | {"keep": np.exp(-rate), "half_life": np.log(2) / rate})


def _memory_state(layer_pass: Pass) -> str:
    cell = layer_pass.cell
    if cell.memory is not None:
        return cell.memory.state
    if any(signal.kind == "gate" for signal in cell.signals):
        reason = f"No state of {cell.title} is a kept share of itself plus something new"
    else:
        reason = f"{cell.title} cells have no gates: they rewrite their whole state at each step"
    raise InputError(f"{reason}, so it cannot be split by token. The gradients show how far back it looks.")


def _units(state: np.ndarray) -> dict[str, np.ndarray]:
    """Where each value of one step's state lies, row by row."""
    state = np.atleast_1d(state)
    unit, column = np.divmod(np.arange(state.size), state[0].size)
    return {"unit": unit, "column": column} if state.ndim > 1 else {"unit": unit}
