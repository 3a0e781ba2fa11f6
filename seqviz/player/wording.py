"""A pass in words: its equations, ready to be filled in, and one sentence for each step."""

import re
from typing import Any

import numpy as np

from seqviz.nets.anatomy import ACTIVATIONS, Share, Signal
from seqviz.tracing.trace import Pass, Trace

_TERMS = {"Wx": "Wx", "Uh": "Uh", "b": "b", "bx": "b", "bh": "b′"}
_ALL_UNITS = re.compile(r"[A-Z]·\((?:[^()]|\([^()]*\))*\)")  # a product with a matrix has no one-unit numbers


def equations(found: Pass) -> list[dict[str, Any]]:
    """For each signal, its formula in symbols, and as `parts`: text and the names of values, by turns."""
    return [_equation(found, signal) for signal in found.cell.signals]


def _equation(found: Pass, signal: Signal) -> dict[str, Any]:
    formula = signal.formula.replace("{gate}", ACTIVATIONS[found.gate_activation].symbol)
    formula = formula.replace("{squash}", ACTIVATIONS[found.activation].symbol)
    if (
        signal.name == "hidden"
        and "cell" in found.signals
        and found.signals["cell"].shape != found.signals["hidden"].shape
    ):
        formula = f"P·({formula})"  # an LSTM's projection
    symbols = _TERMS | {other.name: other.symbol for other in found.cell.signals}
    symbols |= {f"{name}.prev": f"{symbols[name]}₋₁" for name in found.cell.states}

    def in_symbols(text: str) -> str:
        return re.sub(r"{([^{}]+)}", lambda match: symbols.get(match[1], match[1]), text)

    parts = re.split(r"{([^{}]+)}", _ALL_UNITS.sub(lambda match: in_symbols(match[0]), formula))
    parts[1::2] = [found.term(name, signal.name) or name for name in parts[1::2]]
    return {"name": signal.name, "symbol": signal.symbol, "formula": in_symbols(formula), "parts": parts}


def story(trace: Trace, found: Pass) -> list[str]:
    """What each step did to the layer as a whole, and to the prediction. It follows the token's name."""
    memory = found.cell.memory
    state = memory.state if memory else "hidden"
    change = found.signals[state] - found.previous(state)
    if memory:

        def mean(share: Share) -> np.ndarray:
            return np.abs(share.inverted - found.signals[share.gate].mean(1))

        shares = zip(mean(memory.keep), mean(memory.write or memory.keep), strict=True)
        did = [f"kept {keep:.0%} of the memory and let in {write:.0%} of the candidate" for keep, write in shares]
    else:
        did = [f"rewrote the whole state, by {size:.2f} a unit" for size in np.abs(change).mean(1)]
    verdicts = trace.readout.verdicts[found.start :] if trace.readout else []
    sentences = []
    for step, unit in enumerate(np.abs(change).argmax(1)):
        moved = f"unit {unit} moved most ({change[step, unit]:+.2f})".replace("-", "−")
        result = f", and the model says “{verdicts[step]}”" if verdicts and verdicts[step] else ""
        sentences.append(f"{did[step]} on average; {moved}{result}.")
    return sentences
