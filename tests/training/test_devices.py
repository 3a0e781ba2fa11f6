"""What training asks of a GPU, checked without one. `tests/gpu` has the tests that need one."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from seqviz.data.batching import IGNORE, Examples
from seqviz.errors import InputError
from seqviz.formats.modelfile import Card
from seqviz.training import devices, loop
from seqviz.training.setup import Prepared
from tests.tasks.tiny import ROWS, tiny

NOISY = {"dropout": 0.2, "input_dropout": 0.2, "token_dropout": 0.1, "batch_size": 2, "epochs": 4}


def trainer(task, **chosen):
    model = tiny(task, **{**NOISY, "device": "cpu", **chosen})
    examples = model.task.examples(ROWS[task], model.settings, training=True)
    return loop.Trainer(model, Prepared(model.task, examples, examples, Card()), model.settings)


@pytest.fixture
def gpus(monkeypatch):
    """PyTorch lists a CUDA and an MPS device. `gpus.fault` is raised at any use; `gpus.uses` counts them."""
    gpus, ones = SimpleNamespace(free=10**10, fault=None, uses=0), torch.ones

    def on_the_cpu(*size, device=None, **options):
        gpus.uses += device in ("cuda", "mps")
        if device in ("cuda", "mps") and gpus.fault:
            raise gpus.fault
        return ones(*size, **options)

    fakes = {"mem_get_info": lambda: (gpus.free, 10**10), "memory_reserved": int, "memory_allocated": int}
    cuda, mps = SimpleNamespace(is_available=lambda: True, **fakes), SimpleNamespace(is_available=lambda: True)
    monkeypatch.setattr(devices, "torch", SimpleNamespace(cuda=cuda, mps=mps, ones=on_the_cpu, device=torch.device))
    return gpus


def picked(device="auto", **chosen):
    model = tiny("tag", device=device, **{"batch_size": 32, **chosen})
    return devices.pick_device(model.network, model.settings, 1000).type


def test_auto_leaves_a_small_network_on_the_cpu_without_touching_the_gpu(gpus):
    assert picked(hidden=64) == "cpu" and gpus.uses == 0


def test_auto_takes_cuda_for_large_work_and_never_mps(gpus):
    assert picked(hidden=256) == "cuda"
    assert picked(hidden=256, cell="peephole") == picked(hidden=256, recurrent_dropout=0.1) == "cpu"  # no cuDNN
    assert picked(hidden=256, cell="peephole", batch_size=512) == "cuda"
    devices.torch.cuda.is_available = lambda: False
    assert (picked(hidden=256), picked("mps")) == ("cpu", "mps")


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ({"fault": RuntimeError("CUDA error: no kernel image is available\nMore advice")}, "no kernel image"),
        ({"fault": torch.OutOfMemoryError("CUDA out of memory.")}, "out of memory"),
        ({"free": 10**6}, "the GPU has room for"),
    ],
)
def test_a_gpu_that_is_listed_but_unusable_is_passed_over_or_named(gpus, trouble, message):
    vars(gpus).update(trouble)
    assert picked(hidden=256) == "cpu"
    with pytest.raises(InputError, match=message):
        picked("cuda", hidden=256)


class Crossings(TorchDispatchMode):
    """Counts the operations that bring something from the CPU to a device."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        given, made = ([x for x in tree_leaves(part) if isinstance(x, torch.Tensor)] for part in (args, result))
        self.count += any(x.is_cpu and x.dim() for x in given) and any(x.is_meta for x in made)
        return result


@pytest.mark.parametrize("task", ROWS)
@pytest.mark.parametrize(
    "chosen", [{}, {"cell": "gru", "layers": 2, "recurrent_dropout": 0.2, "optimizer": "sgd"}], ids=str
)
def test_an_update_neither_waits_for_the_device_nor_copies_to_it(task, chosen, monkeypatch):
    """A tensor on the meta device has no values, so whatever would wait for one fails."""
    monkeypatch.setattr(loop, "pick_device", lambda *_: torch.device("meta"))
    monkeypatch.setattr(loop, "torch", SimpleNamespace(**vars(torch) | {"Generator": lambda _: torch.Generator()}))
    run = trainer(task, **{**chosen, "batch_size": 1})
    batches = run._batches()
    run._step(next(batches))
    with Crossings() as crossings:
        measures = run._step(next(batches))
    assert measures.is_meta and measures.shape == (2,) and crossings.count == 0


def test_the_steps_of_the_data_go_to_a_device_once():
    sequences = [np.arange(length) for length in (3, 1, 2)]
    examples, copied = Examples.stepwise(sequences, sequences), []
    for chosen in (examples, examples.select(np.array([2, 0]))):
        with Crossings() as crossings:
            assert all(
                batch.inputs.is_meta for batch in chosen.batches([np.array([0]), np.array([1])], torch.device("meta"))
            )
        copied.append(crossings.count)
    assert copied == [4, 2]  # inputs and targets once; the rows' starts and lengths each time


class Recording(TorchDispatchMode):
    """Stands in for a CUDA graph: the same operations on the same memory, with none of the Python around them."""

    def __init__(self):
        super().__init__()
        self.calls, self.replays, self.drawn = [], 0, None

    def register_generator_state(self, generator):
        assert torch.__version__ < "2.14"

    def capture_begin(self, pool, capture_error_mode):
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        generator, before = self.drawn
        generator.set_state(before)  # a real recording draws no numbers

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if generator := (kwargs or {}).get("generator"):
            self.drawn = self.drawn or (generator, generator.get_state())
        self.calls.append((func, args, kwargs or {}, result := func(*args, **(kwargs or {}))))
        return result

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        fresh = {}
        renew = partial(tree_map_only, torch.Tensor, lambda x: fresh.get(id(x), x))
        for func, args, kwargs, result in self.calls:
            args, kwargs = renew((args, kwargs))
            fresh |= zip(map(id, tree_leaves(result)), tree_leaves(func(*args, **kwargs)), strict=True)
        result.copy_(fresh[id(result)])


def test_replayed_updates_give_the_model_that_plain_ones_do(monkeypatch):
    stream = SimpleNamespace(wait_stream=lambda _: None)
    fakes = {"CUDAGraph": Recording, "graph_pool_handle": tuple, "stream": nullcontext}
    for name, fake in (fakes | {"Stream": lambda: stream, "current_stream": lambda: stream}).items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(loop, "pick_device", lambda *_: torch.device("cpu"))
    monkeypatch.setenv("SEQVIZ_KERNELS", "0")
    plain, replayed = (
        trainer("forecast", cell="gru", batch_size=4, device=device) for device in ("cuda", "cuda-graphs")
    )
    curves = [[point.loss for point in run.run()] for run in (plain, replayed)]
    assert sum(each.graph.replays for each in replayed.replay.graphs.values() if each) > replayed.total / 2
    np.testing.assert_allclose(*curves, rtol=1e-4)
    torch.testing.assert_close(replayed.optimiser.weights, plain.optimiser.weights, atol=1e-4, rtol=0)


def test_padding_repeats_the_last_step_and_has_no_target():
    sequences = [np.array([1, 2, 3], np.int32), np.array([4], np.int32), np.array([5, 6], np.int32)]
    examples = Examples.stepwise(sequences, [10 * sequence for sequence in sequences])
    first, second = examples.batches([np.array([2, 1]), np.array([0])], multiple=2)
    assert first.inputs.tolist() == [[5, 6], [4, 4]] and first.targets.tolist() == [[50, 60], [40, IGNORE]]
    assert second.inputs.tolist() == [[1, 2, 3, 3]] and second.targets.tolist() == [[10, 20, 30, IGNORE]]
    assert (first.lengths.tolist(), second.lengths.tolist()) == ([2, 1], [3])
