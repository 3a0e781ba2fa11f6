import io
from contextvars import copy_context
from functools import cache
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

import seqviz
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.data.tokenizer import Tokenizer
from seqviz.nets.kernels import layer, running
from seqviz.nets.network import Network
from seqviz.tasks.classify import Classify
from seqviz.training.cache import Cache
from seqviz.training.history import overfitting_from
from seqviz.training.optimiser import Optimiser
from seqviz.training.presets import PRESETS
from seqviz.training.setup import settings_for


def trainer(name="recall-5", **chosen):
    corpus = source(name).load(paths.data())
    return Cache().trainer(corpus, settings_for(corpus, **{"hidden": 8, "epochs": 1, "device": "cpu", **chosen}))


def same(a, b):
    return all(torch.equal(x, y) for x, y in zip(a.network.parameters(), b.network.parameters(), strict=True))


@pytest.mark.parametrize(
    "chosen",
    [
        {"cell": "rnn", "activation": "relu"},
        {"cell": "gru", "optimizer": "rmsprop", "recurrent_dropout": 0.1},
        {"optimizer": "sgd", "rate": 0.3, "embedding": 0, "epochs": 2},
        {"hidden": "12, 8", "bidirectional": True, "dense": 8, "dropout": 0.1},
        {"tokens": "subword", "gate_bias": "forget-one", "clip": 0},
        {"tokens": "character", "layers": 2, "epochs": 3},
    ],
    ids=str,
)
def test_every_control_still_learns(chosen):
    model = seqviz.train("recall-4", **{"hidden": 16, **chosen})
    assert model.card.scores["recall-4"]["accuracy"] > 0.9


def test_a_seed_gives_one_model_and_leaves_torchs_own_generator_alone():
    before = torch.get_rng_state()
    first, second, other = (seqviz.train("recall-5", epochs=1, dropout=0.2, seed=s, device="cpu") for s in (1, 1, 2))
    assert same(first, second) and not same(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_restored_run_ends_exactly_where_an_unbroken_one_does():
    noisy = {"epochs": 2, "dropout": 0.2, "recurrent_dropout": 0.2, "token_dropout": 0.1}
    whole, broken, resumed = trainer(**noisy), trainer(**noisy), trainer(**noisy)
    list(whole.run())
    next(point for point in broken.run() if point.update == 130)
    torch.save(broken.state(), buffer := io.BytesIO())
    resumed.restore(torch.load(io.BytesIO(buffer.getvalue()), weights_only=True))
    list(resumed.run())
    assert same(resumed.current(), whole.current()) and same(resumed.result(), whole.result())


def test_compiling_is_not_counted_as_training(monkeypatch):
    now, forward = [0.0], layer._forward

    def slow(shape):
        now[0] += 100
        return forward(shape)

    monkeypatch.setattr(running, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(running, "_job", cache(running._Job))
    monkeypatch.setattr(layer, "_forward", slow)
    assert copy_context().run(next, trainer().run()).seconds == pytest.approx(0, abs=1e-6) and now == [100]


def test_looking_at_the_loss_less_often_as_on_a_gpu_changes_nothing():
    often, seldom = trainer(), trainer()
    seldom.stride = 7
    assert len(list(often.run())) == often.total > 3 * len(list(seldom.run()))
    assert same(often.result(), seldom.result())


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("adam", lambda p: torch.optim.AdamW(p, 0.1, weight_decay=0.2)),
        ("rmsprop", lambda p: torch.optim.RMSprop(p, 0.1, alpha=0.9, weight_decay=0.2)),
        ("sgd", lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.2)),
    ],
)
def test_the_optimisers_and_clipping_are_pytorchs(name, build):
    ours, theirs = ([torch.arange(6.0).view(2, 3).requires_grad_(), torch.ones(4).requires_grad_()] for _ in range(2))
    optimiser, reference = Optimiser(ours, seqviz.Settings(optimizer=name, weight_decay=0.2, clip=2)), build(theirs)
    for _ in range(5):
        norm = optimiser.differentiate(sum(p.sin().sum() for p in ours))
        optimiser.step(0.1)
        reference.zero_grad()
        sum(p.sin().sum() for p in theirs).backward()
        torch.testing.assert_close(norm, torch.nn.utils.clip_grad_norm_(theirs, 2))
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_the_best_validation_checkpoint_is_kept():
    run = trainer("recall-50", cell="rnn", gate_bias="default")  # it stays near chance, and its score wanders
    run.validation = run.glance
    scores = [point.validation["accuracy"] for point in run.run() if point.validation]
    assert run.data.task.score(run.result().network, run.glance)["accuracy"] == max(scores) > scores[-1]


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"rate": 500, "cell": "rnn", "activation": "relu", "clip": 0}, "diverged.*learning rate of 0.01 and clipping"),
        ({"rate": 100}, "diverged.*loss has grown"),
        ({"hiden": 3}, "Did you mean 'hidden'"),
        ({"hidden": 0}, "hidden cannot be 0"),
        ({"cell": "lsmt"}, "Did you mean 'lstm'"),
        ({"hidden": (4, 4), "layers": 3}, "2 sizes for 3 layers"),
        ({"hidden": 2048, "layers": 8, "bidirectional": True}, "parameters; the limit is"),
    ],
)
def test_settings_that_cannot_work_get_their_cause(chosen, message):
    with pytest.raises(seqviz.InputError, match=message):
        seqviz.train("recall-5", **chosen)


def test_a_run_too_large_for_memory_is_refused_before_it_starts():
    with pytest.raises(seqviz.InputError, match="GB of memory"):
        seqviz.train("recall-1000", hidden=1500, layers=8, batch_size=4000)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_device_is_named():
    with pytest.raises(seqviz.InputError, match="no CUDA device"):
        seqviz.train("recall-5", device="cuda")


def test_overfitting_is_marked_where_validation_turns():
    history = pd.DataFrame({"update": range(1, 7), "loss": [6, 5, 4, 3, 2, 1], "validation_loss": [6, 5, 4, 4.5, 5, 6]})
    assert overfitting_from(history) == 3
    assert overfitting_from(history.assign(validation_loss=history["loss"])) is None


def test_the_first_preset_has_the_textbooks_parameters_and_a_second_bias():
    task = Classify(tokenizer=Tokenizer(kind="word", vocabulary=tuple(map(str, range(10_000)))), labels=("a", "b"))
    assert Network.outline(task.architecture(seqviz.Settings(**PRESETS["imdb-lstm"].settings))).size == 328_353 + 128


def test_fine_tuning_changes_a_copy():
    model, text = seqviz.load("sentiment-gru"), "this film is sick"
    before = model.predict(text)["positive"][0]
    tuned = seqviz.fine_tune(model, pd.DataFrame({"text": [text, ""], "label": ["Positive", ""]}))
    assert tuned.predict(text)["positive"][0] > 0.5 > before == model.predict(text)["positive"][0]
    assert tuned.predict("a dull and boring film")["negative"][0] > 0.5
    assert tuned.card.scores == {}
