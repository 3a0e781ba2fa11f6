"""Numbers as people write them. A column is read as a whole, since one cell can explain the others."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from seqviz.errors import InputError

MISSING = {"", "-", "–", "—", ".", "..", "na", "n/a", "#n/a", "nan", "null", "none", "?"}
LARGEST = 1e30
SAMPLE_CELLS = 200  # what a column holds is told from this many
_RESPELLINGS = (
    ("[−–]", "-"),
    ("[\\s\u00a0\u202f'’$€£¥%]|°[CF]?$|^\\+", ""),
    (r"^\((.+)\)$", r"-\1"),  # how accounts write a loss
    (r"^([\d.,]+)-$", r"-\1"),
    (r"(?i)^(?:yes|true)$", "1"),
    (r"(?i)^(?:no|false)$", "0"),
)
_DIGITS = r"-?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
_POINT = _DIGITS.format(point=r"\.", group=",")
_COMMA = _DIGITS.format(point=",", group=r"\.")
_PLAIN = r"-?\d+(?:\.\d+)?"
_THOUSANDS = r"-?[1-9]\d{0,2}[.,]\d{3}"


def is_number(cell: str) -> bool:
    for pattern, replacement in _RESPELLINGS:
        cell = re.sub(pattern, replacement, cell)
    return bool(re.fullmatch(_POINT, cell, re.ASCII) or re.fullmatch(_COMMA, cell, re.ASCII))


def is_missing(cells: pd.Series) -> pd.Series:
    return cells.isna() if cells.dtype.kind in "biufM" else cells.fillna("").str.lower().isin(MISSING)


def sample(cells: pd.Series) -> pd.Series:
    """A few filled cells from all along a column."""
    spaced = cells.iloc[:: 1 + len(cells) // (10 * SAMPLE_CELLS)]
    filled = spaced[~is_missing(spaced)]
    filled = filled if len(filled) else cells[~is_missing(cells)]
    return filled.iloc[:: 1 + len(filled) // SAMPLE_CELLS]


def holds_numbers(cells: pd.Series) -> bool:
    """Whether a column is meant as numbers, even if a few of its cells are none."""
    filled = sample(cells)
    if cells.dtype.kind in "biufM" or filled.empty:
        return cells.dtype.kind != "M" and not filled.empty
    return bool(filled.str.fullmatch(_PLAIN).all() or filled.map(is_number).mean() > 0.8)


def read_numbers(cells: pd.Series | Sequence[str], column: str, *, may_group: bool = False) -> np.ndarray:
    """With a decimal point or a decimal comma, and NaN where a value is missing. A Series is indexed by row number.

    `may_group` says that the file comes from where a point often groups thousands.
    """
    if not isinstance(cells, pd.Series):
        cells = pd.Series(cells, range(1, len(cells) + 1), dtype="str")
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        text, values = cells.astype("str"), np.full(len(cells), np.nan)
        filled = ~is_missing(text).to_numpy()
        values[filled] = _parse(text[filled], column, may_group)
    if (huge := np.abs(values) > LARGEST).any():
        raise InputError(f"{str(cells[huge].iloc[0])!r:.40} in {column!r} is too large. Use a larger unit.")
    return values


def _parse(cells: pd.Series, column: str, may_group: bool) -> np.ndarray:
    if not cells.str.fullmatch(rf"-?\d+|{_THOUSANDS}").all() or cells.str.isdecimal().all():
        with suppress(pa.ArrowInvalid):  # most columns need no more than this
            return _floats(cells)
    bare = cells
    for pattern, replacement in _RESPELLINGS:
        bare = bare.str.replace(pattern, replacement, regex=True)
    by_point, by_comma = (bare.str.fullmatch(style.replace(r"\d", "[0-9]")) for style in (_POINT, _COMMA))
    if len(neither := cells[~(by_point | by_comma)]):
        raise InputError(
            f"{neither.iloc[0]!r:.40} in row {neither.index[0]} of {column!r} is not a number. Correct or remove it."
        )
    if not (by_point.all() or by_comma.all()):
        comma, point = bare[~by_point].iloc[0], bare[~by_comma].iloc[0]
        raise InputError(f"{column!r} mixes decimal commas ({comma}) and points ({point}). Use one.")
    if by_point.all() and by_comma.all():
        _check_not_thousands(bare, column, may_group)
    if by_point.all():
        return _floats(bare.str.replace(",", "", regex=False))
    return _floats(bare.str.replace(".", "", regex=False).str.replace(",", ".", regex=False))


def _check_not_thousands(bare: pd.Series, column: str, may_group: bool) -> None:
    """Three decimals after a point in every cell are common. Beside whole numbers, or after a comma, they are not."""
    marked = bare[bare.str.fullmatch(_THOUSANDS)]
    if len(marked) and (may_group or "," in marked.iloc[0] or len(marked) < len(bare)):
        whole, fraction = re.split("[.,]", marked.iloc[0])
        raise InputError(
            f"{marked.iloc[0]} in row {marked.index[0]} of {column!r} could be {whole}{fraction} or "
            f"{whole}.{fraction}0. Write it as one of those, and the others like it."
        )


def _floats(cells: pd.Series) -> np.ndarray:
    return np.asarray(pa.array(cells, pa.large_string()).cast(pa.float64()))
