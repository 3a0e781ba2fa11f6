import pytest
import torch

import seqviz


@pytest.fixture
def load(tmp_path):
    """`load(anything)` saves it with PyTorch, or writes it if it is bytes, and imports the file."""

    def load(content, name="model.pt", saving=None, **corrections):
        if isinstance(content, bytes):
            (tmp_path / name).write_bytes(content)
        else:
            torch.save(content, tmp_path / name, **(saving or {}))
        return seqviz.load(tmp_path / name, **corrections)

    return load
