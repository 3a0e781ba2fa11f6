import numpy as np
import pytest
import torch

from seqviz import InputError
from seqviz.nets.architecture import Architecture, Embedding, Layer
from seqviz.tasks.reading import is_batch, read

LAYERS = [Layer(cell="gru", units=2)]
ONE_HOT = Architecture(tables=[Embedding(rows=84, width=0)], layers=LAYERS)
IDS = np.arange(12) * 7


@pytest.mark.parametrize("convert", [np.float32, np.int64, torch.tensor])
def test_one_hot_rows_are_one_sequence_of_their_ids(convert):
    rows = convert(np.eye(84)[IDS])
    assert not is_batch(rows, ONE_HOT)
    assert read(rows, None, ONE_HOT).batch.inputs.tolist() == [IDS.tolist()]


def test_a_batch_of_ids_as_long_as_the_vocabulary_stays_a_batch():
    assert is_batch(np.tile(np.arange(84), (3, 1)), ONE_HOT)


def test_vectors_that_are_not_one_hot_are_refused_and_not_read_as_ids():
    rows = np.eye(84)[IDS]
    rows[0] = 0
    assert not is_batch(rows, ONE_HOT)
    with pytest.raises(InputError, match="one-hot rows"):
        read(rows, None, ONE_HOT)


def test_numbers_come_with_their_channels():
    reading = read("1 2; 3 4; 5 6", None, Architecture(features=2, layers=LAYERS))
    assert {name: values.tolist() for name, values in reading.channels.items()} == {
        "input 0": [1, 3, 5],
        "input 1": [2, 4, 6],
    }
