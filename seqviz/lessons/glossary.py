"""What each signal is called elsewhere."""

from typing import NamedTuple


class Names(NamedTuple):
    """Code is in backticks: the symbol in PyTorch's documentation, and the variable in Keras's source."""

    pytorch: str
    keras: str
    textbooks: str


NO_LAYER = "no such layer"
_HIDDEN = "hidden state `h_t`"
_CANDIDATE = "candidate h̃ or c̃"

NAMES = {
    "rnn": {"hidden": Names(_HIDDEN, "`output`, also its state", "hidden state h, activation a, state s")},
    "gru": {
        "reset": Names("reset gate `r_t`", "`r`", "reset gate r, relevance gate Γr"),
        "update": Names("update gate `z_t`", "`z`", "update gate z or Γu, often as 1 − z"),
        "candidate": Names("new gate `n_t`", "`hh`", _CANDIDATE),
        "hidden": Names(_HIDDEN, "`h`", "hidden state h, memory cell c"),
    },
    "lstm": {
        "forget": Names("forget gate `f_t`", "`f`", "forget gate f or Γf, keep gate"),
        "input": Names("input gate `i_t`", "`i`", "input gate i, update gate Γu, write gate"),
        "candidate": Names("cell gate `g_t`", "no name; the `c` block of the weights", "candidate c̃, cell input"),
        "output": Names("output gate `o_t`", "`o`", "output gate o or Γo, read gate"),
        "cell": Names("cell state `c_t`", "carry state `c`", "cell state c, memory cell, carry"),
        "hidden": Names(_HIDDEN, "memory state `h`", "hidden state h, activation a, output"),
    },
    "single-gate": {
        "write": Names(NO_LAYER, NO_LAYER, "update gate Γu of the simplified GRU"),
        "candidate": Names(NO_LAYER, NO_LAYER, _CANDIDATE),
        "hidden": Names(NO_LAYER, NO_LAYER, "memory cell c, activation a"),
    },
}
"""By cell, then by signal."""
