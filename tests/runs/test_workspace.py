import errno
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch

import seqviz
from seqviz.model import bundled
from seqviz.runs.workspace import Limits, Workspace
from tests.builders import classifier


def test_a_persons_model_is_saved_exactly(tmp_path):
    model = classifier(layers=2, bidirectional=True, dense=3, labels=("a", "b", "ç"))
    model.save(tmp_path / "mine.safetensors")
    loaded = seqviz.load(tmp_path / "mine.safetensors")
    torch.testing.assert_close(loaded.network.state_dict(), model.network.state_dict(), atol=0, rtol=0)
    assert (loaded.task.labels, loaded.settings) == (model.task.labels, model.settings)
    assert loaded.predict("not bad").equals(model.predict("not bad"))


def test_saves_under_one_name_all_survive():
    workspace, models = Workspace(), [classifier(seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as threads:
        names = list(threads.map(lambda model: workspace.add(model, "Mine"), models))
    assert [workspace.load(name).settings.seed for name in names] == list(range(8))
    assert workspace.add(models[0], "MINE") == "MINE-9"


@pytest.mark.parametrize(
    ("name", "saved"),
    [("../x", "x"), ("/etc/passwd", "etc-passwd"), ("..", "model"), ("sentiment-lstm", "sentiment-lstm-2")],
)
def test_no_name_leaves_the_workspace_or_touches_a_bundled_model(name, saved):
    workspace, before = Workspace(), bundled()["sentiment-lstm"].read_bytes()
    assert workspace.add(classifier(), name) == saved
    assert list(workspace.models_folder.iterdir()) == [workspace.files()[saved]]
    with pytest.raises(seqviz.InputError, match="cannot be deleted"):
        workspace.remove("sentiment-lstm")
    assert bundled()["sentiment-lstm"].read_bytes() == before


def rewritten(content, weights=lambda w: w, **fields):
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]["seqviz"]
    return safetensors.torch.save(
        weights(safetensors.torch.load(content)), {"seqviz": json.dumps(json.loads(header) | fields)}
    )


HUGE = {"features": 1, "layers": [{"cell": "lstm", "units": 1_000_000}]}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-20], "damaged"),
        (lambda content: b"", "damaged"),
        (lambda content: rewritten(content, version=99), "newer than this seqviz"),
        (lambda content: rewritten(content, task="juggle"), "no task 'juggle'"),
        (lambda content: rewritten(content, architecture=HUGE), "the limit is"),
        (lambda content: rewritten(content, lambda w: {k: v * torch.nan for k, v in w.items()}), "NaN"),
        (lambda content: rewritten(content, lambda w: dict(list(w.items())[1:])), "damaged"),
    ],
)
def test_a_damaged_model_names_its_cause_and_the_others_still_open(damage, message):
    workspace = Workspace()
    workspace.add(classifier(), "sound")
    (workspace.models_folder / "bad.safetensors").write_bytes(damage(classifier().to_bytes()))
    with pytest.raises(seqviz.InputError, match=message):
        workspace.load("bad")
    assert workspace.find("sound").id in workspace.survey()[0] and workspace.load("sound").name == "sound"


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_loses_nothing(tmp_path, monkeypatch, code):
    classifier(seed=1).save(file := tmp_path / "mine.safetensors")

    def refuse(_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(seqviz.InputError, match=os.strerror(code)):
        classifier(seed=2).save(file)
    assert seqviz.load(file).settings.seed == 1 and list(tmp_path.iterdir()) == [file]


def test_a_process_killed_while_saving_leaves_the_old_file(tmp_path):
    classifier(seed=1).save(file := Workspace().models_folder / "mine.safetensors")
    script = "import os, sys, seqviz.paths as p; os.fsync = os._exit; p.write_whole(p.Path(sys.argv[1]), b'x')"
    assert subprocess.run([sys.executable, "-c", script, file], check=False).returncode != 0
    assert seqviz.load("mine").settings.seed == 1 and Workspace().survey()[1] == []


def test_a_visitor_cannot_fill_the_disk():
    workspace = Workspace(limits=Limits(disk_megabytes=1, spare_megabytes=0))
    workspace.add(seqviz.load("sentiment-gru"))
    with pytest.raises(seqviz.InputError, match="used your 1 MB"):
        workspace.add(classifier())
