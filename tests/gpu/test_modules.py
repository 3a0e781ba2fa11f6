"""A module that lives on a GPU gets the answers that its copy on the CPU does."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_map_only

import seqviz
from seqviz import analysis
from tests.analysis import modules as m
from tests.analysis.test_module_health import LATER, PLANTED, Noisy
from tests.analysis.test_modules import spelled
from tests.gpu.device import DEVICE, needs_cuda, needs_gpu
from tests.tracing.cells import Net, batch
from tests.tracing.loops import STYLES, cell_module
from tests.tracing.test_monitor import Tagger

pytestmark = needs_gpu


class Sampling(Tagger):
    """Draws random numbers in evaluation mode too."""

    def forward(self, x):
        return super().forward(x + 0.1 * torch.randn_like(x))


class Fetching(m.Classifier):
    """Moves its input to its own device."""

    def forward(self, x):
        return super().forward(x.to(self.head.weight.device))


def moved(module, inputs):
    """Lengths stay on the CPU, where packing needs them."""
    inputs = tree_map_only(torch.Tensor, lambda x: x.to(DEVICE) if x.dim() > 1 else x, inputs)
    return copy.deepcopy(module).to(DEVICE), inputs


def assert_same(gpu, cpu):
    if isinstance(cpu, seqviz.Trace):
        gpu, cpu = gpu.to_frame(), cpu.to_frame()
    pd.testing.assert_frame_equal(gpu, cpu, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("shape", [(1, 500), (16, 40)])
def test_a_trace_of_standard_layers(kind, shape):
    torch.manual_seed(0)
    pair = kind(32, 128, 2, batch_first=True, bidirectional=True), torch.randn(*shape, 32)
    gpu, cpu = seqviz.trace(*moved(*pair)), seqviz.trace(*pair)
    assert_same(gpu, cpu)
    assert gpu.output[0].device.type == DEVICE.type
    torch.testing.assert_close(gpu.output, cpu.output, check_device=False, atol=2e-5, rtol=0)


@pytest.mark.parametrize("loop", STYLES)
def test_a_trace_of_a_hand_written_loop_with_and_without_an_edit(loop):
    torch.manual_seed(0)
    pair = Net(loop), batch()
    cpu = seqviz.trace(*pair, example=1)
    assert_same(seqviz.trace(*moved(*pair), example=1), cpu)
    edit = seqviz.Clamp(cpu.at().cell.output, 0.5, units=[1], steps=[2])
    assert_same(*(seqviz.trace(*each, edits=[edit]) for each in (moved(*pair), pair)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("build", [m.Classifier, m.Gated, lambda: m.Cells(False)])
def test_half_precision_and_autocast(build, dtype):
    pair = build(), m.numbers()
    module, x = moved(*pair)
    for ask, column in [(lambda *each: seqviz.trace(*each).to_frame(), "value"), (analysis.gradients, "gradient")]:
        with torch.autocast(DEVICE.type, dtype):
            mixed = ask(module, x)
        for table in (mixed, ask(copy.deepcopy(module).to(dtype), x.to(dtype))):
            np.testing.assert_allclose(table[column], ask(*pair)[column], atol=0.03)


MODULES = {
    "numbers": lambda: (m.Classifier(), m.numbers()),
    "an array": lambda: (m.Classifier(layer=nn.GRU), m.numbers().numpy()),
    "ids": lambda: (m.BothWays(False, num_layers=2, dropout=0.3), m.ids()),
    "packed": lambda: (m.PaddedBackward(False), m.padded(m.ids())),
    "masked": lambda: (m.PaddedMean(False), (m.numbers(), m.padded(m.numbers())[0].any(-1))),
    "cells": lambda: (m.Cells(False), m.numbers()),
    "hand-written": lambda: (m.Gated(), m.numbers()),
    "rows that mix": lambda: (m.BatchSoftmax(True), m.numbers()),
}
QUESTIONS = {
    "trace": lambda *pair: seqviz.trace(*pair, example=2),
    "edit": lambda *pair: seqviz.trace(*pair, edits=[seqviz.Clamp(_output(*pair), 0.0, steps=[3])]),
    "outputs": analysis.outputs,
    "attribution": lambda *pair: analysis.attribution(*pair, example=2),
    "gradients": lambda *pair: analysis.gradients(*pair, example=2),
    "influence": analysis.influence,
    "saturation": analysis.saturation,
    "contexts": lambda *pair: analysis.contexts(pair[0], 1, pair[1]),
    "state_space": lambda *pair: analysis.state_space(*pair).cloud[["x", "y"]].abs(),
    "errors": lambda module, inputs: analysis.errors(module, _with_targets(module, inputs)).confusion,
    "health": lambda *pair: analysis.health(*pair)[["check", "flagged"]],
    "the app's trace": lambda *pair: analysis.LiveModule(*pair).trace(pair[1], example=1),
}


def _output(*pair):
    return seqviz.trace(*pair).at().cell.output


def _with_targets(module, inputs):
    output = seqviz.trace(module, inputs).output
    logits = output["logits"] if isinstance(output, dict) else output
    return *(inputs if isinstance(inputs, tuple) else [inputs]), torch.ones_like(logits[..., 0]).long()


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("name", MODULES)
def test_each_question(name, question):
    pair = MODULES[name]()
    assert_same(QUESTIONS[question](*moved(*pair)), QUESTIONS[question](*pair))


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("make", [m.numbers, m.ids])
def test_a_module_that_is_given_its_input_on_the_cpu(make, question):
    assert_same(QUESTIONS[question](Fetching().to(DEVICE), make()), QUESTIONS[question](Fetching(), make()))


def test_a_module_that_reads_text():
    texts, module = [f"{'a' * (n % 5)}({'b' * (n % 7)})c" for n in range(30)], m.Classifier()
    gpu, cpu = (analysis.LiveModule(each, texts, spelled) for each in (copy.deepcopy(module).to(DEVICE), module))
    assert_same(gpu.trace("cab"), cpu.trace("cab"))
    assert_same(analysis.attribution(gpu, "cab"), analysis.attribution(cpu, "cab"))
    assert_same(*(analysis.find_units(live, "bracket depth") for live in (gpu, cpu)))
    assert_same(*(analysis.silencing(live, "bracket depth", 0) for live in (gpu, cpu)))


@pytest.mark.parametrize("name", PLANTED)
def test_health_finds_a_planted_bug_and_clears_its_repaired_twin(name):
    check, make, _ = PLANTED[name]
    faulty, repaired = (analysis.health(*moved(*make(bug)), causal=check == LATER) for bug in (True, False))
    assert repaired.query("flagged")["evidence"].tolist() == []
    assert faulty.query("flagged")["check"].tolist() == [check]


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_rounding_in_a_wide_layer_is_not_taken_for_a_bug(kind):
    torch.manual_seed(0)
    module, x = moved(kind(64, 512, 2, batch_first=True), m.numbers(64, 30, 64))
    assert analysis.health(module, x).query("flagged")["evidence"].tolist() == []
    assert analysis.LiveModule(module, x).runner.separable


def test_noise_drawn_on_the_gpu_is_not_taken_for_a_bug():
    assert analysis.health(*moved(Noisy(), m.padded(m.ids()))).query("flagged")["evidence"].tolist() == []


def train(module, mixed=False):
    torch.manual_seed(1)
    optimiser = torch.optim.Adam(module.parameters(), 0.01)
    for _ in range(7):
        optimiser.zero_grad()
        with torch.autocast(DEVICE.type, enabled=mixed):
            loss = module(batch().to(next(module.parameters()).device)).square().mean()
        loss.backward()
        optimiser.step()


@needs_cuda
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("build", [Tagger, Sampling, lambda: Net(cell_module)])
def test_monitored_training_is_bit_identical(build, mixed):
    twin = build()
    module, twin = copy.deepcopy(twin).to(DEVICE), twin.to(DEVICE)
    with seqviz.monitor(module, every=3) as watched:
        train(module, mixed)
    train(twin, mixed)
    torch.testing.assert_close(module.state_dict(), twin.state_dict(), rtol=0, atol=0)
    assert watched.to_frame()["update"].unique().tolist() == [1, 3, 6]


@pytest.mark.parametrize("build", [lambda: m.Classifier(width=4), lambda: Net(cell_module)])
def test_the_monitor_measures_what_it_does_on_the_cpu(build):
    tables, module = [], build()
    for each in (copy.deepcopy(module).to(DEVICE), module):
        with seqviz.monitor(each, every=3) as watched:
            train(each)
        tables.append(watched.to_frame())
    pd.testing.assert_frame_equal(*tables, rtol=0.05, atol=0.02)
