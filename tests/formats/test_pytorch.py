import argparse
import io
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given
from torch import nn
from torch.nn.utils import prune

import seqviz
from seqviz import InputError
from tests.formats.foreign import IDS, ROWS, Net, close, nets, noted, raw

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")
LEGACY = {"_use_new_zipfile_serialization": False}


def renamed(net, prefix="", **changes):
    state = net.state_dict()
    for old, new in changes.items():
        state = {name.replace(old, new): value for name, value in state.items()}
    return {prefix + name: value for name, value in state.items()}


def lightning(net):
    optimiser = torch.optim.SGD(net.parameters(), momentum=0.9)
    net(net.batch()).sum().backward()
    optimiser.param_groups[0]["lr"] = 0
    optimiser.step()
    state = renamed(net, "model.") | {"criterion.weight": torch.ones(3)}
    extra = {"hyper_parameters": argparse.Namespace(rate=0.1), "history": np.ones(4), "best": np.float64(0.5)}
    return {"epoch": 3, "state_dict": state, "opt": optimiser.state_dict(), "loss": torch.tensor(np.nan), **extra}


@given(nets)
def test_state_dicts_give_the_modules_outputs(load, net):
    close(raw(load(net.state_dict(), readout=net.readout)), net(net.batch()))


@pytest.mark.parametrize("saving", [{}, LEGACY, {"pickle_protocol": 5}], ids=["zip", "legacy", "protocol 5"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda net: net,
        lambda net: {"model": nn.DataParallel(net), "epoch": 1, "history": torch.ones(9)},
        lambda net: renamed(net, "module._orig_mod.", **{"rnn.": "rnn._orig_mod.module."}),
        lambda net: renamed(net, weight_hh_l0="weight_hh_l0_raw", raw_reverse="reverse_raw"),
        lambda net: {name: part.state_dict() for name, part in net.named_children()},
        lambda net: net.double().state_dict(),
        lambda net: {name: value.numpy() for name, value in net.state_dict().items()},
        lightning,
    ],
)
def test_every_way_of_saving(load, wrap, saving):
    net = Net(layers=2, both=True, dense=True, proj_size=3)
    expected = net(net.batch())
    content = wrap(net)
    close(load(content, saving=saving).predict([IDS]), expected.softmax(-1))


@pytest.mark.parametrize("device", [b"cuda:0", b"mps"])
def test_a_file_from_another_device(load, device):
    net, file, moved = Net(), io.BytesIO(), io.BytesIO()
    torch.save(net.state_dict(), file)
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(moved, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"X\3\0\0\0cpu", b"X%c\0\0\0%b" % (len(device), device)))
    assert device in moved.getvalue()
    close(raw(load(moved.getvalue())), net(net.batch()))


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])
def test_half_precision(load, dtype):
    net = Net("GRU").to(dtype)
    close(raw(load(net.state_dict())), net.float()(net.batch()))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning")
def test_torchscript(load):
    net, file = Net(), io.BytesIO()
    torch.jit.save(torch.jit.trace(net, net.batch()), file)
    close(raw(load(file.getvalue())), net(net.batch()))


def test_dropped_pruned_and_normalised_weights(load):
    net = Net()
    prune.l1_unstructured(net.fc[0], "weight", 0.5)
    nn.utils.parametrizations.weight_norm(net.rnn, "weight_ih_l0").parametrizations.weight_ih_l0.original0.data *= 2
    state = net.state_dict()
    state |= {"rnn.weight_hh_l0_raw": state["rnn.weight_hh_l0"], "rnn.weight_hh_l0": torch.zeros(20, 5)}
    close(raw(load(state)), net(net.batch()))


@pytest.mark.parametrize("left_out", ["embedding.weight", "fc.0.weight", None])
def test_a_tied_weight_that_is_stored_once(load, tmp_path, left_out):
    net = Net(readout="steps", outputs=ROWS, proj_size=4)
    net.fc[0].weight = net.embedding.weight
    if left_out:
        model = load(safetensors.torch.save({k: v for k, v in net.state_dict().items() if k != left_out}))
    else:
        safetensors.torch.save_model(net, tmp_path / "tied.safetensors")
        model = seqviz.load(tmp_path / "tied.safetensors")
    assert (model.task.name, model.network.architecture.tied) == ("generate", True)
    close(raw(model), net(net.batch()))


@pytest.mark.parametrize("extra", [nn.LayerNorm(7), nn.Linear(5, 1), nn.MultiheadAttention(5, 1)])
def test_an_unplaced_layer_leaves_gates_and_no_prediction(load, extra):
    net = Net()
    net.extra = extra
    model = load(net.state_dict())
    close(model.trace(IDS).signal("hidden"), net.rnn(net.embedding(net.batch()))[0][0])
    assert model.trace(model.card.samples[0]).readout is None
    assert "extra" in noted(model, "Left out")[0]
    with pytest.raises(InputError, match="no prediction"):
        model.predict([IDS])


def test_a_layer_in_front_makes_the_model_take_numbers(load):
    parts = nn.ModuleDict({"emb": nn.Embedding(ROWS, 4), "conv": nn.Conv1d(4, 4, 3), "rnn": nn.GRUCell(4, 5)})
    for content in (parts.state_dict(), safetensors.torch.save(parts.state_dict())):
        assert load(content).network.architecture.features == 4
        assert load(content, inputs="tokens").network.architecture.tables


def test_separate_layers_are_stacked_but_a_decoder_is_not(load):
    parts = nn.ModuleDict({"low": nn.GRU(3, 4), "high": nn.LSTM(4, 4), "decoder": nn.GRU(4, 4)})
    x = torch.randn(6, 3)
    for content in (parts.state_dict(), safetensors.torch.save(parts.state_dict())):
        close(load(content).trace(x).signal("hidden"), parts["high"](parts["low"](x)[0])[0])
    assert [layer.cell for layer in load(content, layers=["decoder"]).network.architecture.layers] == ["gru"]
    with pytest.raises(InputError, match="cannot follow"):
        load(content, layers="high, low")


def test_a_learned_first_state_rules_out_a_prediction(load):
    parts = nn.ModuleDict({"lstm": nn.LSTM(2, 4), "fc": nn.Linear(4, 1)})
    parts.h0 = nn.Parameter(torch.ones(1, 1, 4))
    model = load(parts.state_dict())
    assert (model.task.name, noted(model, "Default")) == ("bare", ["Default: zero state = yes."])


def test_a_regression_is_not_passed_off_as_a_probability(load):
    parts, x = nn.ModuleDict({"lstm": nn.LSTM(2, 4), "fc": nn.Linear(4, 1)}), torch.randn(6, 2)
    model, expected = load(parts.state_dict()), parts["fc"](parts["lstm"](x)[0])
    close(model.predict([x]), expected[-1:])
    close(model.trace(x).readout.curves["output 0"], expected[:, 0])


def test_an_averaged_copy_can_be_chosen(load):
    net, averaged = Net(), Net()
    averaged.fc[0].bias.data += 1
    content = {"model_ema": averaged.state_dict(), "model": net.state_dict()}
    close(raw(load(content)), net(net.batch()))
    close(raw(load(content, weights="model_ema")), averaged(net.batch()))


def test_vocabulary_and_labels_from_inside_survive_saving_and_training(load, tmp_path):
    net, words = Net(outputs=2), ["<pad>", "<unk>", *["good", "bad", "film", "a", "b", "c", "d", "e", "f", "g"]]
    stoi = {word: index for index, word in enumerate(words)}
    load({"model_state_dict": net.state_dict(), "word2idx": stoi, "classes": ["ham", "spam"]}).save(
        tmp_path / "x.safetensors"
    )
    model = seqviz.load(tmp_path / "x.safetensors")
    close(model.predict("Good film!")[["ham", "spam"]], net(torch.tensor([[2, 4, 1]])).softmax(-1))
    assert noted(model, "Default: readout = final")


def test_an_imported_classifier_can_be_fine_tuned(load):
    model = load(Net(outputs=2), vocabulary=["<unk>", "good", "bad", *"abcdefghi"], labels="no, yes")
    texts = [f"{a} {b} {word}" for a in "abcde" for b in "efghi" for word in ("good", "bad")]
    rows = pd.DataFrame({"text": texts, "label": ["yes", "no"] * 25})
    tuned = seqviz.fine_tune(model, rows, epochs=30, rate=0.05)
    assert tuned.predict(["a good", "a bad"]).idxmax(axis=1).tolist() == ["yes", "no"]


class Command:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_in_a_pickle_runs_and_nothing_is_left_allowed(load, tmp_path):
    net, allowed = Net(), torch.serialization.get_safe_globals()
    close(raw(load({"model": net, "extra": Command(tmp_path / "ran")})), net(net.batch()))
    with pytest.raises(InputError, match="no RNN"):
        load(pickle.dumps(Command(tmp_path / "ran")))
    assert not (tmp_path / "ran").exists()
    assert torch.serialization.get_safe_globals() == allowed


def test_two_people_import_at_once(tmp_path):
    modules = [Net(cell) for cell in ("GRU", "LSTM")] * 8
    for number, net in enumerate(modules):
        torch.save(net, tmp_path / f"{number}.pt")
    with ThreadPoolExecutor(4) as pool:
        models = list(
            pool.map(lambda number: seqviz.load(tmp_path / f"{number}.pt", defaults=True), range(len(modules)))
        )
    for model, net in zip(models, modules, strict=True):
        close(raw(model), net(net.batch()))
