"""A network, and a cell's step, as graphs of PyTorch calls: found by running their own code on `torch.fx` proxies.

Both exports are written from these graphs, so neither has to know any cell.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn.functional import embedding, linear, one_hot, pad

from seqviz.formats.export.about import chances
from seqviz.nets.anatomy import Weights
from seqviz.nets.architecture import Architecture, Direction
from seqviz.nets.attention import Encoded
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Network
from seqviz.tasks.base import Task
from seqviz.tasks.numeric import NumericTask

SUFFIXES: dict[Direction, str] = {"forward": "_l0", "backward": "_l0_reverse"}  # as PyTorch names a layer's tensors


class Untraceable(Exception):
    """Says what an export cannot express."""


def layer_names(a: Architecture) -> list[str]:
    return [name.replace(" ", "_") for name in a.layer_names]


def named_tensors(network: Network) -> dict[str, Tensor]:
    """The network's own tensors, under the names that a plain PyTorch module would give them."""
    a, named = network.architecture, dict[str, Tensor]()
    for index, table in enumerate(network.tables):
        named[f"embedding_{index + 1}.weight" if index else "embedding.weight"] = table
    for index, (name, layer) in enumerate(zip(layer_names(a), a.recurrent, strict=True)):
        for direction in layer.directions:
            tensors = network.weights(index, direction).tensors
            named |= {f"{name}.{key}{SUFFIXES[direction]}": tensor for key, tensor in tensors.items()}
    for key, tensor in network.state_dict(keep_vars=True).items():
        if not key.startswith(("tables.", "layers.")):
            named[re.sub(r"\.(\d+)", lambda number: f"_{int(number[1]) + 1}", key)] = tensor  # dense.0 is dense_1
    if a.tied and a.outputs < a.tables[0].rows:  # otherwise it is the embedding itself
        named["output.weight"] = network.output_weight
    return {name: tensor for name, tensor in named.items() if tensor.numel()}


def sample_inputs(a: Architecture, task: Task, batch: int, steps: int) -> dict[str, Tensor]:
    """Random values for what an export takes."""
    generator = torch.Generator().manual_seed(0)
    columns = len(task.export_columns) if isinstance(task, NumericTask) else a.features

    def draw(steps: int) -> Tensor:
        ids = [torch.randint(table.rows, (batch, steps), generator=generator) for table in a.tables]
        return torch.stack(ids, -1).squeeze(-1) if ids else torch.randn(batch, steps, columns, generator=generator)

    return {"inputs": draw(steps)} | ({"targets": draw(steps + 1)} if a.decoder else {})


def scaled(task: Task, inputs: Any) -> Any:
    """What an export takes, as the network reads it."""
    return task.scale(inputs) if isinstance(task, NumericTask) else inputs


def unscaled(network: Network, task: Task, inputs: Any, outputs: Any) -> Any:
    """The network's outputs as an export gives them: raw, unless they are quantities in the data's units."""
    return task.answers(inputs, outputs) if isinstance(task, NumericTask) and not chances(network, task) else outputs


class _Tracer(fx.proxy.GraphAppendingTracer):
    """Stores a real tensor that meets a proxy by its name, or, if it is none of the weights, by its values."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__(fx.Graph())
        self.names = {(tensor.data_ptr(), tensor.shape): name for name, tensor in reversed(tensors.items())}

    def create_arg(self, a: Any) -> Any:
        if not isinstance(a, Tensor):
            return super().create_arg(a)
        if (a.data_ptr(), a.shape) not in self.names:
            return self.create_node("call_function", torch.tensor, (a.tolist(),), {"dtype": a.dtype})
        return self.create_node("get_attr", self.names[a.data_ptr(), a.shape], (), {})

    def argument(self, name: str) -> Any:
        return self.create_proxy("placeholder", name, (), {})

    def stored(self, name: str) -> Any:
        return self.create_proxy("get_attr", name, (), {})

    def finish(self, results: dict[str, Any]) -> fx.Graph:
        self.graph.output({name: self.create_arg(value) for name, value in results.items()})
        return self.graph


def label(value: Any, name: str) -> Any:
    """Ask for `value` to have a variable of its own in a script."""
    value.node.meta.setdefault("label", name)
    return value


def trace_network(network: Network, task: Task) -> fx.Graph:
    """For a batch of one length. A recurrent layer is one call, by its name, with PyTorch's arguments and results."""
    a, tracer = network.architecture, _Tracer(named_tensors(network))
    names = layer_names(a)

    def layer(index: int, x: Any, *state: Any) -> tuple[Any, Any]:
        result: Any = tracer.create_proxy("call_module", names[index], (x, *state), {})
        return label(result[0], names[index]), result[1]

    if a.masking and a.masking.layers:
        raise Untraceable("only some of its layers skip padding")
    inputs = tracer.argument("inputs")
    source = embedded = label(_embed(network, scaled(task, inputs)), "x")
    if a.window:
        source = label(a.window.normalise(embedded), "normalised")
    target = label(_embed(network, tracer.argument("targets")), "y") if a.decoder else None
    for index, spec in enumerate(a.layers):
        source, state = layer(index, source)
        if target is not None:
            count = len(CELLS[spec.cell].states)
            handed = [(state[part] if count > 1 else state).sum(0, keepdim=True) for part in range(count)]
            target, _ = layer(len(a.layers) + index, target, tuple(handed) if count > 1 else handed[0])
    top = source if target is None else target
    if a.attention:
        top = Encoded(source, linear(source, network.attention["weight"])).attend(top)
    top = label(_pool(a, top), "features")
    outputs = label(network.head(top), "outputs") if a.outputs else top
    if a.window:
        skip = tracer.stored("skip.weight") if a.window.skip else None
        outputs = label(a.window.restore(embedded, outputs, skip), "forecasts")
    results = {"outputs": unscaled(network, task, inputs, outputs)}
    if form := chances(network, task):
        scores = pad(outputs, (1, 0)) if form == "log-odds" else outputs
        results["probabilities"] = scores.sigmoid() if form == "sigmoid" else scores.softmax(-1)
    return tracer.finish(results)


def _embed(network: Network, inputs: Any) -> Any:
    tables = list(network.tables)
    columns = [inputs[..., column] for column in range(len(tables))] if len(tables) > 1 else [inputs]
    vectors = [
        embedding(ids, table) if table.numel() else one_hot(ids, len(table)).float()
        for ids, table in zip(columns, tables, strict=False)
    ]
    return _join(vectors or [inputs])


def _pool(a: Architecture, top: Any) -> Any:
    layer = a.recurrent[-1]
    if a.readout in ("mean", "max"):
        return top.mean(1) if a.readout == "mean" else top.amax(1)
    if a.readout == "steps":
        return top
    if a.readout == "last" or layer.directions == ("forward",):
        return top[:, -1]
    each = layer.width // len(layer.directions)
    ends = [-1 if direction == "forward" else 0 for direction in layer.directions]
    return _join([top[:, end, each * half : each * (half + 1)] for half, end in enumerate(ends)])


def _join(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), -1)


@dataclass(frozen=True)
class _SymbolicWeights(Weights):
    size: int = 0

    @property
    def units(self) -> int:
        return self.size


def trace_step(w: Weights) -> fx.Graph:
    """Takes `wx` and each state; reads the layer's tensors by their names; gives "hidden" and the states."""
    tracer = _Tracer({})
    wx = tracer.argument("wx")
    before = {name: tracer.argument(f"old_{variable(name)}") for name in w.cell.states}
    tensors = {name: tracer.stored(name) for name in w.tensors}
    symbolic = _SymbolicWeights(w.cell, tensors, w.activation, w.gate_activation, size=w.units)
    signals = {signal.name for signal in w.cell.signals}
    try:
        after = w.cell.step(symbolic, wx, before, lambda name, x: label(x, variable(name)) if name in signals else x)
    except (fx.proxy.TraceError, TypeError, RuntimeError) as error:
        raise Untraceable(f"the step of its {w.cell.title} cell depends on the values it gets ({error})") from None
    return tracer.finish({name: after[name] for name in dict.fromkeys(["hidden", *w.cell.states])})


def variable(name: str) -> str:
    return re.sub(r"\W", "_", name)
