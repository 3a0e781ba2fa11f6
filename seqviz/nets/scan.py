"""Ways to run a cell along a sequence. `unroll` is the definition; the others are tested against it.

All take `x` as (batch, steps, inputs), in the order it is read, and the state before the first step.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import linear

from seqviz.nets import kernels
from seqviz.nets.anatomy import State, Weights, spread
from seqviz.nets.linear_scan import linear_scan
from seqviz.nets.lookup import Lookup, fetch
from seqviz.nets.unroll import Forced, Signals, force, forcing, unroll

MANY_STEPS = 8_000  # in a batch that is only read, for a kernel to be worth compiling
LONG_TRACE = 100  # steps, likewise

# cuDNN would rather have the four tensors in one buffer; copying them costs microseconds at these sizes.
warnings.filterwarnings("ignore", message="RNN module weights are not part of single contiguous chunk")


def scan(w: Weights, x: Tensor, state: State) -> tuple[Tensor, State]:
    """The hidden state at every step and the state after the last, by PyTorch's fused layer where there is one."""
    if w.cell.parallel:
        seen = _parallel(w, x, state, {})
        return seen["hidden"], {name: seen[name][:, -1] for name in w.cell.states}
    fused = _fused(w)
    if fused is None:
        hidden = []
        for wx in w.W(x).unbind(1):
            state = w.cell.step(w, wx, state, lambda _, value: value)
            hidden.append(state["hidden"])
        return torch.stack(hidden, 1), state
    start = [state[name][None].contiguous() for name in w.cell.states]
    output, *last = fused(
        x,
        start if len(start) > 1 else start[0],
        [w["weight_ih"], w["weight_hh"], w["bias_ih"], w["bias_hh"]],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=True,
    )
    return output, {name: value[0] for name, value in zip(w.cell.states, last, strict=True)}


def train_scan(w: Weights, x: Tensor | Lookup, state: State | None, lengths: Tensor, final: bool = False) -> Tensor:
    """The hidden states, by the fastest way for a batch to learn from or to score. Past `lengths` they mean nothing.

    With `final`, only the one after each sequence's last step: (batch, units). No `state` is zeros.
    """
    if _kernel_wins(w, x) and (compiled := kernels.scan(w, x, state, lengths, "final" if final else "steps")):
        return compiled[0]
    hidden, _ = scan(w, fetch(x), state or w.zeros(x.shape[0]))
    return at_end(hidden, lengths) if final else hidden


def scan_to_end(w: Weights, x: Tensor | Lookup, state: State | None, lengths: Tensor) -> tuple[Tensor, State]:
    """What `train_scan` gives, and every state after each sequence's last step, as an encoder hands them over."""
    if _kernel_wins(w, x) and (compiled := kernels.scan(w, x, state, lengths, "steps and states")):
        return compiled
    x, state = fetch(x), state or w.zeros(x.shape[0])
    seen = {"hidden": scan(w, x, state)[0]} if w.cell.states == ("hidden",) else signals(w, x, state)
    return seen["hidden"], {name: at_end(seen[name], lengths) for name in w.cell.states}


def _kernel_wins(w: Weights, x: Tensor | Lookup) -> bool:
    (batch, steps, _), units, fused_lstm = x.shape, w.units, _fused(w) is torch.lstm
    if kernels.lacks_threads() and units >= (64 if fused_lstm else 256):
        return False
    # oneDNN, which PyTorch uses for this one layer, is better at streaming large weights past a few rows.
    large = units > 128 if torch.backends.cpu.get_cpu_capability() == "AVX512" else units >= 128
    if fused_lstm and large and batch <= units // 64:
        return False
    # A kernel takes a moment to compile, which only training or a large batch repays.
    return w["weight_ih"].requires_grad or (batch * steps >= MANY_STEPS and not getattr(x, "requires_grad", False))


def observe(w: Weights, x: Tensor, state: State, forced: Forced | None = None) -> Signals:
    """For one sequence: what `signals` gives, with "Wx" and, if the cell has a U, "Uh", both without their biases."""
    fused_wins = w.units > 512 and _fused(w) is torch.lstm and not forced  # it reads U with every thread
    learning = torch.is_grad_enabled() and any(t.requires_grad for t in (x, *state.values(), *w.tensors.values()))
    kernel_wins = x.shape[1] >= LONG_TRACE and not (fused_wins or learning)
    if kernel_wins and (recorded := kernels.record(w, x, state, forced)):
        return recorded
    seen = signals(w, x, state, forced)
    seen["Wx"] = linear(x, w["weight_ih"])
    if w.cell.has_u:
        seen["Uh"] = linear(previous(seen["hidden"], state["hidden"]), w["weight_hh"])
    return seen


def signals(w: Weights, x: Tensor, state: State, forced: Forced | None = None) -> Signals:
    """What `unroll` gives, faster: with the hidden states known, one call of the cell does all steps at once."""
    if w.cell.parallel:
        return _parallel(w, x, state, forced or {})
    if forced or _fused(w) is None:
        return unroll(w, x, state, forcing(forced) if forced else None)
    hidden, _ = scan(w, x, state)
    seen: Signals = {}
    before = {name: value[:, None] for name, value in state.items()} | {"hidden": previous(hidden, state["hidden"])}
    w.cell.step(w, w.W(x), before, seen.setdefault)

    memory = w.cell.memory
    if memory and memory.write and memory.state != "hidden":
        # The fused layer hides this state, but the gates are now right and it follows from them.
        written = memory.write.of(seen) * seen[memory.content]
        seen[memory.state] = linear_scan(memory.keep.of(seen), written, state[memory.state])
    return seen | {"hidden": hidden}


def _parallel(w: Weights, x: Tensor, state: State, forced: Forced) -> Signals:
    """One call of the step for all steps. From a zero state it gives what each writes, and a scan adds the past."""
    memory, seen = w.cell.memory, Signals()
    assert memory is not None

    def record(name: str, value: Tensor) -> Tensor:
        value = force(value, forced[name]) if name in forced else value
        if name == memory.state:
            keep = spread(memory.keep.of(seen), value)
            value = linear_scan(keep * forced[name].isnan() if name in forced else keep, value, state[name])
        seen[name] = value
        return value

    w.cell.step(w, w.W(x), {memory.state: x.new_zeros(())}, record)
    return seen


def previous(values: Tensor, first: Tensor) -> Tensor:
    """For each step, the value that the step before left."""
    return torch.cat([first[:, None], values[:, :-1]], 1)


def take(x: Tensor, steps: Tensor) -> Tensor:
    """`x[b, steps[b, t]]`, with steps out of range moved to the nearest end."""
    batch, length, width = x.shape
    rows = steps.clamp(0, length - 1) + length * torch.arange(batch, device=x.device)[:, None]
    return x.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape, width)  # far faster than `gather`


def at_end(x: Tensor, lengths: Tensor) -> Tensor:
    """Each sequence's values at its last step: (batch, *shape)."""
    return take(x.flatten(2), lengths[:, None] - 1)[:, 0].unflatten(1, x.shape[2:])


def _fused(w: Weights) -> Callable[..., tuple[Tensor, ...]] | None:
    plain = w.gate_activation == "sigmoid" and w.mask is None and "weight_hr" not in w
    name = (w.cell.native or {}).get(w.activation)
    return getattr(torch, name) if name and plain else None
