"""Traces as files for other programs: CSV for spreadsheets, Parquet for data frames, NPZ for NumPy."""

import codecs
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.csv

from seqviz.tracing.trace import Trace


def to_csv(trace: Trace) -> bytes:
    """`trace.to_frame()`, in the UTF-8 that Excel recognises."""
    frame = replace(trace, tokens=[_inert(token) for token in trace.tokens]).to_frame()
    file = io.BytesIO()
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(frame, preserve_index=False), file)
    return codecs.BOM_UTF8 + file.getvalue()


def _inert(token: str) -> str:
    """An apostrophe stops a spreadsheet from running a token as a formula. Dropping the first one undoes it."""
    return f"'{token}" if token.lstrip().startswith(("=", "+", "-", "@", "'")) else token


def to_parquet(trace: Trace) -> bytes:
    return trace.to_frame().to_parquet(index=False)


def to_npz(trace: Trace) -> bytes:
    """`tokens`, `layers`, and a (steps, units) array named like "0/forward/forget" for each signal. No pickles."""
    arrays: dict[str, Any] = {"tokens": np.array(trace.tokens, str), "layers": np.array(trace.layers, str)}
    for found in trace.passes:
        for name, values in {**found.signals, "steps": np.arange(found.steps) + found.start}.items():
            arrays[f"{found.layer}/{found.direction}/{name}"] = values
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


WRITERS: dict[str, Callable[[Trace], bytes]] = {".csv": to_csv, ".parquet": to_parquet, ".npz": to_npz}
