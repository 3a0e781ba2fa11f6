"""Running a network and writing down what each layer did."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from seqviz.errors import InputError
from seqviz.nets.anatomy import State, Weights
from seqviz.nets.network import Network, Site
from seqviz.nets.scan import Signals, StepTap, observe, signals, unroll
from seqviz.tasks.base import Task
from seqviz.tasks.reading import Reading
from seqviz.tracing.edits import Clamp, indices, tap_for
from seqviz.tracing.trace import Pass, Trace


@dataclass(frozen=True)
class Editor:
    """An engine for `Network` that computes every signal, under some edits."""

    edits: Sequence[Clamp] = ()

    def __call__(self, site: Site, w: Weights, x: Tensor, state: State) -> Signals:
        tap = self.tap(site, w)
        return unroll(w, x, state, tap) if tap else signals(w, x, state)

    def tap(self, site: Site, w: Weights) -> StepTap | None:
        names = [signal.name for signal in w.cell.signals]
        edits = [edit for edit in self.edits if edit.reaches(site.layer, site.direction, names)]
        return tap_for(edits, site) if edits else None


@dataclass(frozen=True)
class Recorder(Editor):
    """An editor that also keeps what happened. The batch is one sequence, with no padding."""

    passes: list[Pass] = field(default_factory=list)

    def __call__(self, site: Site, w: Weights, x: Tensor, state: State) -> Signals:
        seen, wx, uh = observe(w, x, state, self.tap(site, w))
        blocks = (len(w.cell.blocks), -1)

        def in_order(values: Tensor) -> np.ndarray:
            return (values[0] if site.direction == "forward" else values[0].flip(0)).detach().cpu().numpy()

        terms = {
            "Wx": in_order(wx.unflatten(-1, blocks)),
            "Uh": in_order(uh.unflatten(-1, blocks)),
            "bx": _array(w.bias_ih.view(blocks)),
            "bh": _array(w.bias_hh.view(blocks)),
        }
        found = Pass(
            site.layer,
            site.direction,
            w.cell,
            start=int(site.start[0]),
            signals={signal.name: in_order(seen[signal.name]) for signal in w.cell.signals},
            initial={name: _array(value[0]) for name, value in state.items()},
            inputs=in_order(x).copy(),
            terms=terms,
            activation=w.activation,
            gate_activation=w.gate_activation,
        )
        self.passes.append(found)
        return seen

    def finish(self, steps: int) -> list[Pass]:
        """The passes by layer. An edit that reached nothing is a mistake, so it is refused."""
        for edit in self.edits:
            if edit.steps is not None:
                indices(edit.steps, steps, "step")
            if not any(edit.reaches(found.layer, found.direction, list(found.signals)) for found in self.passes):
                there = "; ".join(f"layer {p.layer} {p.direction} has {', '.join(p.signals)}" for p in self.passes)
                raise InputError(f"The clamp of {edit.signal!r} matches nothing in this model: {there}.")
        return sorted(self.passes, key=lambda found: found.layer)


@torch.no_grad()
def record(network: Network, task: Task, reading: Reading, edits: Sequence[Clamp] = (), name: str = "") -> Trace:
    recorder, inputs = Recorder(edits), reading.batch.inputs[0]
    top = network.run(reading.batch, engine=recorder)[0]
    passes = recorder.finish(len(reading.tokens))
    engine = Editor(edits) if edits else None
    return Trace(
        reading.tokens,
        network.architecture.layer_names,
        [replace(found, influence=_influence(network, found)) for found in passes],
        name,
        ids=inputs.reshape(len(inputs), -1)[:, 0].tolist() if network.architecture.tables else None,
        unknown=[step for step, known in enumerate(reading.known) if not known],
        positions=reading.positions,
        given=reading.given,
        readout=task.readout(network, reading, top, lambda batch: network(batch, engine=engine)),
    )


def _influence(network: Network, found: Pass) -> np.ndarray | None:
    """Read off the weights, not the input, so that units keep their order from one sentence to the next."""
    a, following = network.architecture, found.layer + 1
    directions = a.recurrent[found.layer].directions
    if following == len(a.recurrent):
        if not a.outputs:
            return None
        reads = network.output_weight
        for dense in reversed(network.dense):
            reads = reads @ dense.get_parameter("weight")
    elif following == len(a.layers):
        reads = network.weights(-1).weight_hh.repeat(1, len(directions))
    else:
        reads = torch.cat([network.weights(following, d).weight_ih for d in a.recurrent[following].directions])
    strength = reads[0] if len(reads) == 1 else reads.norm(dim=0)
    return _array(dict(zip(directions, strength.chunk(len(directions)), strict=True))[found.direction])


def _array(values: Tensor) -> np.ndarray:
    """A copy, so that a trace shares no memory with the model."""
    return values.detach().cpu().numpy().copy()
