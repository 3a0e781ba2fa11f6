"""The cells: each is its equations for one step, and a table of the signals they name.

In every step `wx` is W·x + b for this token, `w.U(h)` is U·h + b, `w.gate` is the sigmoid and `w.squash` is tanh
(unless the layer chose others). `tap` passes a value through unchanged; tracing uses it to record and to edit.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import silu, softplus

from seqviz.nets.anatomy import Cell, Memory, Parameter, Share, Signal, State, Tap, Weights

GATE = "{gate}({Wx} + {Uh} + {b})"
SQUASH = "{squash}({Wx} + {Uh} + {b})"


def rnn(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    h = tap("hidden", w.squash(wx + w.U(before["hidden"])))
    return {"hidden": h}


RNN = Cell(
    "rnn",
    "RNN",
    rnn,
    signals=(Signal("hidden", "h", "state", "the whole memory, rewritten at every step", SQUASH),),
    blocks=("hidden",),
    activations=("tanh", "relu", "sigmoid"),
    native={"tanh": "rnn_tanh", "relu": "rnn_relu"},
)


def gru(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    x_r, x_z, x_n = wx.chunk(3, -1)
    h_r, h_z, h_n = w.U(before["hidden"]).chunk(3, -1)
    r = tap("reset", w.gate(x_r + h_r))
    z = tap("update", w.gate(x_z + h_z))
    n = tap("candidate", w.squash(x_n + r * h_n))
    h = tap("hidden", z * before["hidden"] + (1 - z) * n)
    return {"hidden": h}


GRU = Cell(
    "gru",
    "GRU",
    gru,
    signals=(
        Signal("reset", "r", "gate", "1 lets the candidate see the past", GATE),
        Signal("update", "z", "gate", "1 keeps the old state, as in PyTorch; some books flip it", GATE),
        Signal("candidate", "n", "state", "what could be written", "{squash}({Wx} + {bx} + {reset} × ({Uh} + {bh}))"),
        Signal("hidden", "h", "state", "the memory", "{update} × {hidden.prev} + (1 − {update}) × {candidate}"),
    ),
    blocks=("reset", "update", "candidate"),
    memory=Memory("hidden", keep=Share("update"), write=Share("update", inverted=True)),
    native={"tanh": "gru"},
)


def lstm(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    i, f, g, o = (wx + w.U(before["hidden"])).chunk(4, -1)
    f = tap("forget", w.gate(f))
    i = tap("input", w.gate(i))
    g = tap("candidate", w.squash(g))
    o = tap("output", w.gate(o))
    c = tap("cell", f * before["cell"] + i * g)
    h = tap("hidden", w.project(o * w.squash(c)))
    return {"hidden": h, "cell": c}


LSTM = Cell(
    "lstm",
    "LSTM",
    lstm,
    signals=(
        Signal("forget", "f", "gate", "1 keeps the old memory", GATE),
        Signal("input", "i", "gate", "1 writes the candidate", GATE),
        Signal("candidate", "g", "state", "what could be written", SQUASH),
        Signal("output", "o", "gate", "1 shows the memory", GATE),
        Signal("cell", "c", "state", "the memory", "{forget} × {cell.prev} + {input} × {candidate}"),
        Signal("hidden", "h", "state", "what is passed on", "{output} × {squash}({cell})"),
    ),
    blocks=("input", "forget", "candidate", "output"),
    memory=Memory("cell", keep=Share("forget"), write=Share("input")),
    native={"tanh": "lstm"},
)


def single_gate(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    """The GRU as textbooks first teach it: no reset gate, and a gate that takes the candidate at 1."""
    u, n = (wx + w.U(before["hidden"])).chunk(2, -1)
    u = tap("write", w.gate(u))
    n = tap("candidate", w.squash(n))
    h = tap("hidden", (1 - u) * before["hidden"] + u * n)
    return {"hidden": h}


SINGLE_GATE = Cell(
    "single-gate",
    "Single-gate GRU",
    single_gate,
    signals=(
        Signal("write", "u", "gate", "1 takes the candidate, 0 keeps the old state", GATE),
        Signal("candidate", "n", "state", "what could be written", SQUASH),
        Signal("hidden", "h", "state", "the memory", "(1 − {write}) × {hidden.prev} + {write} × {candidate}"),
    ),
    blocks=("write", "candidate"),
    memory=Memory("hidden", keep=Share("write", inverted=True), write=Share("write")),
)


def gru_reset_before(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    """The GRU as first published, which resets h before U: Keras's `reset_after=False`, ONNX's default."""
    x_r, x_z, x_n = wx.chunk(3, -1)
    h_r, h_z, _ = w.U(before["hidden"]).chunk(3, -1)
    r = tap("reset", w.gate(x_r + h_r))
    z = tap("update", w.gate(x_z + h_z))
    _, _, h_n = w.U(r * before["hidden"]).chunk(3, -1)
    n = tap("candidate", w.squash(x_n + tap("U(r×h)+b′", h_n)))
    h = tap("hidden", z * before["hidden"] + (1 - z) * n)
    return {"hidden": h}


def _with_formulas(cell: Cell, **formulas: str) -> tuple[Signal, ...]:
    return tuple(replace(signal, formula=formulas.get(signal.name, signal.formula)) for signal in cell.signals)


GRU_RESET_BEFORE = replace(
    GRU,
    name="gru-reset-before",
    step=gru_reset_before,
    signals=_with_formulas(GRU, candidate="{squash}({Wx} + {bx} + {U(r×h)+b′})"),
    native=None,
)


def peephole(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    """An LSTM whose gates also see their own unit's cell (Gers and Schmidhuber, 2000)."""
    i, f, g, o = (wx + w.U(before["hidden"])).chunk(4, -1)
    f = tap("forget", w.gate(f + w["p_f"] * before["cell"]))
    i = tap("input", w.gate(i + w["p_i"] * before["cell"]))
    g = tap("candidate", w.squash(g))
    c = tap("cell", f * before["cell"] + i * g)
    o = tap("output", w.gate(o + w["p_o"] * c))
    h = tap("hidden", o * w.squash(c))
    return {"hidden": h, "cell": c}


_OUTPUT_LAST = replace(
    LSTM,
    signals=tuple(map(LSTM.signal, ("forget", "input", "candidate", "cell", "output", "hidden"))),
    activations=("tanh",),
    native=None,
)
PEEPHOLE = replace(
    _OUTPUT_LAST,
    name="peephole",
    title="Peephole LSTM",
    step=peephole,
    signals=_with_formulas(
        _OUTPUT_LAST,
        forget="{gate}({Wx} + {Uh} + {b} + {p_f} × {cell.prev})",
        input="{gate}({Wx} + {Uh} + {b} + {p_i} × {cell.prev})",
        output="{gate}({Wx} + {Uh} + {b} + {p_o} × {cell})",
    ),
    parameters=tuple(Parameter(name, ("units",)) for name in ("p_i", "p_f", "p_o")),
)


def output_peephole(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    """An LSTM whose output gate alone also reads the new cell, of every unit, through a matrix V."""
    i, f, g, o = (wx + w.U(before["hidden"])).chunk(4, -1)
    f = tap("forget", w.gate(f))
    i = tap("input", w.gate(i))
    g = tap("candidate", w.squash(g))
    c = tap("cell", f * before["cell"] + i * g)
    o = tap("output", w.gate(o + tap("Vc", w.times("V", c))))
    h = tap("hidden", o * w.squash(c))
    return {"hidden": h, "cell": c}


OUTPUT_PEEPHOLE = replace(
    _OUTPUT_LAST,
    name="output-peephole",
    title="Output-peephole LSTM",
    step=output_peephole,
    signals=_with_formulas(_OUTPUT_LAST, output="{gate}({Wx} + {Uh} + {b} + {Vc})"),
    parameters=(Parameter("V", ("units", "units")),),
)


def mingru(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    """A single-gate GRU with no U and no tanh: its gate and candidate see the token alone (Feng and others, 2024)."""
    z, n = wx.chunk(2, -1)
    z = tap("write", w.gate(z))
    n = tap("candidate", n)
    h = tap("hidden", (1 - z) * before["hidden"] + z * n)
    return {"hidden": h}


MINGRU = replace(
    SINGLE_GATE,
    name="mingru",
    title="minGRU",
    step=mingru,
    signals=(
        replace(SINGLE_GATE.signal("write"), symbol="z", formula="{gate}({Wx} + {b})"),
        replace(SINGLE_GATE.signal("candidate"), formula="{Wx} + {b}"),
        SINGLE_GATE.signal("hidden"),
    ),
    has_u=False,
    parallel=True,
    activations=(),
)


def slstm(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    """An LSTM with exponential gates (Beck and others, 2024). The output is a weighted mean of all candidates so far.

    The stabiliser m divides the cell and the normaliser alike, so it changes no output and only keeps both finite.
    """
    i, f, g, o = (wx + w.U(before["hidden"])).chunk(4, -1)
    i, f = tap("ĩ", i), tap("f̃", f) + before["stabiliser"]
    m = tap("stabiliser", torch.maximum(f, i))
    f = tap("forget", torch.exp(f - m))
    i = tap("input", torch.exp(i - m))
    g = tap("candidate", w.squash(g))
    o = tap("output", w.gate(o))
    c = tap("cell", f * before["cell"] + i * g)
    n = tap("normaliser", f * before["normaliser"] + i)
    h = tap("hidden", o * c / n.clamp(min=1e-12))  # n is 0 only while nothing has been written
    return {"hidden": h, "cell": c, "normaliser": n, "stabiliser": m}


def _start_slstm(w: Weights, spans: Tensor) -> None:
    """A forget gate of exp(−1 / span) lets the past fade over that many steps."""
    w["weight_ih"].view(4, w.units, -1)[1].zero_()
    w["weight_hh"].view(4, w.units, -1)[1].zero_()
    w["bias_ih"].view(4, -1)[1] = -1 / spans
    w["bias_hh"].view(4, -1)[1] = 0


SLSTM = Cell(
    "slstm",
    "sLSTM",
    slstm,
    signals=(
        Signal("stabiliser", "m", "state", "keeps the gates at 1 or less", "max({f̃} + {stabiliser.prev}, {ĩ})"),
        Signal("forget", "f", "gate", "1 keeps the old memory", "exp({f̃} + {stabiliser.prev} − {stabiliser})"),
        Signal("input", "i", "gate", "1 writes the candidate", "exp({ĩ} − {stabiliser})"),
        *map(LSTM.signal, ("candidate", "output", "cell")),
        Signal(
            "normaliser",
            "n",
            "state",
            "how much has been written",
            "{forget} × {normaliser.prev} + {input}",
            bounds=(0, math.inf),
        ),
        Signal("hidden", "h", "state", "what is passed on", "{output} × {cell} / {normaliser}"),
    ),
    states=("hidden", "cell", "normaliser", "stabiliser"),
    blocks=LSTM.blocks,
    memory=LSTM.memory,
    activations=("tanh",),
    initialise=_start_slstm,
)


def mamba(w: Weights, wx: Tensor, before: State, tap: Tap) -> State:
    """Mamba's selective state space (Gu and Dao, 2023) without its convolution. Each unit keeps a row of modes.

    Δ is the length of the step: a long one lets the old state decay and writes much, a short one does neither.
    """
    u, z = wx.chunk(2, -1)
    u = tap("value", silu(u))
    delta = tap("delta", softplus(tap("Gu", w.times("G", u)) + w["b_delta"]))
    b = tap("key", tap("Bu", w.times("B", u)))
    c = tap("query", tap("Cu", w.times("C", u)))
    decay = tap("decay", torch.exp(delta[..., None] * -torch.exp(w["log_A"])))
    candidate = tap("candidate", u[..., None] * b[..., None, :])
    s = tap("state", decay * before["state"] + delta[..., None] * candidate)
    z = tap("output", silu(z))
    h = tap("hidden", z * (tap("s·q", (s * c[..., None, :]).sum(-1)) + w["D"] * u))
    return {"hidden": h, "state": s}


def _start_mamba(w: Weights, spans: Tensor) -> None:
    """Mode k decays k times as fast as the first, as published; the last lasts the unit's span: Δ × A = 1 / span.

    Δ and A share that evenly. With all of it in Δ, a unit would write too little to learn from.
    """
    modes, delta = w["log_A"].shape[1], spans.rsqrt()
    w["log_A"].copy_(torch.outer(delta, torch.arange(1, modes + 1) / modes).log())
    w["b_delta"].copy_(delta.expm1().log())  # the inverse of softplus
    w["D"].fill_(1)


_MATRIX = ("units", "modes")
MAMBA = Cell(
    "mamba",
    "Mamba",
    mamba,
    signals=(
        Signal("value", "u", "state", "what this token has to write", "silu({Wx} + {b})"),
        Signal(
            "delta",
            "Δ",
            "gate",
            "0 skips this token; more forgets and writes more",
            "softplus({Gu} + {b_delta})",
            bounds=(0, math.inf),
        ),
        Signal("key", "k", "state", "which modes to write to", "{Bu}", axes=("modes",)),
        Signal("query", "q", "state", "which modes to read", "{Cu}", axes=("modes",)),
        Signal("decay", "a", "gate", "1 keeps the old state", "exp(−{delta} × exp({log_A}))", axes=_MATRIX),
        Signal("candidate", "g", "state", "what could be written", "{value} × {key}", axes=_MATRIX),
        Signal("state", "s", "state", "the memory", "{decay} × {state.prev} + {delta} × {candidate}", axes=_MATRIX),
        Signal("output", "z", "gate", "0 hides the memory", "silu({Wx} + {b})", bounds=(-0.28, math.inf)),
        Signal("hidden", "h", "state", "what is passed on", "{output} × ({s·q} + {D} × {value})"),
    ),
    states=("state",),
    blocks=("value", "output"),
    has_u=False,
    parameters=(
        Parameter("G", ("units", "units")),
        Parameter("b_delta", ("units",)),
        Parameter("B", ("modes", "units")),
        Parameter("C", ("modes", "units")),
        Parameter("log_A", _MATRIX),
        Parameter("D", ("units",)),
    ),
    sizes={"modes": 8},
    memory=Memory("state", keep=Share("decay"), write=Share("delta")),
    parallel=True,
    activations=(),
    initialise=_start_mamba,
)

CELLS = {
    cell.name: cell
    for cell in (RNN, GRU, LSTM, SINGLE_GATE, PEEPHOLE, OUTPUT_PEEPHOLE, MINGRU, SLSTM, MAMBA, GRU_RESET_BEFORE)
}
