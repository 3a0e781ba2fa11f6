import copy
import math
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import seqviz
from seqviz import InputError
from seqviz.api import monitoring
from seqviz.api.monitoring import monitor
from tests.tracing.cells import Net, batch
from tests.tracing.loops import cell_module


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.BatchNorm1d(7), nn.Dropout(0.3)
        self.rnn = nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True, dropout=0.2)

    def forward(self, x):
        return self.rnn(self.drop(self.norm(x)))[0]

    def act(self, x):
        return self.forward(x)


def train(module, updates, run=None, passes=1):
    torch.manual_seed(1)
    optimiser = torch.optim.Adam(module.parameters(), 0.01)
    for _ in range(updates):
        optimiser.zero_grad()
        for _ in range(passes):
            (run or module)(batch()).square().mean().backward()
        with torch.no_grad():
            module(batch(steps=7) * 100)
        optimiser.step()
    return torch.get_rng_state()


@pytest.mark.parametrize("build", [Tagger, lambda: Net(cell_module)])
def test_training_is_bit_identical_and_no_hook_is_left(build):
    module = build()
    twin = copy.deepcopy(module)
    with monitor(module, every=3) as watched:
        generator = train(module, 7, passes=2)
    assert torch.equal(generator, train(twin, 7, passes=2))
    torch.testing.assert_close(module.state_dict(), twin.state_dict(), rtol=0, atol=0)
    train(module, 3)
    assert watched.to_frame()["update"].unique().tolist() == [1, 3, 6]
    assert module.training
    assert not nn.modules.module._global_forward_hooks


def test_a_watched_module_can_be_saved_whole():
    module = nn.GRU(4, 4)
    with monitor(module, every=1, log=lambda values: None) as watched:
        assert b"seqviz" not in pickle.dumps(module)
        watched.update()


def test_the_measures_of_a_layer_with_known_gates():
    lstm, x = nn.LSTM(4, 4), batch()
    with torch.no_grad():
        for weight in lstm.parameters():
            weight[4:8] = 0  # the forget gate
            weight[8] = 0  # the first unit's candidate
        lstm.bias_ih_l0[4:8] = torch.tensor([0.5, 0.8, 0.8, 0.99]).logit()
    with monitor(lstm) as watched:
        lstm(x)[0].sum().backward()
        watched.update()
    table = watched.to_frame().set_index("signal")
    expected = [0.7725, 0.25, math.log(0.5, 0.8)]
    np.testing.assert_allclose(table.loc["forget", ["mean", "saturation", "half_life"]].tolist(), expected, rtol=1e-4)
    assert table.loc["hidden", "dead"] == 0.25
    for signal, rows in (("forget", slice(4, 8)), ("hidden", slice(None))):
        gradient = torch.cat([weight.grad[rows].flatten() for weight in lstm.parameters()])
        assert table.loc[signal, "gradient"] == pytest.approx(float(gradient.norm()), rel=1e-5)


def test_it_logs_to_tensorboard(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from torch.utils.tensorboard import SummaryWriter

    def log(values):
        for key, value in values.items():
            writer.add_scalar(key, value, values["update"])

    module = Tagger()
    with SummaryWriter(tmp_path) as writer, monitor(module, every=2, log=log) as watched:
        train(module, 4)
    read = events.EventAccumulator(str(tmp_path)).Reload().Scalars("rnn_layer_2_backward/forget/half_life")
    rows = watched.to_frame().query("layer == 'rnn layer 2 backward' and signal == 'forget'")
    assert [event.step for event in read] == [1, 2, 4]
    np.testing.assert_allclose([event.value for event in read], rows["half_life"], rtol=1e-6)
    assert "Half-life of the median unit" in watched._repr_svg_()


def test_a_loop_that_calls_a_method_is_watched_through_the_modules_parts():
    module = Tagger()
    with monitor(module, every=4) as watched:
        train(module, 4, module.act)
    table = watched.to_frame()
    assert table["update"].unique().tolist() == [2, 4]
    assert table["layer"].str.startswith("rnn").all()


def test_a_long_run_keeps_a_bounded_history(monkeypatch):
    monkeypatch.setattr(monitoring, "MOST_KEPT", 4)
    module, logged = Tagger(), []
    with monitor(module, every=1, log=logged.append) as watched:
        train(module, 19)
    assert watched.to_frame()["update"].unique().tolist() == [1, 8, 16, 19]
    assert len(logged) == 19


def test_mistakes_are_named_and_training_goes_on():
    with pytest.raises(InputError, match="1 or more"):
        monitor(Tagger(), every=0)
    with pytest.raises(InputError, match="Cannot monitor a function"):
        monitor(seqviz.trace)
    with pytest.warns(UserWarning, match="no optimiser step"), monitor(Tagger()):
        train(Tagger(), 1)
    with pytest.warns(UserWarning, match="no recurrence"), monitor(plain := nn.Linear(4, 2)) as watched:
        train(plain, 2)
    assert (watched.updates, len(watched.to_frame())) == (2, 0)
