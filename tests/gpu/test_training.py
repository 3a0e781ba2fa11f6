import gc
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch

import seqviz
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.nets.names import TRAINABLE
from seqviz.training.cache import Cache
from seqviz.training.setup import settings_for
from tests.gpu.device import DEVICE, needs_cuda, needs_gpu
from tests.tasks.tiny import ROWS
from tests.training.test_devices import trainer

pytestmark = needs_gpu
QUIET = dict.fromkeys(("dropout", "input_dropout", "token_dropout", "input_noise"), 0.0)


def run_on(data, device=DEVICE.type, **chosen):
    corpus = source(data).load(paths.data())
    return Cache().trainer(corpus, settings_for(corpus, device=device, **chosen))


def losses(run, updates):
    run.stride = 1
    return [point.loss for point in islice(run.run(), updates)]


@pytest.mark.parametrize("cell", TRAINABLE)
@pytest.mark.parametrize("chosen", [{}, {"bidirectional": True, "layers": 2, "input_dropout": 0.1}], ids=str)
def test_a_model_trained_on_the_gpu_opens_on_the_cpu(cell, chosen, tmp_path):
    seqviz.train("recall-4", cell=cell, device=DEVICE.type, **chosen).save(tmp_path / "model.safetensors")
    model = seqviz.load(tmp_path / "model.safetensors")
    assert model.network.device.type == "cpu" and seqviz.evaluate(model, "recall-4")["accuracy"] > 0.9


@pytest.mark.parametrize("cell", TRAINABLE)
@pytest.mark.parametrize("task", ROWS)
def test_without_dropout_the_gpu_makes_the_updates_that_the_cpu_does(task, cell):
    gpu, cpu = (
        losses(trainer(task, cell=cell, device=device, optimizer="sgd", rate=0.01, **QUIET), 8)
        for device in (DEVICE.type, "cpu")
    )
    np.testing.assert_allclose(gpu, cpu, rtol=0.02)  # cuDNN multiplies in TF32


@pytest.mark.parametrize(("data", "chosen"), [("dates", {}), ("dates", {"attention": True}), ("weather", {})], ids=str)
def test_whole_runs_score_on_the_gpu_as_on_the_cpu(data, chosen):
    gpu, cpu = (seqviz.train(data, device=way, **chosen).card.scores[data]["loss"] for way in (DEVICE.type, "cpu"))
    assert gpu == pytest.approx(cpu, rel=0.25, abs=0.02)


@needs_cuda
@pytest.mark.parametrize("data", ["recall-4", "reviews", "dates", "weather"])
@pytest.mark.parametrize("chosen", [{}, {"cell": "gru", "layers": 2, "recurrent_dropout": 0.1}], ids=str)
def test_cuda_graphs_follow_plain_updates(data, chosen):
    replayed, plain = (run_on(data, way, input_dropout=0.2, rate=0.002, **chosen) for way in ("cuda-graphs", "cuda"))
    np.testing.assert_allclose(losses(replayed, 40), losses(plain, 40), rtol=0.005)
    assert any(replayed.replay.graphs.values())


@pytest.mark.parametrize("data", ["reviews", "dates", "weather"])
def test_a_resumed_run_gives_the_model_that_an_unbroken_one_does(data):
    whole, stopped, resumed = (run_on(data, epochs=2, input_dropout=0.2) for _ in range(3))
    list(whole.run())
    list(islice(stopped.run(), 3))
    resumed.restore(stopped.state())
    list(resumed.run())
    torch.testing.assert_close(resumed.optimiser.weights, whole.optimiser.weights, rtol=0, atol=0)


def test_fine_tuning_learns_its_examples():
    rows = pd.DataFrame({"text": ["this film is sick", "a sick soundtrack"], "label": ["positive"] * 2})
    tuned = seqviz.fine_tune(seqviz.load("sentiment-lstm"), rows, device=DEVICE.type)
    assert (tuned.predict(rows["text"])["positive"] > 0.5).all()


def test_a_race_trains_in_workers_that_share_the_gpu():
    results = seqviz.compare("recall-4", cells=["gru", "lstm"], seeds=2, device=DEVICE.type)
    assert len(results) == 4 and results["accuracy"].min() > 0.9


@needs_cuda
def test_finished_runs_leave_no_memory_in_use():
    held = []
    for _ in range(4):
        seqviz.train("reviews", device="cuda", epochs=2)
        gc.collect()
        held.append(torch.cuda.memory_allocated())
    assert held[-1] == held[0]
