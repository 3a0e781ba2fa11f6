"""A trace in words: its tokens as they are shown, a sentence for each step, and what was edited."""

import numpy as np

from seqviz.player.values import brief, grid, number
from seqviz.tracing.edits import Clamp
from seqviz.tracing.trace import Pass, Trace

_LISTED = 4  # steps or units that an edit's description names


def is_counted(trace: Trace) -> bool:
    """Whether its tokens are only the steps' numbers."""
    return trace.ids is None and all(token == str(step) for step, token in enumerate(trace.tokens))


def shown_tokens(trace: Trace) -> list[str]:
    """The view counts steps from 1, so tokens that only number them do too."""
    return [str(step + 1) for step in range(len(trace.tokens))] if is_counted(trace) else trace.tokens


def story(layer_pass: Pass) -> list[str]:
    """What each step did to the layer as a whole."""
    cell = layer_pass.cell
    state = cell.memory.state if cell.memory else cell.states[0]
    change = grid(layer_pass.signals[state] - layer_pass.previous(state))
    sizes = np.abs(change).reshape(len(change), -1)
    did = (
        _kept_and_written(layer_pass) if cell.memory else [f"moved the state by {brief(x)}" for x in _step_means(sizes)]
    )
    largest = sizes.argmax(1)
    moves = change.reshape(sizes.shape)[np.arange(len(sizes)), largest].tolist()
    units = (largest // change.shape[2]).tolist()
    if change.shape[1] > 1:
        did = [
            f"{d}; unit {u} moved most ({f'{m:+.2f}'.replace('-', '−')})"
            for d, u, m in zip(did, units, moves, strict=True)
        ]
    return [f"{sentence}.{remark}" for sentence, remark in zip(did, _remarks(layer_pass), strict=True)]


def _kept_and_written(layer_pass: Pass) -> list[str]:
    cell = layer_pass.cell
    assert cell.memory is not None
    keep, added = layer_pass.keep_and_write()
    kept = [f"kept {share:.0%} of the memory" for share in _step_means(keep)]
    if (write := cell.memory.write) is None:
        written = [f"added {brief(size)} to it" for size in _step_means(np.abs(added))]
    elif cell.signal(write.gate).range[1] > 1:
        written = [f"let in {brief(x)} times the candidate" for x in _step_means(write.of(layer_pass.signals))]
    else:
        written = [f"let in {share:.0%} of the candidate" for share in _step_means(write.of(layer_pass.signals))]
    return [f"{first} and {second}" for first, second in zip(kept, written, strict=True)]


def _step_means(values: np.ndarray) -> list[float]:
    means: list[float] = grid(values).mean((1, 2)).tolist()
    return means


def _remarks(layer_pass: Pass) -> list[str]:
    """Where a step did not receive the state that the step before left."""
    remarks = [""] * layer_pass.steps
    for name, received in layer_pass.received.items():
        for step in np.flatnonzero(grid(received != layer_pass.left_by_previous(name)).any((1, 2))).tolist():
            remarks[step] = " The loop changed the state before this step; the cell shows what it received."
    for step in layer_pass.resets:
        remarks[step] = " The loop reset the state before this step."
    return remarks


def describe_edit(trace: Trace, edit: Clamp) -> str:
    """Such as "forget held at 0 in unit 7, at step 4"."""
    values = np.unique(np.asarray(edit.value, float))
    words = f"{edit.signal} held at {number(values[0]).removesuffix('.00') if len(values) == 1 else 'chosen values'}"
    places = [] if edit.layer is None or len(trace.layers) == 1 else [f"in {trace.layers[edit.layer]}"]
    if edit.direction is not None and len({layer_pass.direction for layer_pass in trace.passes}) > 1:
        places.append(f"reading {edit.direction}")
    if edit.units is not None:
        places.append("in " + _listed("unit", np.ravel(edit.units)))
    if edit.steps is not None:
        places.append("at " + _listed("step", np.ravel(edit.steps) + 1))
    return f"{words} {', '.join(places)}".strip()


def _listed(noun: str, numbers: np.ndarray) -> str:
    if len(numbers) == 1:
        return f"{noun} {numbers[0]}"
    return f"{noun}s {', '.join(map(str, numbers))}" if 0 < len(numbers) <= _LISTED else f"{len(numbers)} {noun}s"
