"""Traces for the player's tests, and a calculator for what it prints."""

import math

import numpy as np

from seqviz.nets.anatomy import CellSpec, Memory, Share, Signal, SourceLine
from seqviz.tracing.trace import Pass, Trace

TEXT = "the film was not bad"
KEYS = {
    "σ": lambda x: 1 / (1 + math.exp(-x)),
    "silu": lambda x: x / (1 + math.exp(-x)),
    "softplus": lambda x: math.log1p(math.exp(x)),
    "relu": lambda x: max(x, 0),
    "tanh": math.tanh,
    "exp": math.exp,
}


def calculate(printed):
    return eval(printed.removeprefix("= ").replace("−", "-").replace("×", "*"), dict(KEYS))


def checks(numbers, result):
    """Whether a calculator, rounded as far as the result is, gives the result."""
    return round(calculate(numbers), len(result.split(".")[1])) == calculate(result)


def hand_written():
    """A leaky sum of two units, whose loop resets it before its fourth step."""
    keep, new = np.random.default_rng(0).uniform(size=(2, 5, 2)).astype(np.float32)
    received, states = np.zeros((2, 5, 2), np.float32)
    for step in range(5):
        received[step] = 0 if step in (0, 3) else states[step - 1]
        states[step] = keep[step] * received[step] + new[step]

    def signal(name, kind, number, text, *reads):
        return Signal(name, name, kind, reads=reads, line=SourceLine("/home/me/mine.py", number, text))

    signals = (
        signal("keep <b>", "gate", 7, "keep = tap('keep <b>', gate(x, h))", "x", "h.prev"),
        signal("new", "state", 8, "new = write(x)", "x"),
        signal("h", "state", 9, "    h = keep * h + new", "keep <b>", "h.prev", "new"),
    )
    cell = CellSpec("mine", "Mine", signals=signals, output="h", memory=Memory("h", Share("keep <b>")))
    values = {"keep <b>": keep, "new": new, "h": states}
    layer_pass = Pass(0, "forward", cell, 0, values, {"h": received[0]}, received={"h": received}, resets=(3,))
    return Trace(list("01234"), ["loop"], [layer_pass], "mine")
