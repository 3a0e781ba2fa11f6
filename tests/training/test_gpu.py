"""These run wherever PyTorch finds CUDA or MPS."""

from itertools import islice

import numpy as np
import pytest
import torch

import seqviz
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.nets.names import TRAINABLE
from seqviz.training.cache import Cache
from seqviz.training.setup import settings_for

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
pytestmark = pytest.mark.skipif(DEVICE.type == "cpu", reason="needs a GPU")


@pytest.mark.parametrize("cell", TRAINABLE)
@pytest.mark.parametrize("chosen", [{}, {"bidirectional": True, "layers": 2, "recurrent_dropout": 0.1}], ids=str)
def test_a_model_trained_on_the_gpu_opens_on_the_cpu(cell, chosen, tmp_path):
    seqviz.train("recall-4", cell=cell, device=DEVICE.type, **chosen).save(tmp_path / "model.safetensors")
    model = seqviz.load(tmp_path / "model.safetensors")
    assert model.network.device.type == "cpu" and seqviz.evaluate(model, "recall-4")["accuracy"] > 0.9


@pytest.mark.parametrize("data", ["dates", "weather"])
def test_other_tasks_learn_on_the_gpu_as_on_the_cpu(data):
    gpu, cpu = (
        seqviz.train(data, epochs=2, device=device).card.scores[data]["loss"] for device in (DEVICE.type, "cpu")
    )
    assert gpu == pytest.approx(cpu, rel=0.25)


@pytest.mark.skipif(DEVICE.type != "cuda", reason="needs CUDA")
@pytest.mark.parametrize("data", ["recall-4", "dates", "weather"])
@pytest.mark.parametrize("chosen", [{}, {"cell": "gru", "layers": 2, "recurrent_dropout": 0.1}], ids=str)
def test_cuda_graphs_follow_plain_updates(data, chosen):
    corpus = source(data).load(paths.data())
    curves = []
    for device in ("cuda", "cuda-graphs"):
        run = Cache().trainer(corpus, settings_for(corpus, device=device, dropout=0.0, input_dropout=0.2, **chosen))
        run.stride = 1
        curves.append([point.loss for point in islice(run.run(), 30)])
    assert any(run.replay.graphs.values())
    np.testing.assert_allclose(*curves, rtol=0.05)


@pytest.mark.parametrize("kind", [torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM])
def test_a_trace_on_the_gpu_is_the_trace_on_the_cpu(kind):
    torch.manual_seed(0)
    module, x = kind(32, 128, 2, batch_first=True), torch.randn(1, 200, 32)
    on_cpu = seqviz.trace(module, x).to_frame()["value"]
    np.testing.assert_allclose(seqviz.trace(module.to(DEVICE), x.to(DEVICE)).to_frame()["value"], on_cpu, atol=1e-4)
