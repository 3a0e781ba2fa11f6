from functools import partial

import pytest
import torch

import seqviz


@pytest.fixture
def bring(tmp_path):
    """`bring(anything)` saves it with PyTorch, or writes it if it is bytes, and imports the file."""

    def bring(content, name="model.pt", saving=None, **corrections):
        if isinstance(content, bytes):
            (tmp_path / name).write_bytes(content)
        else:
            torch.save(content, tmp_path / name, **(saving or {}))
        return seqviz.load(tmp_path / name, **corrections)

    return bring


@pytest.fixture
def load(bring):
    """`bring`, taking the default wherever the file leaves a question."""
    return partial(bring, defaults=True)
