"""Models as other people write them, and checks of what was imported."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from torch import nn

from seqviz.nets.network import Batch
from seqviz.questions import Ambiguous

IDS = np.array([3, 1, 4, 1, 5, 9, 2])
ROWS = 12


class Net(nn.Module):
    def __init__(self, cell="LSTM", layers=1, both=False, readout="final", dense=False, outputs=3, **options):
        super().__init__()
        torch.manual_seed(0)
        self.readout, self.first = readout, options.setdefault("batch_first", True)
        self.embedding = nn.Embedding(ROWS, 4)
        self.rnn = getattr(nn, cell)(4, 5, layers, bidirectional=both, **options)
        width = (options.get("proj_size") or 5) * (1 + both)
        hidden = [nn.Linear(width, 6), nn.ReLU(), nn.Dropout()] if dense else []
        self.fc = nn.Sequential(*hidden, nn.Linear(6 if dense else width, outputs))
        self.eval()

    def forward(self, ids):
        top, state = self.rnn(self.embedding(ids))
        top, h = top if self.first else top.transpose(0, 1), state[0] if isinstance(state, tuple) else state
        if self.readout == "final":
            return self.fc(torch.cat([h[-2], h[-1]], 1) if self.rnn.bidirectional else h[-1])
        return self.fc({"last": top[:, -1], "mean": top.mean(1), "max": top.max(1)[0], "steps": top}[self.readout])

    def batch(self, ids=IDS):
        return torch.tensor(ids[None] if self.first else ids[:, None])


nets = st.builds(
    Net,
    cell=st.sampled_from(["RNN", "GRU", "LSTM"]),
    layers=st.integers(1, 2),
    both=st.booleans(),
    readout=st.sampled_from(["final", "last", "mean", "max", "steps"]),
    dense=st.booleans(),
    outputs=st.integers(1, 3),
    bias=st.booleans(),
    batch_first=st.booleans(),
)


def close(found, expected):
    found, expected = (x.detach().numpy() if isinstance(x, torch.Tensor) else np.asarray(x) for x in (found, expected))
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def raw(model, sequence=IDS):
    return model.network(Batch(torch.tensor(sequence[None]), torch.tensor([len(sequence)])))


def asked(action):
    """The questions that `action` raises, by key."""
    with pytest.raises(Ambiguous) as caught:
        action()
    return {question.key: question for question in caught.value.questions}


def noted(model, start):
    return [note for note in model.card.notes if note.startswith(start)]
