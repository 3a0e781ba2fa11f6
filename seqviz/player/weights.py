"""The weights of a layer that is small enough to show them, and its products written out."""

import re
from typing import Any

import numpy as np

from seqviz.nets.anatomy import Cell
from seqviz.player.values import PLACEHOLDER, grid
from seqviz.tracing.trace import Pass

MOST_PRODUCTS = 16  # in one sum; a wider input's W·x stays one number


def tables(layer_pass: Pass) -> list[dict[str, Any]]:
    """Each weight as a table with named rows and columns. W, U and the biases have a row for each gate and unit."""
    cell, weights = layer_pass.cell, layer_pass.weights
    if not isinstance(cell, Cell) or not weights:
        return []
    symbols = {signal.name: signal.symbol for signal in cell.signals}
    blocks = sorted(cell.blocks, key=lambda block: [*symbols, block].index(block))  # in the order of the equations
    units = len(weights["weight_ih"]) // len(blocks)
    rows = [cell.blocks.index(block) * units + unit for block in blocks for unit in range(units)]
    stacked = {"W": weights["weight_ih"], "b": weights["bias_ih"]}
    if cell.has_u:
        formulas = {signal.name: signal.formula for signal in cell.signals}
        apart = np.repeat(["{bx}" in formulas.get(block, "") for block in cell.blocks], units)  # a GRU's candidate
        bias = weights["bias_ih"] + np.where(apart, 0, weights["bias_hh"])
        stacked = {"W": weights["weight_ih"], "U": weights["weight_hh"], "b": bias}
        stacked |= {"b′": np.where(apart, weights["bias_hh"], np.nan)} if apart.any() else {}
    labels = [symbols.get(block, block) + subscript(unit) for block in blocks for unit in range(units)]
    listed = [
        _table(name, values[rows], labels if name == "W" else [], {"W": "x", "U": symbols[cell.output]}.get(name, ""))
        for name, values in stacked.items()
    ]
    others = {name: values for name, values in weights.items() if not re.fullmatch(r"(weight|bias)_[ih]h", name)}
    return listed + [_table(name, values, list(map(str, range(len(values)))), "") for name, values in others.items()]


def subscript(index: int) -> str:
    return str(index).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def factors(layer_pass: Pass) -> dict[str, np.ndarray]:
    """The two factors of each product in `written_out`, as grids."""
    grids = {}
    for term, (matrix, vector) in _products(layer_pass).items():
        for index in range(matrix.shape[1]):
            grids[f"weight {term} {index}"] = grid(matrix[None, :, index])
            grids[f"operand {term} {index}"] = grid(vector[:, index])
    return grids


def written_out(layer_pass: Pass, formula: str) -> str:
    """`formula` with each term like {Wx.forget} replaced by its sum of products."""
    products = _products(layer_pass)

    def expand(match: re.Match[str]) -> str:
        if (term := match[1]) not in products:
            return match[0]
        return " + ".join(f"{{weight {term} {i}}} × {{operand {term} {i}}}" for i in range(products[term][0].shape[1]))

    return PLACEHOLDER.sub(expand, formula)


def _products(layer_pass: Pass) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The terms that are a matrix (units, n) times a vector (steps, n)."""
    cell, weights = layer_pass.cell, layer_pass.weights
    if not isinstance(cell, Cell) or not weights or layer_pass.inputs is None:
        return {}
    stacked = {"Wx": (weights["weight_ih"], layer_pass.inputs)}
    if "weight_hh" in weights:
        stacked["Uh"] = weights["weight_hh"], layer_pass.previous(cell.output)
    products = {
        f"{term}.{block}": (rows, vector)
        for term, (matrix, vector) in stacked.items()
        for block, rows in zip(cell.blocks, np.split(matrix, len(cell.blocks)), strict=True)
    }
    for name, axes in cell.parameters:
        for signal in cell.signals:
            if axes == ("units", "units") and name + signal.symbol in layer_pass.terms:
                products[name + signal.symbol] = weights[name], layer_pass.signals[signal.name]
    return {term: pair for term, pair in products.items() if pair[0].shape[1] <= MOST_PRODUCTS}


def _table(name: str, values: np.ndarray, rows: list[str], symbol: str) -> dict[str, Any]:
    columns = [symbol + subscript(index) if symbol else "" for index in range(values[0].size)]
    return {"name": name, "rows": rows, "columns": columns, "values": grid(values[None])}
