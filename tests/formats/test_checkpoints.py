"""Models that other people trained."""

import string
import subprocess
import sys

import h5py
import numpy as np
import safetensors.torch
import torch
from torch import nn

import seqviz
from tests.formats.foreign import Net, close, noted, raw


def test_every_one_opens_traces_and_saves(checkpoints, tmp_path):
    files = [path for path in checkpoints.iterdir() if path.suffix not in (".md", ".json", ".txt")]
    assert files
    for path in files:
        model = seqviz.load(path, defaults=True)
        model.save(tmp_path / "saved.safetensors")
        again, [sample] = seqviz.load(tmp_path / "saved.safetensors"), model.card.samples
        np.testing.assert_array_equal(again.trace(sample).signal("hidden"), model.trace(sample).signal("hidden"))


def test_names_from_cuda(checkpoints):
    path, alphabet = checkpoints / "names-lstm-cuda-state-dict.pt", string.ascii_lowercase + " "
    twin = nn.ModuleDict({"lstm": nn.LSTM(27, 128, 2), "lin": nn.Linear(128, 27)})
    twin.load_state_dict(torch.load(path, "cpu", weights_only=True))
    x = torch.eye(27)[[alphabet.index(letter) for letter in "lipi"]]
    close(seqviz.load(path).trace(x).signal("hidden"), twin["lstm"](x)[0])
    close(seqviz.load(path, alphabet).trace("Lipi").signal("hidden"), twin["lstm"](x)[0])


def test_a_whole_module_writes_english(checkpoints):
    model = seqviz.load(checkpoints / "chars-gru-whole-module.pt", string.printable)
    assert model.predict("I will not speak wit")["next"][0] == "h"


def test_cudnn_weights_predict_english_through_their_own_attention(checkpoints):
    """seqviz cannot rebuild this head; built by hand, it shows that the states are the right ones."""
    model = seqviz.load(checkpoints / "textgenrnn_weights.hdf5", layers="rnn_1, rnn_2", backward=False, padding="none")
    assert "attention" in noted(model, "Left out")[0]
    trace = model.trace(
        np.array([model.task.tokenizer.ids.get(letter, 0) for letter in "\0" * 18 + "I want to go somewhere"[:-1]])
    )
    joined = np.hstack([trace.at(0).inputs, trace.signal("hidden", 0), trace.signal("hidden", 1)])
    with h5py.File(checkpoints / "textgenrnn_weights.hdf5") as file:
        attention = torch.tensor(joined @ file["attention/attention/attention_W:0"][:, 0]).softmax(0).numpy()
        logits = attention @ joined @ file["output/output/kernel:0"][()] + file["output/output/bias:0"][()]
    assert torch.tensor(logits).softmax(0)[model.task.tokenizer.ids["e"]] > 0.9


def test_a_cell_behind_convolutions(checkpoints):
    path, cell, x = (
        checkpoints / "silero_vad_16k.safetensors",
        nn.LSTMCell(128, 128),
        torch.linspace(0, 1, 256).view(2, 128),
    )
    stored = safetensors.torch.load_file(path)
    cell.load_state_dict({name: stored[f"lstm_cell.{name}"] for name in cell.state_dict()})
    close(seqviz.load(path).trace(x).signal("cell")[1], cell(x[1], cell(x[0]))[1])


def test_the_command_line_imports_and_exports(tmp_path):
    def command(*words):
        return subprocess.run(
            [sys.executable, "-m", "seqviz", *words], capture_output=True, encoding="utf-8", cwd=tmp_path
        )

    net = Net(readout="max")
    torch.save(net.state_dict(), tmp_path / "theirs.pt")
    said = command("import", "theirs.pt", "--readout", "max", "--name", "mine").stdout
    assert "Corrected: readout = max." in said
    assert "predicts: What does your code make of the model's 3 outputs?" in said
    example = f"3 1 4 1 5 9 2 => {net(net.batch()).softmax(-1).tolist()}"
    assert "Verified" in command("import", "theirs.pt", "--example", example, "--name", "found").stdout
    assert command("export", "found", "out.onnx").returncode == 0
    close(raw(seqviz.load(tmp_path / "out.onnx")), net(net.batch()))
