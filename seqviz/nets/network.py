"""The one network that every task uses: vectors in, recurrent layers, a head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from seqviz.errors import InputError
from seqviz.nets import kernels
from seqviz.nets.anatomy import ACTIVATIONS, State, Weights
from seqviz.nets.architecture import Architecture, Direction, Layer, Masking
from seqviz.nets.attention import Encoded
from seqviz.nets.cells import CELLS
from seqviz.nets.lookup import Lookup, fetch
from seqviz.nets.masking import Unpadded
from seqviz.nets.scan import Signals, at_end, scan, scan_to_end, take, train_scan

MAX_PARAMETERS = 200_000_000


class Batch(NamedTuple):
    """Sequences padded on the right. Nothing past a sequence's length reaches its outputs."""

    inputs: Tensor  # ids (batch, steps) or (batch, steps, tables); or numbers (batch, steps, features)
    lengths: Tensor  # (batch,)
    targets: Tensor | None = None
    handover: Tensor | None = None  # (batch,): the decoder's first step
    scale_of: Tensor | None = None  # inputs by whose spread a forecaster normalises, in place of the batch's own

    def to(self, device: torch.device) -> "Batch":
        return Batch._make(None if part is None else part.to(device) for part in self)


class Site(NamedTuple):
    """Which layer and direction is about to run, and over which steps of each sequence."""

    layer: int
    direction: Direction
    start: Tensor  # (batch,)
    lengths: Tensor  # (batch,)

    def steps(self, count: int) -> Tensor:
        """Where in the input each of the first `count` steps that it reads lies: (batch, count)."""
        read = torch.arange(count, device=self.start.device)
        return self.start[:, None] + (read if self.direction == "forward" else self.lengths[:, None] - 1 - read)


Engine = Callable[[Site, Weights, Tensor, State], Signals]
"""Runs one layer in one direction in place of the usual way, to record or edit it. Steps are in reading order."""


@dataclass(frozen=True)
class Dropout:
    """Dropout for one training update. The masks of recurrent layers are drawn once for a whole sequence."""

    generator: torch.Generator  # of the network's device
    inputs: float = 0.0  # on what enters each recurrent layer
    recurrent: float = 0.0  # on the hidden state as it enters U
    head: float = 0.0  # on what enters the output layer
    jitter: float = 0.0  # the standard deviation of noise on numeric inputs

    def mask(self, shape: Sequence[int], rate: float, like: Tensor) -> Tensor:
        """What to multiply values of `shape` by: (batch, 1, …, width)."""
        drawn = torch.rand(shape[0], *[1] * (len(shape) - 2), shape[-1], generator=self.generator, device=like.device)
        return drawn.ge_(rate).div_(1 - rate).to(like.dtype)

    def drop(self, x: Tensor, rate: float) -> Tensor:
        return x * self.mask(x.shape, rate, x) if rate else x


def _parameters(**shapes: tuple[int, ...]) -> nn.ParameterDict:
    return nn.ParameterDict({name: nn.Parameter(torch.zeros(shape)) for name, shape in shapes.items()})


def _recurrent(layer: Layer, inputs: int) -> nn.ModuleDict:
    # "forward" cannot name a submodule, so directions go by their first letter.
    return nn.ModuleDict({direction[0]: _parameters(**layer.shapes(inputs)) for direction in layer.directions})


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
        self.attention = _parameters(**({"weight": (width, a.layers[-1].width)} if a.attention else {}))
        self.dense, width = nn.ModuleList(), a.top_width
        for dense in a.dense:
            self.dense.append(_parameters(weight=(dense.units, width), bias=(dense.units,)))
            width = dense.units
        self.output = _parameters(bias=(a.outputs,), **({} if a.tied else {"weight": (a.outputs, width)}))
        self.skip = _parameters(**(a.window.shapes if a.window else {}))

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
        tensors: dict[str, Any] = self.layers[layer].get_submodule(direction[0])._parameters
        return Weights(CELLS[spec.cell], tensors, spec.activation, spec.gate_activation)

    def forward(
        self, batch: Batch, *, x: Tensor | None = None, engine: Engine | None = None, noise: Dropout | None = None
    ) -> Tensor:
        """Raw outputs: (batch, steps, outputs) with the "steps" readout, else (batch, outputs)."""
        outputs = self.head(self.features(batch, x=x, engine=engine, noise=noise), noise)
        return self.finish(outputs, batch.inputs if x is None else x, batch.scale_of)

    def finish(self, outputs: Tensor, x: Tensor, scale_of: Tensor | None = None) -> Tensor:
        """The head's outputs as the network's. A forecaster's also depend directly on its inputs, `x`."""
        if (window := self.architecture.window) is None:
            return outputs
        return window.restore(x.to(self.output["bias"].dtype), outputs, self.skip.get("weight"), like=scale_of)

    def features(
        self, batch: Batch, *, x: Tensor | None = None, engine: Engine | None = None, noise: Dropout | None = None
    ) -> Tensor:
        """What the head reads."""
        a = self.architecture
        if a.readout == "final" and x is None and engine is None and batch.handover is None and not a.masking:
            return self._stack(self._unfetched(batch.inputs), batch.lengths, None, noise, final=True)
        return self.pool(self.run(batch, x=x, engine=engine, noise=noise), batch.lengths)

    def embed(self, inputs: Tensor) -> Tensor:
        """What the first layer reads: (batch, steps, width)."""
        if not self.architecture.tables:
            return inputs.to(self.output["bias"].dtype)
        columns = [inputs] if inputs.dim() == 2 else inputs.unbind(-1)
        vectors = [fetch(Lookup(table, ids)) for ids, table in zip(columns, self.tables, strict=True)]
        return vectors[0] if len(vectors) == 1 else torch.cat(vectors, -1)

    def _unfetched(self, inputs: Tensor) -> Tensor | Lookup:
        """`embed`, left to the first layer if that reads one table once."""
        a = self.architecture
        once = inputs.dim() == 2 and len(a.tables) == 1 and a.layers[0].directions == ("forward",)
        return Lookup(self.tables[0], inputs) if once else self.embed(inputs)

    def run(
        self, batch: Batch, *, x: Tensor | None = None, engine: Engine | None = None, noise: Dropout | None = None
    ) -> Tensor:
        """The top layer at every step, with attention's context: (batch, steps, width), zero before a decoder starts.

        `x` replaces `embed`.
        """
        if window := self.architecture.window:
            x = window.normalise(self.embed(batch.inputs) if x is None else x, batch.scale_of)
        if (masking := self.architecture.masking) and masking.layers:
            return self._masked_stack(self.embed(batch.inputs) if x is None else x, batch, masking, engine, noise)
        if batch.handover is None:
            return self._stack(self._unfetched(batch.inputs) if x is None else x, batch.lengths, engine, noise)
        x = self.embed(batch.inputs) if x is None else x
        start, lengths = batch.handover, batch.lengths - batch.handover
        steps, depth = torch.arange(x.shape[1], device=x.device), len(self.architecture.layers)
        # To ask a GPU how long each side is would mean waiting for it, so there both sides run the whole length.
        read, written = (int(start.max()), int(lengths.max())) if x.is_cpu else (None, None)
        source, target = x[:, :read], take(x, steps[:written] + start[:, None])
        for layer in range(depth):
            source, state = self._layer(layer, source, start, engine, noise, hands_over=True)
            target, _ = self._layer(depth + layer, target, lengths, engine, noise, start=start, state=state)
        if self.architecture.attention:
            target = self.encoded(source, start).attend(target)
        return take(target, steps - start[:, None]) * (steps >= start[:, None])[..., None]

    def _stack(
        self, x: Tensor | Lookup, lengths: Tensor, engine: Engine | None, noise: Dropout | None, final: bool = False
    ) -> Tensor:
        top = len(self.architecture.layers) - 1
        for layer in range(top):
            x, _ = self._layer(layer, x, lengths, engine, noise)
        return self._layer(top, x, lengths, engine, noise, final=final)[0]

    def _masked_stack(
        self, x: Tensor, batch: Batch, masking: Masking, engine: Engine | None, noise: Dropout | None
    ) -> Tensor:
        layers, unpadded = self.architecture.layers, Unpadded.of(batch.inputs, batch.lengths, masking.value)
        x = unpadded.gather(x)
        for layer in range(masking.layers):
            x, _ = self._layer(layer, x, unpadded.lengths, engine, noise, start=unpadded.start)
        x = unpadded.scatter(x, zeros=masking.zeros, backward=layers[masking.layers - 1].directions == ("backward",))
        for layer in range(masking.layers, len(layers)):
            x, _ = self._layer(layer, x, batch.lengths, engine, noise)
        return x

    def _layer(
        self,
        layer: int,
        x: Tensor | Lookup,
        lengths: Tensor,
        engine: Engine | None,
        noise: Dropout | None,
        *,
        start: Tensor | None = None,
        state: State | None = None,
        final: bool = False,
        hands_over: bool = False,
    ) -> tuple[Tensor, State]:
        """One layer's outputs: at every step, or if `final`, as each direction ends, which needs no engine.

        If it `hands_over`, also the state for a decoder: its directions' final states, summed.
        """
        if noise and noise.jitter and layer == 0 and not self.architecture.tables:
            x = fetch(x)
            x = x + noise.jitter * torch.randn(x.shape, generator=noise.generator, device=x.device, dtype=x.dtype)
        if noise and noise.inputs:
            mask = noise.mask(x.shape, noise.inputs, self.output["bias"])
            x = x._replace(mask=mask) if isinstance(x, Lookup) else x * mask
        batch, outputs, handed = x.shape[0], [], State()
        for direction in self.architecture.recurrent[layer].directions:
            w = self.weights(layer, direction)
            if noise and noise.recurrent:
                w = replace(w, mask=noise.mask((batch, w.width), noise.recurrent, w["weight_ih"]))
            read = x if direction == "forward" else reverse(fetch(x), lengths, direction)
            if engine:
                site = Site(layer, direction, torch.zeros_like(lengths) if start is None else start, lengths)
                seen = engine(site, w, fetch(read), state or w.zeros(batch))
                hidden = seen["hidden"]
                last = {name: at_end(seen[name], lengths) for name in w.cell.states if hands_over}
            elif hands_over:
                hidden, last = scan_to_end(w, read, state, lengths)
            else:
                hidden, last = train_scan(w, read, state, lengths, final), {}
            outputs.append(hidden if final else reverse(hidden, lengths, direction))
            handed = {name: handed.get(name, 0) + values for name, values in last.items()}
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, -1), handed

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
        last = at_end(top, lengths)
        directions = self.architecture.recurrent[-1].directions
        if readout == "last" or directions == ("forward",):
            return last
        ends = zip(directions, last.chunk(len(directions), -1), top[:, 0].chunk(len(directions), -1), strict=True)
        return torch.cat([right if direction == "forward" else left for direction, right, left in ends], -1)

    def head(self, features: Tensor, noise: Dropout | None = None) -> Tensor:
        return linear(self._before_output(features, noise), self.output_weight, self.output["bias"])

    def cross_entropy(self, features: Tensor, targets: Tensor, noise: Dropout | None = None) -> Tensor:
        """The mean loss of `head(features)`, for (rows, width) features and the right output of each row."""
        return kernels.cross_entropy(
            self._before_output(features, noise), self.output_weight, self.output["bias"], targets
        )

    def _before_output(self, features: Tensor, noise: Dropout | None) -> Tensor:
        for spec, dense in zip(self.architecture.dense, self.dense, strict=True):
            features = linear(features, dense.get_parameter("weight"), dense.get_parameter("bias"))
            features = ACTIVATIONS[spec.activation].apply(features)
        return noise.drop(features, noise.head) if noise else features

    def encoded(self, outputs: Tensor, lengths: Tensor) -> Encoded:
        """The encoder's top layer, ready for attention."""
        return Encoded.of(outputs, lengths, self.attention["weight"])

    def encode(self, batch: Batch) -> tuple[list[State], Encoded | None]:
        """Read all of `batch`. Gives the state for each layer of the decoder, and what it attends to, if it does."""
        x, states = self.embed(batch.inputs), []
        for layer in range(len(self.architecture.layers)):
            x, state = self._layer(layer, x, batch.lengths, None, None, hands_over=True)
            states.append(state)
        return states, self.encoded(x, batch.lengths) if self.architecture.attention else None

    def advance(
        self, inputs: Tensor, states: list[State] | None = None, source: Encoded | None = None
    ) -> tuple[Tensor, list[State]]:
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
        top = source.attend(x[:, -1:]) if source else x
        return self.head(top[:, -1]), after


def reverse(x: Tensor, lengths: Tensor, direction: Direction) -> Tensor:
    """Input order to reading order, and back. Padding stays on the right, where it is read last."""
    if direction == "forward":
        return x
    steps = torch.arange(x.shape[1], device=x.device)
    return take(x, torch.where(steps < lengths[:, None], lengths[:, None] - 1 - steps, steps))
