"""The cells: each is its equations for one step, and a table of the signals they name.

In every step `wx` is W·x + b for this token, `w.U(h)` is U·h + b, `w.gate` is the sigmoid and `w.squash` is tanh
(unless the layer chose others). `tap` passes a value through unchanged; tracing uses it to record and to edit.
"""

from dataclasses import replace

from torch import Tensor

from seqviz.nets.anatomy import Cell, Memory, Share, Signal, State, Tap, Weights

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
    n = tap("candidate", w.squash(x_n + h_n))
    h = tap("hidden", z * before["hidden"] + (1 - z) * n)
    return {"hidden": h}


GRU_RESET_BEFORE = replace(
    GRU,
    name="gru-reset-before",
    step=gru_reset_before,
    signals=tuple(
        replace(signal, formula="{squash}({Wx} + U·({reset} × {hidden.prev}) + {b})")
        if signal.name == "candidate"
        else signal
        for signal in GRU.signals
    ),
    native=None,
    trainable=False,
)

CELLS = {cell.name: cell for cell in (RNN, GRU, LSTM, SINGLE_GATE, GRU_RESET_BEFORE)}
