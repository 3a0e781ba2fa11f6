import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from seqviz.formats.traces import WRITERS
from tests.builders import classifier

TOKENS = ["=1+1", "-2", " @cmd", "'s", 'a,"b"', "\n", "\r", "NA", "é"]


@pytest.fixture
def trace():
    return replace(classifier(layers=2, bidirectional=True).trace("not " * len(TOKENS)), tokens=TOKENS)


def test_csv_keeps_every_value_and_no_token_is_a_formula(trace):
    frame = pd.read_csv(io.BytesIO(WRITERS[".csv"](trace)), keep_default_na=False, dtype={"value": np.float32})
    assert not frame["token"].str.lstrip().str.startswith(("=", "+", "-", "@")).any()
    frame["token"] = frame["token"].str.removeprefix("'")
    pd.testing.assert_frame_equal(frame, trace.to_frame(), check_exact=True)


def test_parquet_is_the_frame(trace):
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(WRITERS[".parquet"](trace))), trace.to_frame())


def test_npz_has_an_array_for_each_signal_and_needs_no_pickle(trace):
    arrays = np.load(io.BytesIO(WRITERS[".npz"](trace)), allow_pickle=False)
    assert arrays["tokens"].tolist() == TOKENS
    assert arrays["1/backward/steps"].tolist() == list(range(len(TOKENS)))
    np.testing.assert_array_equal(arrays["1/backward/forget"], trace.signal("forget", 1, "backward"))
