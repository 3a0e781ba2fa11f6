"""A cell's equations with one step's numbers in them, printed so that they check on a calculator."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from seqviz.nets.anatomy import ACTIVATIONS, Signal
from seqviz.player import weights
from seqviz.player.values import PLACEHOLDER, brief, grid, number, signal_grids, term_grids, value_at
from seqviz.tracing.trace import Pass

PRECISIONS = ((2, 2), (3, 2), (3, 3), (4, 2), (4, 3), (6, 2), (6, 3), (9, 2))
"""Decimals of the operands and of the result. The first pair with which the printed sum is right is used."""

ROUNDING = 0.002
"""If none is, and the stored operands miss the value by less than this share, their own result is printed."""

_TERM_SYMBOLS = {"bx": "b", "bh": "b′", "b_delta": "b", "log_A": "log A"}
_ALL_UNITS = re.compile(r"[A-Z]·\((?:[^()]|\([^()]*\))*\)")  # a product with a matrix has no one-unit numbers
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": np.divide,
    "USub": operator.neg,
    "max": np.maximum,
    "exp": np.exp,
    "tanh": np.tanh,
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_sigmoid_keras2": lambda x: np.clip(x / 5 + 0.5, 0, 1),
}
Tree = float | str | list[Any]
"""A constant, the name of a value, or [operation, *operands]."""


@dataclass(frozen=True)
class Equation:
    name: str  # of the value that it gives
    symbol: str
    formula: str  # in symbols, or the person's line of code
    parts: list[str]  # text and the names of values, by turns; none for a line of code
    tree: Tree | None = None  # None where the sum cannot be worked out
    where: str = ""  # the file and line of the code


class Worked(NamedTuple):
    name: str
    symbol: str
    formula: str
    numbers: str
    result: str


def equations(layer_pass: Pass, *, products: bool = False) -> list[Equation]:
    """In the order they are computed. With `products`, a small layer's W·x and U·h are written out."""
    listed: dict[str, Equation] = {}
    for signal in layer_pass.cell.signals:
        if not signal.formula:
            listed[signal.name] = _line_of_code(signal)
            continue
        for term in PLACEHOLDER.findall(signal.formula):
            if term not in listed and (block := _block_summed_by(layer_pass, term)):
                listed[term] = _equation(layer_pass, term, term, "{Wx} + {Uh} + {b}", block, products)
        formula = signal.formula
        if signal.name == "hidden" and _is_projected(layer_pass):
            formula = f"P·({formula})"
        listed[signal.name] = _equation(layer_pass, signal.name, signal.symbol, formula, signal.name, products)
    return list(listed.values())


def in_symbols(layer_pass: Pass, formula: str) -> str:
    cell = layer_pass.cell
    symbols = _TERM_SYMBOLS | {signal.name: signal.symbol for signal in cell.signals}
    symbols |= {f"{name}.prev": f"{symbols[name]}₋₁" for name in cell.states}
    return PLACEHOLDER.sub(lambda match: symbols.get(match[1], match[1]), _with_activations(layer_pass, formula))


def all_grids(layer_pass: Pass) -> dict[str, np.ndarray]:
    """Every value that an equation or the diagram can name."""
    previous = {f"{name}.prev": grid(layer_pass.previous(name)) for name in layer_pass.cell.states}
    return signal_grids(layer_pass) | term_grids(layer_pass) | weights.factors(layer_pass) | previous


def worked(layer_pass: Pass, step: int, unit: int, *, products: bool = False) -> list[Worked]:
    """The equations of one unit at one step of the pass, as the player prints them."""
    grids = all_grids(layer_pass)
    return [_work_out(equation, grids, (step, unit, 0)) for equation in equations(layer_pass, products=products)]


def _work_out(equation: Equation, grids: Mapping[str, np.ndarray], place: tuple[int, int, int]) -> Worked:
    exact = {name: value_at(grids, name, place) for name in equation.parts[1::2]}
    value = value_at(grids, equation.name, place)

    def calculated(digits: int) -> float:
        assert equation.tree is not None
        with np.errstate(all="ignore"):
            return _evaluate(equation.tree, {name: _parsed(number(x, digits)) for name, x in exact.items()})

    def checks(digits: int, result_digits: int) -> bool:
        return abs(calculated(digits) - _parsed(number(value, result_digits))) < 0.49999 * 0.1**result_digits

    digits, result_digits = PRECISIONS[0]
    if equation.tree is not None and np.isfinite(value):
        digits, result_digits = next((pair for pair in PRECISIONS if checks(*pair)), PRECISIONS[1])
        if not checks(digits, result_digits) and abs(calculated(digits) - value) < ROUNDING * max(1, abs(value)):
            value = calculated(digits)
    printed = {name: number(x, digits) for name, x in exact.items()}
    result = number(value, result_digits) if equation.parts else brief(value)
    return Worked(equation.name, equation.symbol, equation.formula, _filled_in(equation.parts, printed), result)


def _parsed(printed: str) -> float:
    return float(printed.replace("−", "-").replace("∞", "inf").replace("–", "nan"))


def _evaluate(tree: Tree, values: Mapping[str, float]) -> float:
    if isinstance(tree, list):
        return float(_OPERATIONS[tree[0]](*(_evaluate(operand, values) for operand in tree[1:])))
    return values[tree] if isinstance(tree, str) else tree


def _filled_in(parts: list[str], printed: Mapping[str, str]) -> str:
    text = ""
    for index, part in enumerate(parts):
        piece = printed[part] if index % 2 else part
        if index % 2 and piece.startswith("−") and text.endswith("+ "):
            text, piece = text[:-2] + "− ", piece[1:]
        elif index % 2 and piece.startswith("−") and re.search(r"[×/−] ?$", text):
            piece = f"({piece})"
        text += piece
    return text


def _equation(layer_pass: Pass, name: str, symbol: str, formula: str, block: str, products: bool) -> Equation:
    keyed = _ALL_UNITS.sub(lambda match: in_symbols(layer_pass, match[0]), formula)
    keyed = PLACEHOLDER.sub(lambda match: f"{{{layer_pass.term(match[1], block) or match[1]}}}", keyed)
    if products:
        keyed = weights.written_out(layer_pass, keyed)
    parts = PLACEHOLDER.split(_with_activations(layer_pass, keyed))
    return Equation(name, symbol, in_symbols(layer_pass, formula), parts, _tree(layer_pass, keyed))


def _line_of_code(signal: Signal) -> Equation:
    if signal.line is None:
        return Equation(signal.name, signal.symbol, "", [])
    where = f"{PurePath(signal.line.file).name}:{signal.line.number}"
    return Equation(signal.name, signal.symbol, " ".join(signal.line.text.split()), [], where=where)


def _with_activations(layer_pass: Pass, formula: str) -> str:
    formula = formula.replace("{gate}", ACTIVATIONS[layer_pass.gate_activation].symbol)
    return formula.replace("{squash}", ACTIVATIONS[layer_pass.activation].symbol)


def _tree(layer_pass: Pass, formula: str) -> Tree | None:
    def convert(node: ast.expr) -> Tree:
        match node:
            case ast.Constant(value=str() | int() | float() as value):
                return value
            case ast.BinOp(left, operation, right) if type(operation).__name__ in _OPERATIONS:
                return [type(operation).__name__, convert(left), convert(right)]
            case ast.UnaryOp(ast.USub(), operand):
                return ["USub", convert(operand)]
            case ast.Call(ast.Name(function), arguments) if function in _OPERATIONS:
                return [function, *map(convert, arguments)]
        raise SyntaxError

    formula = formula.replace("{gate}", layer_pass.gate_activation).replace("{squash}", layer_pass.activation)
    parts = PLACEHOLDER.split(formula)
    parts[0::2] = [text.replace("×", "*").replace("−", "-") for text in parts[0::2]]
    parts[1::2] = map(repr, parts[1::2])
    try:
        return convert(ast.parse("".join(parts), mode="eval").body)
    except SyntaxError:
        return None


def _is_projected(layer_pass: Pass) -> bool:
    """An LSTM with `proj_size`."""
    return "cell" in layer_pass.signals and layer_pass.signals["cell"].shape != layer_pass.signals["hidden"].shape


def _block_summed_by(layer_pass: Pass, term: str) -> str | None:
    """The block whose Wx + Uh + b this term is, as an sLSTM's f̃ is the forget gate's."""
    terms = layer_pass.terms
    blocks = [key.removeprefix("Uh.") for key in terms if key.startswith("Uh.")] if term in terms else []
    for block in blocks:
        total = sum(terms[f"{part}.{block}"] for part in ("Wx", "Uh", "b"))
        if np.shape(total) == terms[term].shape and np.allclose(total, terms[term], atol=1e-4):
            return block
    return None
