"""Other people's recurrent layers, traced as they are."""

import numpy as np
import pytest
import torch

import seqviz
from seqviz import Clamp, InputError
from tests.tracing.cells import variables_of

torchrecurrent = pytest.importorskip("torchrecurrent")
LAYERS = [name for name in torchrecurrent.__all__ if hasattr(getattr(torchrecurrent, name), "initialize_cells")]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_all_of_torchrecurrent_is_covered():
    assert len(LAYERS) >= 41


@pytest.mark.parametrize("name", LAYERS)
def test_a_stacked_torchrecurrent_layer(name):
    module, x = getattr(torchrecurrent, name)(4, 4, num_layers=2, batch_first=True), torch.randn(3, 6, 4)
    with variables_of(module.cells[1]) as calls, torch.no_grad():
        expected = module(x)[0]
    trace = seqviz.trace(module, x, example=1)
    top = trace.at()
    assert (trace.layers, len(trace.tokens), trace.notes, top.received) == (["cells.0", "cells.1"], 6, (), {})
    np.testing.assert_array_equal(top.signals[top.cell.output], expected[1])
    gates = [key for key, value in calls[0].items() if key.endswith("_gate") and 0 <= value.min() <= value.max() <= 1]
    for key in [*top.cell.states, *gates]:
        np.testing.assert_array_equal(top.signals[key], torch.stack([variables[key][1] for variables in calls]))

    edited = seqviz.trace(module, x, example=1, edits=[Clamp(top.cell.states[0], 0.5, steps=[2], layer=1)])
    assert torch.equal(edited.output[0][:, :2], expected[:, :2])
    assert not torch.equal(edited.output[0][:, 3], expected[:, 3])


def test_the_mamba_of_transformers():
    transformers = pytest.importorskip("transformers")
    config = transformers.MambaConfig(vocab_size=20, hidden_size=4, state_size=3, num_hidden_layers=2)
    model, ids = transformers.MambaModel(config).eval(), torch.randint(20, (2, 8))
    trace = seqviz.trace(model, ids, example=1)
    top = trace.at()
    assert (trace.layers, len(trace.tokens)) == (["layers.0.mixer", "layers.1.mixer"], 8)
    assert (top.cell.memory.keep.gate, top.cell.signal("dt").range) == ("discrete_A", (0, np.inf))
    rates = model.layers[1].mixer.A_log.detach().exp().numpy()
    np.testing.assert_allclose(top.signals["discrete_A"], np.exp(-top.signals["dt"][..., None] * rates), rtol=1e-5)
    assert torch.equal(trace.output.last_hidden_state, model(ids).last_hidden_state)

    skipped = seqviz.trace(model, ids, example=1, edits=[Clamp("dt", 0.0, steps=[3])])
    np.testing.assert_array_equal(skipped.signal("ssm_state")[3], skipped.signal("ssm_state")[2])
    assert not torch.equal(skipped.output.last_hidden_state, trace.output.last_hidden_state)


def test_mambapy():
    mamba = pytest.importorskip("mambapy.mamba")
    x = torch.randn(2, 8, 4)
    top = seqviz.trace(mamba.Mamba(mamba.MambaConfig(4, 1, d_state=3, pscan=False)), x).at()
    np.testing.assert_allclose(top.keep_and_write(), [top.signals["deltaA"], top.signals["BX"]], atol=1e-6)
    with pytest.raises(InputError, match=r'mamba.py:\d+ scans all steps at once.*seqviz.tap\("delta", delta\)'):
        seqviz.trace(mamba.Mamba(mamba.MambaConfig(4, 1)), x)
