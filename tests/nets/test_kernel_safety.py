"""Whatever goes wrong with a kernel, PyTorch gives the right answer or a clear error."""

import ctypes
import os
import subprocess
import sys
import threading
from dataclasses import replace
from functools import cache, partial

import pytest
import torch
from torch.nn import functional

from seqviz.nets import kernels
from seqviz.nets.anatomy import Weights
from seqviz.nets.cells import CELLS, OUTPUT_PEEPHOLE, SINGLE_GATE
from seqviz.nets.kernels import arithmetic, layer, machine, running, threads
from seqviz.nets.scan import observe, train_scan
from seqviz.nets.unroll import unroll
from tests.nets.test_kernels import case, check, check_gradients, check_record, head, some_forced

pytestmark = pytest.mark.platform


@pytest.fixture
def afresh(monkeypatch):
    """No kernel has been compiled and nothing has been said; and what a test compiles is forgotten."""
    monkeypatch.setattr(running, "_complained", threading.Lock())
    monkeypatch.setattr(running, "_job", cache(running._Job))
    monkeypatch.setattr(layer, "_forward", layer._forward.__wrapped__)


def check_every_use(w, x, state, lengths):
    """For sequences that all have the full length, of 100 steps or more."""
    fast, plain = train_scan(w, x, state, lengths + 1), unroll(w, x, state)["hidden"]
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=1e-5)
    check_gradients(fast, plain, [x, *w.tensors.values()])
    with torch.no_grad():
        torch.testing.assert_close(observe(w, x, state)["hidden"], plain, atol=1e-5, rtol=1e-5)


def refuse(_):
    raise RuntimeError("no such target")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [((machine.Code, "compile", refuse), "no such target"), ((arithmetic, "_EXP", (0.5, 1, 1)), "differs")],
    ids=["cannot compile", "compiles wrongly"],
)
def test_a_bad_kernel_is_dropped_and_that_is_said_once(fault, cause, afresh, monkeypatch, caplog):
    monkeypatch.setattr(*fault)
    w, x, state, lengths = case("gru", "tanh", 3, 16, [100])
    check_every_use(w, x, state, lengths)
    assert kernels.scan(w, x, state, lengths) is None and kernels.record(w, x, state) is None
    *leaves, targets = head(600, 16, 5)
    plain = functional.cross_entropy(functional.linear(*leaves), targets)
    check_gradients(kernels.cross_entropy(*leaves, targets), plain, leaves)
    assert len(caplog.messages) == 1 and cause in caplog.messages[0]


def test_the_kernels_can_be_turned_off(afresh, monkeypatch, caplog):
    monkeypatch.setenv("SEQVIZ_KERNELS", "0")
    check_every_use(*case("lstm", "tanh", 3, 16, [100]))
    assert running._job.cache_info().currsize == 0 and not caplog.messages


def test_training_and_long_traces_need_no_llvmlite():
    script = """
import sys
sys.modules["llvmlite"] = None
import seqviz
model = seqviz.train("recall-5", hidden=8, epochs=1)
print(seqviz.trace(model, [1] * 150).signal("cell").shape)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert done.stdout.strip() == "(150, 8)" and done.stderr.count("PyTorch does its work") == 1, done.stderr


@pytest.mark.parametrize("name", ["bias_ih", "bias_hh", "p_f"])
@pytest.mark.parametrize("spoil", [lambda values: values[:-16], torch.Tensor.double], ids=["short", "float64"])
def test_a_tensor_of_the_wrong_size_or_type_never_reaches_a_kernel(name, spoil):
    w, x, state, lengths = case("peephole", "tanh", 16, 32, [100])
    w = replace(w, tensors={**w.tensors, name: spoil(w[name])})
    for use in (lambda: kernels.scan(w, x, state, lengths), lambda: kernels.record(w, x, state)):
        try:
            assert use() is None
        except (ValueError, RuntimeError):
            assert w[name].dtype == torch.float32


@pytest.mark.parametrize("part", ["x", "state", "mask"])
def test_inputs_of_the_wrong_type_are_named(part):
    w, x, state, lengths = case("gru", "tanh", 16, 16, [5], seed=1)
    w = replace(w, mask=w.mask.double()) if part == "mask" else w
    x, state = x.double() if part == "x" else x, {"hidden": state["hidden"].double()} if part == "state" else state
    with pytest.raises(ValueError, match=f"kernel's {part}.*float32.*float64"):
        kernels.scan(w, x, state, lengths)


def test_a_second_derivative_is_an_error_and_right_without_kernels(monkeypatch):
    w, x, state, lengths = case("mingru", "tanh", 3, 4, [5])
    *leaves, targets = head(600, 16, 5)

    def penalty(output, of):
        return torch.autograd.grad(output.sum(), of, create_graph=True)[0].square().sum()

    for output, of in ((train_scan(w, x, state, lengths), x), (kernels.cross_entropy(*leaves, targets), leaves[0])):
        with pytest.raises(RuntimeError, match="no second derivative"):
            penalty(output, of)
    monkeypatch.setenv("SEQVIZ_KERNELS", "0")
    outputs = train_scan(w, x, state, lengths + 1), unroll(w, x, state)["hidden"]
    check_gradients(*(penalty(output, x) for output in outputs), list(w.tensors.values()))


def own_cell(candidate):
    def step(w, wx, before, tap):
        u, n = (wx + w.U(before["hidden"])).chunk(2, -1)
        u, n = tap("write", w.gate(u)), tap("candidate", candidate(n, before["hidden"]))
        return {"hidden": tap("hidden", (1 - u) * before["hidden"] + u * n)}

    w, *rest = case("single-gate", "tanh", 3, 6, [100])
    return Weights(replace(SINGLE_GATE, step=step), w.tensors), *rest


@pytest.mark.parametrize(
    "candidate",
    [
        lambda n, h: functional.layer_norm(n, (6,)).tanh(),
        lambda n, h: torch.cat(n.chunk(2, -1)[::-1], -1).tanh(),
        lambda n, h: n.tanh() * torch.linspace(0, 1, 6),
        lambda n, h: torch.linspace(0, 1, 6) * n.tanh(),
        lambda n, h: (n - h.sum(-1)[..., None]).tanh(),
        lambda n, h: n.tanh() if n.shape[-1] > 2 else n,
        lambda n, h: torch.where(n > 0, n, h).tanh(),
        lambda n, h: functional.softplus(n, beta=2).tanh(),
        lambda n, h: n.tanh() ** 3,
    ],
)
def test_a_step_that_the_symbols_cannot_follow_is_left_to_pytorch(candidate, caplog):
    w, x, state, lengths = own_cell(candidate)
    assert kernels.scan(w, x, state, lengths) is None
    check_every_use(w, x, state, lengths)
    assert not caplog.messages


@pytest.mark.parametrize(
    "candidate",
    [
        lambda n, h: torch.maximum(-n, h).clamp(-0.5, 0.7) / (2 + functional.silu(n).sigmoid()),
        lambda n, h: 1 / (1 + torch.exp(functional.softplus(n) - 2 * functional.relu(h))),
    ],
)
def test_a_step_of_known_operations_gets_kernels(candidate):
    w, x, state, lengths = own_cell(candidate)
    check(w, x, state, lengths)
    check_record(w, x, state)


def test_a_second_product_with_u_is_left_to_pytorch():
    w, *rest = case("gru-reset-before", "tanh", 2, 4, [3])
    assert w.cell is CELLS["gru-reset-before"] and kernels.scan(w, *rest) is None


def with_a_matrix(read):
    def step(w, wx, before, tap):
        u, n = (wx + w.U(before["hidden"])).chunk(2, -1)
        u = tap("write", w.gate(u))
        n = tap("candidate", w.squash(n + read(partial(w.times, "V"), u, before["hidden"])))
        return {"hidden": tap("hidden", (1 - u) * before["hidden"] + u * n)}

    w, *rest = case("single-gate", "tanh", 3, 6, [100])
    square = (torch.randn(6, 6, generator=torch.Generator().manual_seed(0)) / 3).requires_grad_()
    cell = replace(SINGLE_GATE, step=step, parameters=OUTPUT_PEEPHOLE.parameters)
    return Weights(cell, {**w.tensors, "V": square}), *rest


@pytest.mark.parametrize("read", [lambda v, u, h: v(u * h), lambda v, u, h: v(h) * u, lambda v, u, h: v(u) * u * h])
def test_one_product_in_the_middle_of_a_step_gets_kernels(read):
    w, x, state, lengths = with_a_matrix(read)
    check(w, x, state, lengths)
    check_record(w, x, state, some_forced(w, x.shape[1], "write", 0))


def test_two_products_in_the_middle_of_a_step_are_left_to_pytorch():
    w, *rest = with_a_matrix(lambda v, u, h: v(v(h)))
    assert kernels.scan(w, *rest) is None
    check_every_use(w, *rest)


def test_kernels_run_on_all_of_pytorchs_threads():
    seen = set()
    note = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: seen.add(threading.get_native_id()))
    torch.set_num_threads(3)
    try:
        threads.run_on_all(note, None)
    finally:
        torch.set_num_threads(1)
    assert len(seen) == 3
