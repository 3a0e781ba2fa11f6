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
    """`tokens`, `layers`, and an array named like "0/forward/forget" for each signal, with steps first. No pickles.

    Where a trace has them: "0/forward/received/cell", "0/forward/resets", "attention" and "channels/load".
    """
    arrays: dict[str, Any] = {"tokens": np.array(trace.tokens, str), "layers": np.array(trace.layers, str)}
    for layer_pass in trace.passes:
        named = {"steps": np.arange(layer_pass.steps) + layer_pass.start}
        named |= {"resets": np.array(layer_pass.resets) + layer_pass.start} if layer_pass.resets else {}
        named |= {f"received/{name}": values for name, values in layer_pass.received.items()} | layer_pass.signals
        arrays |= {f"{layer_pass.layer}/{layer_pass.direction}/{name}": values for name, values in named.items()}
    arrays |= {f"channels/{name}": values for name, values in trace.channels.items()}
    if trace.attention is not None:
        arrays["attention"] = trace.attention
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


WRITERS: dict[str, Callable[[Trace], bytes]] = {".csv": to_csv, ".parquet": to_parquet, ".npz": to_npz}
