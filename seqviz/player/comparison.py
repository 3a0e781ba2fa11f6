"""`seqviz.side_by_side`."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seqviz.errors import InputError
from seqviz.nets.anatomy import CellSpec, Signal
from seqviz.player import documents, values, wording
from seqviz.player.cursor import Cursor
from seqviz.player.outputs import readout_of
from seqviz.tasks.reading import Readout
from seqviz.tracing.trace import Pass, Trace

MOST = 6
ROUNDING = 1e-5  # two ways of computing one trace can differ by this much


@dataclass(frozen=True, repr=False)
class SideBySide:
    """Traces under one cursor. `differences` are traces too: each later one minus the first, where they match."""

    traces: tuple[Trace, ...]
    differences: tuple[Trace, ...]

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        panel: str | None = None,
        step: int | None = None,
        unit: int | None = None,
        layer: int | None = None,
        direction: str | None = None,
        order: str | None = None,
    ) -> None:
        """The view for offline use (.html), or a picture (.svg, .pdf, .png). The choices are those of `Trace.save`."""
        documents.save(self.traces, path, panel, Cursor(step, unit, layer, direction, order), self.differences)

    def _repr_html_(self) -> str:
        return documents.notebook_view(self.traces, self.differences)

    def __repr__(self) -> str:
        return f"SideBySide({', '.join(repr(trace.name) for trace in self.traces)})"


def side_by_side(*traces: Trace, names: Sequence[str] | None = None) -> SideBySide:
    """Two inputs, two checkpoints, or before and after an edit, under one cursor and with their difference.

    Different inputs line up step by step; one text that models cut differently lines up where its tokens end.
    """
    if strangers := [type(trace).__name__ for trace in traces if not isinstance(trace, Trace)]:
        raise InputError(
            f"Expected traces, not a {strangers[0]}. Call side_by_side(a, b) with what seqviz.trace gives."
        )
    if not 2 <= len(traces) <= MOST:
        raise InputError(f"Give from 2 to {MOST} traces, not {len(traces)}.")
    if names is not None and (isinstance(names, str) or len(names) != len(traces)):
        raise InputError(f"Give a list with one name for each of the {len(traces)} traces.")
    cut_differently = len(set(map(_text, traces))) == 1 and len({tuple(_read(trace)) for trace in traces}) > 1
    first, *others = (
        replace(trace, name=str(name), positions=trace.positions if cut_differently else None)
        for trace, name in zip(traces, names or _names(traces), strict=True)
    )
    differences = []
    for index, other in enumerate(others):
        if _read(other) != _read(first) and cut_differently:
            why = "they cut the text into different tokens"
        elif difference := _difference(first, other):
            differences.append(difference)
            continue
        else:
            why = "they have no signal of the same name and size in the same layer"
        others[index] = replace(other, notes=(*other.notes, f"No difference from {first.name} is drawn: {why}."))
    return SideBySide((first, *others), tuple(differences))


def _read(trace: Trace) -> list[str]:
    return trace.tokens[: trace.given]


def _text(trace: Trace) -> str:
    return "".join("".join(_read(trace)).casefold().split())


def _names(traces: Sequence[Trace]) -> list[str]:
    """Their own, told apart by an edit or else by a letter."""
    edited = {bool(trace.edits) for trace in traces}
    names = [trace.name for trace in traces]
    if len(set(names)) == 1 and len(edited) > 1:
        names = ["edited" if trace.edits else trace.name for trace in traces]
    if max(Counter(names).values()) == 1 and all(trace.name for trace in traces):
        return names
    return [f"{letter}: {name}".removesuffix(": ") for letter, name in zip("ABCDEF", names, strict=False)]


def _difference(first: Trace, other: Trace) -> Trace | None:
    """`other` minus `first`, over the steps that both have."""
    by_site = {(each.layer, each.direction, each.start): each for each in first.passes}
    pairs = [
        (by_site[site], each) for each in other.passes if (site := (each.layer, each.direction, each.start)) in by_site
    ]
    passes = [difference for pair in pairs if (difference := _pass_difference(*pair))]
    if not passes:
        return None
    steps = max(each.start + each.steps for each in passes)
    both = zip(wording.shown_tokens(first)[:steps], wording.shown_tokens(other), strict=False)
    tokens = [ours if ours == theirs else f"{ours}→{theirs}" for ours, theirs in both]
    name = " − ".join(name.split(": ")[0] for name in (other.name, first.name))
    notes = [_first_parting(passes)]
    if len(first.tokens) != len(other.tokens):
        notes.append(f"Only the first {steps} steps are compared.")
    return Trace(tokens, first.layers, passes, name, readout=_readout(first, other, steps), notes=tuple(notes))


@np.errstate(all="ignore")  # a diverged model is drawn with its infinities
def _pass_difference(first: Pass, other: Pass) -> Pass | None:
    steps = min(first.steps, other.steps)
    changes = {
        name: other.signals[name][:steps] - signal[:steps]
        for name, signal in first.signals.items()
        if name in other.signals and other.signals[name].shape[1:] == signal.shape[1:]
    }
    if not changes:
        return None
    signals = []
    for name, change in changes.items():
        limit = max(values.tight_limit(change), 100 * ROUNDING)  # so that rounding is not drawn as a difference
        about = first.cell.signal(name)
        signals.append(
            Signal(name, about.symbol, "state", "blue rose, orange fell", axes=about.axes, bounds=(-limit, limit))
        )
    output = first.cell.output if first.cell.output in changes else signals[-1].name
    cell = CellSpec("difference", first.cell.title, signals=tuple(signals), output=output)
    return Pass(first.layer, first.direction, cell, first.start, changes, initial={})


def _first_parting(passes: Sequence[Pass]) -> str:
    steps = [
        each.start + int(step)
        for each in passes
        for change in each.signals.values()
        for step in np.flatnonzero(~(np.abs(values.grid(change)) <= ROUNDING).all((1, 2)))[:1]
    ]
    return f"They first differ at step {min(steps) + 1}." if steps else "They differ by no more than rounding."


def _readout(first: Trace, other: Trace, steps: int) -> Readout:
    """How the prediction changed at each step."""
    before, after = (readout.curves if (readout := readout_of(trace)) else {} for trace in (first, other))
    verdicts = [""] * steps
    if name := next((name for name in before if name in after), None):
        changes = (after[name][:steps] - before[name][:steps]).tolist()
        verdicts = [f"{name} {x:+z.3f}".replace(" -", " −") if np.isfinite(x) else "" for x in changes]
    return Readout("", {}, None, np.zeros(steps), ("", ""), verdicts)
