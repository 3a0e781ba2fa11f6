"""Running a network and writing down what each layer did."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from seqviz.errors import InputError
from seqviz.nets.anatomy import State, Weights
from seqviz.nets.masking import Unpadded
from seqviz.nets.network import Network, Site
from seqviz.nets.scan import observe, signals
from seqviz.nets.unroll import Forced, Signals
from seqviz.tasks.base import Task
from seqviz.tasks.reading import Reading
from seqviz.tracing.edits import Clamp, indices
from seqviz.tracing.trace import Pass, Trace

FEW_UNITS = 3  # up to this many, a trace holds the layer's weights


@dataclass(frozen=True)
class Editor:
    """An engine for `Network` that computes every signal, under some edits."""

    edits: Sequence[Clamp] = ()

    def __call__(self, site: Site, w: Weights, x: Tensor, state: State) -> Signals:
        return signals(w, x, state, self.forced(site, w, x))

    def forced(self, site: Site, w: Weights, x: Tensor) -> Forced:
        """The values that the edits hold in this layer and direction."""
        forced: dict[str, Tensor] = {}
        for edit in self.edits:
            if edit.reaches(site.layer, site.direction, [signal.name for signal in w.cell.signals]):
                steps = site.steps(x.shape[1])
                chosen = steps if edit.steps is None else steps.new_tensor(np.ravel(edit.steps))
                free = x.new_tensor(torch.nan).expand(*steps.shape, *w.shape(edit.signal))
                values = forced.get(edit.signal, free).flatten(0, 1)
                forced[edit.signal] = edit.apply(values, torch.isin(steps, chosen).flatten()).unflatten(0, steps.shape)
        return forced


@dataclass(frozen=True)
class Recorder(Editor):
    """An editor that also keeps what happened. The batch is one sequence, with no padding."""

    passes: list[Pass] = field(default_factory=list)

    def __call__(self, site: Site, w: Weights, x: Tensor, state: State) -> Signals:
        seen = observe(w, x, state, self.forced(site, w, x))

        def in_order(values: Tensor) -> np.ndarray:
            steps = values.numpy(force=True)[0]
            return steps if site.direction == "forward" else steps[::-1].copy()

        arrays = {name: in_order(values) for name, values in seen.items()}
        signals = {signal.name: arrays.pop(signal.name) for signal in w.cell.signals}
        self.passes.append(
            Pass(
                site.layer,
                site.direction,
                w.cell,
                start=int(site.start),
                signals=signals,
                initial={name: _array(state[name])[0] for name in w.cell.states},
                inputs=in_order(x).copy(),
                terms=terms_of(w, arrays),
                weights={name: _array(tensor) for name, tensor in w.tensors.items()} if w.units <= FEW_UNITS else {},
                activation=w.activation,
                gate_activation=w.gate_activation,
            )
        )
        return seen

    def finish(self, steps: int) -> list[Pass]:
        """The passes by layer. An edit that reached nothing is a mistake, so it is refused."""
        for edit in self.edits:
            if edit.steps is not None:
                indices(edit.steps, steps, "step")
            if not any(
                edit.reaches(layer_pass.layer, layer_pass.direction, list(layer_pass.signals))
                for layer_pass in self.passes
            ):
                there = "; ".join(f"layer {p.layer} {p.direction} has {', '.join(p.signals)}" for p in self.passes)
                raise InputError(f"The clamp of {edit.signal!r} matches nothing in this model: {there}.")
        return sorted(self.passes, key=lambda layer_pass: layer_pass.layer)


def terms_of(w: Weights, recorded: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What the formulas print besides signals. Products and biases are cut into their blocks: "Wx.forget"."""
    stacked: dict[str, np.ndarray] = {name: recorded[name] for name in ("Wx", "Uh") if name in recorded}
    stacked["b"] = stacked["bx"] = _array(w["bias_ih"])[None]
    if w.cell.has_u:
        stacked["bh"] = _array(w["bias_hh"])[None]
        stacked["b"] = stacked["bx"] + stacked["bh"]
    terms = {name: values for name, values in recorded.items() if name not in stacked}
    units = w.units
    for at, block in enumerate(w.cell.blocks):
        columns = np.s_[:, at * units : (at + 1) * units]
        terms |= {f"{name}.{block}": values[columns] for name, values in stacked.items()}
    for name, _ in w.cell.parameters:
        if any(f"{{{name}}}" in signal.formula for signal in w.cell.signals):
            terms[name] = _array(w[name])[None]
    return terms


@torch.no_grad()
def record(network: Network, task: Task, reading: Reading, edits: Sequence[Clamp] = (), name: str = "") -> Trace:
    if (masking := network.architecture.masking) and masking.layers:
        Unpadded.of(reading.batch.inputs, reading.batch.lengths, masking.value).check_unbroken()
    recorder, inputs = Recorder(edits), reading.batch.inputs[0]
    with torch.inference_mode():  # quicker, but not for the readout: a kernel that it compiles is checked by autograd
        top = network.run(reading.batch, engine=recorder)
        passes = [replace(each, influence=_influence(network, each)) for each in recorder.finish(len(reading.tokens))]
        output = _output(network, top, reading.batch.lengths)
    engine = Editor(edits) if edits else None
    return Trace(
        reading.tokens,
        network.architecture.layer_names,
        passes,
        name,
        ids=(inputs if inputs.ndim == 1 else inputs[:, 0]).tolist() if network.architecture.tables else None,
        unknown=[step for step, known in enumerate(reading.known) if not known],
        positions=reading.positions,
        given=reading.given,
        readout=task.readout(network, reading, top[0], lambda batch: network(batch, engine=engine)),
        output=output,
        edits=tuple(edits),
        channels=reading.channels,
        notes=reading.notes,
        attention=_alignment(network, passes) if network.architecture.attention else None,
    )


def _output(network: Network, top: Tensor, lengths: Tensor) -> np.ndarray | None:
    """The raw outputs of a network that answers once. With no padding, a forward layer ends at the last step."""
    a = network.architecture
    if not a.outputs or a.readout == "steps":
        return None
    reads_last_step = a.readout == "final" and a.recurrent[-1].directions == ("forward",)
    return _array(network.head(top[:, -1] if reads_last_step else network.pool(top, lengths)))[0]


def _alignment(network: Network, passes: list[Pass]) -> np.ndarray:
    def outputs(layer: int) -> Tensor:
        return torch.cat([torch.tensor(each.signals["hidden"]) for each in passes if each.layer == layer], -1)[None]

    source, target = outputs(len(network.architecture.layers) - 1), outputs(passes[-1].layer)
    return _array(network.encoded(source, torch.tensor([source.shape[1]])).alignment(target)[0])


def _influence(network: Network, layer_pass: Pass) -> np.ndarray | None:
    """Read off the weights, not the input, so that units keep their order from one sentence to the next."""
    a, following = network.architecture, layer_pass.layer + 1
    directions = a.recurrent[layer_pass.layer].directions
    if following == len(a.recurrent):
        if not a.outputs:
            return None
        reads = network.output_weight
        for dense in reversed(network.dense):
            reads = reads @ dense.get_parameter("weight")
        reads = reads[:, : a.recurrent[-1].width]
    elif following == len(a.layers):
        if "weight_hh" not in network.weights(-1):
            return None
        reads = network.weights(-1)["weight_hh"].repeat(1, len(directions))
    else:
        reads = torch.cat([network.weights(following, d)["weight_ih"] for d in a.recurrent[following].directions])
    strength = _array(reads[0] if reads.shape[0] == 1 else torch.linalg.vector_norm(reads, dim=0))
    return strength.reshape(len(directions), -1)[directions.index(layer_pass.direction)]


def _array(values: Tensor) -> np.ndarray:
    """A copy, so that a trace shares no memory with the model."""
    return values.numpy(force=True).copy()
