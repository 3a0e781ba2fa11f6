import subprocess
import sys

import pandas as pd
import pytest
import torch
from safetensors.torch import save

import seqviz
from seqviz import cli
from seqviz.settings import Settings


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the command, and returns its exit code (or message) and what it printed."""

    def run(*words):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["seqviz", *words])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        printed = capsys.readouterr()
        return ended.value.code, printed.out + printed.err

    return run


def test_train_offers_every_setting(run):
    _, printed = run("train", "--help")
    assert [name for name in Settings.model_fields if f"--{name.replace('_', '-')}" not in printed] == []


def test_a_file_is_trained_on_evaluated_and_traced(run, tmp_path):
    rows = [(f"{word} {n}", word, "x") for n in range(30) for word in ("up", "down")]
    pd.DataFrame([*rows, ("", "up", "x")], columns=["a", "b", "c"]).to_csv(tmp_path / "mine.csv", index=False)
    columns = "--column", "text=a", "--column", "label=b"
    code, printed = run(
        "train", "mine.csv", *columns, "--cell", "gru", "--hidden", "6,4", "--bidirectional", "-o", "m.safetensors"
    )
    assert code == 0 and "Saved as mine-gru" in printed and "Skipped 1 of the rows: no text" in printed
    assert [layer.width for layer in seqviz.load("mine-gru").network.architecture.layers] == [12, 8]
    assert "accuracy: 1.0000" in run("evaluate", "m.safetensors", "mine.csv", *columns)[1]
    assert seqviz.trace("mine-gru", "up").readout.verdicts[0] in run("trace", "mine-gru", "up")[1]


def test_compare_prints_a_row_for_each_run_and_a_verdict(run, tmp_path):
    code, printed = run("compare", "recall-5", "--cells", "gru,lstm", "--seeds", "2", "--hidden", "8", "-o", "race.csv")
    assert code == 0 and "No winner" in printed
    assert pd.read_csv(tmp_path / "race.csv")["cell"].tolist() == ["gru", "gru", "lstm", "lstm"]


@pytest.mark.parametrize(
    ("name", "start"), [("t.png", b"\x89PNG"), ("t.svg", b"<svg"), ("t.html", b"<!doctype"), ("t.npz", b"PK")]
)
def test_a_trace_is_saved_by_its_ending(run, tmp_path, name, start):
    assert run("trace", "sentiment-gru", "not <b>bad</b>", "-o", name)[0] == 0
    assert (tmp_path / name).read_bytes().startswith(start) and b"<b>" not in (tmp_path / name).read_bytes()[:2000]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trace", "sentiment-lsmt", "good"], "Did you mean 'sentiment-lstm'"),
        (["trace", "sentiment-lstm", ""], "nothing to read"),
        (["trace", "sentiment-lstm", "good", "-o", "t.doc"], "cannot be written as t.doc"),
        (["train", "missing.csv"], "no file at missing.csv"),
        (["train", "parity", "--dropout", "2"], "dropout cannot be 2"),
        (["train"], "Say what to train on"),
        (["evaluate", "sentiment-lstm", "parity"], "no label"),
        (["compare", "parity", "--seeds", "0"], "0 runs"),
        (["class", "--offer", "nothing"], "no model 'nothing'"),
    ],
)
def test_bad_input_is_a_message_and_a_failing_exit(run, words, message):
    assert message in run(*words)[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train a.csv -o a.csv", "is an input"),
        ("compare a.csv -o ./a.csv", "is an input"),
        ("compare recall-5 -o a.csv", "no comparison from seqviz"),
        ("trace sentiment-lstm good -o a.csv", "no trace from seqviz"),
        ("train a.csv -o theirs.safetensors", "no model from seqviz"),
        ("export sentiment-lstm theirs.zip", "no export from seqviz"),
        ("train a.csv -o m.onnx", "cannot be written as m.onnx"),
    ],
)
def test_nothing_is_written_over_an_input_or_a_file_of_another_kind(run, tmp_path, words, message):
    files = {"a.csv": b"text,label\ngood,pos\n", "theirs.safetensors": save({"w": torch.ones(2)}), "theirs.zip": b"PK"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert message in run(*words.split())[0]
    assert {path.name: path.read_bytes() for path in tmp_path.glob("*.*")} == files


@pytest.mark.parametrize("name", ["m.safetensors", "m.onnx", "m.zip"])
def test_a_result_may_replace_an_earlier_one(tmp_path, name):
    written = []
    for model in map(seqviz.load, ["sentiment-rnn", "sentiment-gru"]):
        (model.save if name == "m.safetensors" else model.export)(tmp_path / name)
        written.append((tmp_path / name).read_bytes())
    assert written[0] != written[1]


def test_evaluate_prints_baselines_classes_and_a_warning(run, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nwonderful,negative\nsuperb,negative\nlovely,positive\n", "utf-8")
    printed = run("evaluate", "sentiment-lstm", "a.csv")[1]
    assert (
        "Read 3 rows of a.csv" in printed
        and "accuracy: 0.3333  (always answering the commonest class: 0.6667)" in printed
    )
    assert "recall" in printed and "does not beat" in printed


def test_the_library_loads_neither_streamlit_nor_altair():
    script = (
        "import sys, seqviz; seqviz.trace('sentiment-lstm', 'good'); seqviz.train; seqviz.compare; print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "torch" in loaded and not {"streamlit", "altair"} & set(loaded)
