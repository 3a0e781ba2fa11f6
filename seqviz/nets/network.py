"""The one network that every task uses: vectors in, recurrent layers, a head."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear, one_hot

from seqviz.errors import InputError
from seqviz.nets.anatomy import ACTIVATIONS, State, Weights
from seqviz.nets.architecture import Architecture, Direction, Layer
from seqviz.nets.cells import CELLS
from seqviz.nets.scan import Signals, scan, signals, train_scan

MAX_PARAMETERS = 200_000_000


def send(values: Tensor, device: torch.device) -> Tensor:
    """`values` on `device`. A copy to CUDA is queued, so that the next update is prepared while this one runs."""
    return (
        values.pin_memory().to(device, non_blocking=True)
        if device.type == "cuda" and values.is_cpu
        else values.to(device)
    )


class Batch(NamedTuple):
    """Sequences padded on the right. Nothing past a sequence's length reaches its outputs."""

    inputs: Tensor  # ids (batch, steps) or (batch, steps, tables); or numbers (batch, steps, features)
    lengths: Tensor  # (batch,)
    targets: Tensor | None = None
    handover: Tensor | None = None  # (batch,): the decoder's first step

    def to(self, device: torch.device) -> "Batch":
        return Batch._make(None if part is None else send(part, device) for part in self)


class Site(NamedTuple):
    """Which layer and direction is about to run, and over which steps of each sequence."""

    layer: int
    direction: Direction
    start: Tensor  # (batch,)
    lengths: Tensor  # (batch,)


Engine = Callable[[Site, Weights, Tensor, State], Signals]
"""Runs one layer in one direction in place of the usual way, to record or edit it. Steps are in reading order."""


@dataclass(frozen=True)
class Noise:
    """Dropout for one training update. The masks of recurrent layers are drawn once for a whole sequence."""

    generator: torch.Generator
    inputs: float = 0.0  # on what enters each recurrent layer
    recurrent: float = 0.0  # on the hidden state as it enters U
    head: float = 0.0  # on what enters the output layer

    def drop(self, x: Tensor, rate: float) -> Tensor:
        if not rate:
            return x
        shape = (len(x), *[1] * (x.dim() - 2), x.shape[-1])
        return x * send((torch.rand(shape, generator=self.generator) >= rate) / (1 - rate), x.device).to(x.dtype)


def _parameters(**shapes: tuple[int, ...]) -> nn.ParameterDict:
    return nn.ParameterDict({name: nn.Parameter(torch.zeros(shape)) for name, shape in shapes.items()})


def _recurrent(layer: Layer, inputs: int) -> nn.ModuleDict:
    rows, width = len(CELLS[layer.cell].blocks) * layer.units, layer.projection or layer.units
    shapes = {"weight_ih": (rows, inputs), "weight_hh": (rows, width), "bias_ih": (rows,), "bias_hh": (rows,)}
    if layer.projection:
        shapes["weight_hr"] = (width, layer.units)
    # "forward" cannot name a submodule, so directions go by their first letter.
    return nn.ModuleDict({direction[0]: _parameters(**shapes) for direction in layer.directions})


class Network(nn.Module):
    """Weights start at zero: load or initialise them. There is no training mode; dropout is the `noise` argument."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        self.tables = nn.ParameterList(torch.zeros(table.rows, table.width) for table in a.tables)
        self.layers = nn.ModuleList()
        for stack in filter(None, (a.layers, a.decoder)):
            width = a.input_width
            for layer in stack:
                self.layers.append(_recurrent(layer, width))
                width = layer.width
        self.dense = nn.ModuleList()
        for dense in a.dense:
            self.dense.append(_parameters(weight=(dense.units, width), bias=(dense.units,)))
            width = dense.units
        self.output = _parameters(bias=(a.outputs,), **({} if a.tied else {"weight": (a.outputs, width)}))

    @classmethod
    def outline(cls, architecture: Architecture) -> "Network":
        """The network's shapes with no memory behind them. Refuses one that is too large to build."""
        with torch.device("meta"):
            network = cls(architecture)
        if network.size > MAX_PARAMETERS:
            raise InputError(
                f"This network would have {network.size:,} parameters; the limit is {MAX_PARAMETERS:,}. "
                "Use fewer units, fewer layers or a smaller vocabulary."
            )
        return network

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def output_weight(self) -> Tensor:
        weight: Tensor = (
            self.tables[0][-self.architecture.outputs :] if self.architecture.tied else self.output["weight"]
        )
        return weight

    def weights(self, layer: int, direction: Direction = "forward") -> Weights:
        spec = self.architecture.recurrent[layer]
        tensors = dict(self.layers[layer].get_submodule(direction[0]).named_parameters())
        return Weights(CELLS[spec.cell], activation=spec.activation, gate_activation=spec.gate_activation, **tensors)

    def forward(
        self, batch: Batch, *, x: Tensor | None = None, engine: Engine | None = None, noise: Noise | None = None
    ) -> Tensor:
        """Raw outputs: (batch, steps, outputs) with the "steps" readout, else (batch, outputs)."""
        return self.head(self.pool(self.run(batch, x=x, engine=engine, noise=noise), batch.lengths), noise)

    def embed(self, inputs: Tensor) -> Tensor:
        """What the first layer reads: (batch, steps, width)."""
        dtype = self.output["bias"].dtype
        if not self.architecture.tables:
            return inputs.to(dtype)
        columns = [inputs] if inputs.dim() == 2 else inputs.unbind(-1)
        vectors = [
            embedding(ids, table, sparse=table.is_cpu) if table.shape[1] else one_hot(ids, len(table)).to(dtype)
            for ids, table in zip(columns, self.tables, strict=True)
        ]
        return vectors[0] if len(vectors) == 1 else torch.cat(vectors, -1)

    def run(
        self, batch: Batch, *, x: Tensor | None = None, engine: Engine | None = None, noise: Noise | None = None
    ) -> Tensor:
        """The top layer at every step, (batch, steps, width); zero before a decoder starts. `x` replaces `embed`."""
        x = self.embed(batch.inputs) if x is None else x
        encoder, zero = range(len(self.architecture.layers)), torch.zeros_like(batch.lengths)
        if batch.handover is None:
            for layer in encoder:
                x, _ = self._layer(layer, x, zero, batch.lengths, None, engine or _hidden_only, noise)
            return x
        start, lengths = batch.handover, batch.lengths - batch.handover
        steps = torch.arange(x.shape[1], device=x.device)
        source, target = x[:, : int(start.max())], _take(x, steps[: int(lengths.max())] + start[:, None])
        for layer in encoder:
            source, state = self._layer(layer, source, zero, start, None, engine or _all_states, noise)
            target, _ = self._layer(len(encoder) + layer, target, start, lengths, state, engine or _hidden_only, noise)
        return _take(target, steps - start[:, None]) * (steps >= start[:, None])[..., None]

    def _layer(
        self,
        layer: int,
        x: Tensor,
        start: Tensor,
        lengths: Tensor,
        state: State | None,
        engine: Engine,
        noise: Noise | None,
    ) -> tuple[Tensor, State]:
        """One layer's outputs, and the state it would hand to a decoder: its directions' final states, summed."""
        x = noise.drop(x, noise.inputs) if noise else x
        outputs: list[Tensor] = []
        final: State = {}
        for direction in self.architecture.recurrent[layer].directions:
            w = self.weights(layer, direction)
            first = state or w.zeros(len(x))
            if noise and noise.recurrent:
                w = replace(w, mask=noise.drop(torch.ones_like(first["hidden"]), noise.recurrent))
            seen = engine(Site(layer, direction, start, lengths), w, turn(x, lengths, direction), first)
            outputs.append(turn(seen["hidden"], lengths, direction))
            if self.architecture.decoder:
                for name in seen.keys() & w.cell.states:
                    final[name] = final.get(name, 0) + _take(seen[name], lengths[:, None] - 1)[:, 0]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, -1), final

    def pool(self, top: Tensor, lengths: Tensor) -> Tensor:
        """What the head sees of the top layer."""
        readout = self.architecture.readout
        if readout == "steps":
            return top
        if readout in ("mean", "max"):
            padding = (torch.arange(top.shape[1], device=top.device) >= lengths[:, None])[..., None]
            if readout == "max":
                return top.masked_fill(padding, -torch.inf).amax(1)
            return top.masked_fill(padding, 0).sum(1) / lengths[:, None]
        last = _take(top, lengths[:, None] - 1)[:, 0]
        directions = self.architecture.recurrent[-1].directions
        if readout == "last" or directions == ("forward",):
            return last
        ends = zip(directions, last.chunk(len(directions), -1), top[:, 0].chunk(len(directions), -1), strict=True)
        return torch.cat([right if direction == "forward" else left for direction, right, left in ends], -1)

    def head(self, features: Tensor, noise: Noise | None = None) -> Tensor:
        for spec, dense in zip(self.architecture.dense, self.dense, strict=True):
            features = linear(features, dense.get_parameter("weight"), dense.get_parameter("bias"))
            features = ACTIVATIONS[spec.activation].apply(features)
        features = noise.drop(features, noise.head) if noise else features
        return linear(features, self.output_weight, self.output["bias"])

    def encode(self, batch: Batch) -> list[State]:
        """The states that the encoder hands to each layer of the decoder, having read all of `batch`."""
        x, states, zero = self.embed(batch.inputs), [], torch.zeros_like(batch.lengths)
        for layer in range(len(self.architecture.layers)):
            x, state = self._layer(layer, x, zero, batch.lengths, None, _all_states, None)
            states.append(state)
        return states

    def advance(self, inputs: Tensor, states: list[State] | None = None) -> tuple[Tensor, list[State]]:
        """Read more steps from where `states` left off (in the decoder, if there is one), for generation."""
        x, after = self.embed(inputs), []
        first = len(self.architecture.layers) if self.architecture.decoder else 0
        for index, layer in enumerate(range(first, len(self.layers))):
            w = self.weights(layer)
            state = states[index] if states else w.zeros(len(x))
            if x.shape[1] == 1:  # a fused layer would repack all its weights for this one step
                state = w.cell.step(w, w.W(x[:, 0]), state, lambda _, value: value)
                x = state["hidden"][:, None]
            else:
                x, state = scan(w, x, state)
            after.append(state)
        return self.head(x[:, -1]), after


def turn(x: Tensor, lengths: Tensor, direction: Direction) -> Tensor:
    """Input order to reading order, and back. Padding stays on the right, where it is read last."""
    if direction == "forward":
        return x
    steps = torch.arange(x.shape[1], device=x.device)
    return _take(x, torch.where(steps < lengths[:, None], lengths[:, None] - 1 - steps, steps))


def _take(x: Tensor, steps: Tensor) -> Tensor:
    """`x[b, steps[b, t]]`, with steps out of range moved to the nearest end."""
    return x.gather(1, steps.clamp(0, x.shape[1] - 1)[..., None].expand(-1, -1, x.shape[2]))


def _hidden_only(site: Site, w: Weights, x: Tensor, state: State) -> Signals:
    return {"hidden": train_scan(w, x, state, site.lengths)}


def _all_states(site: Site, w: Weights, x: Tensor, state: State) -> Signals:
    return signals(w, x, state) if len(w.cell.states) > 1 else _hidden_only(site, w, x, state)
