"""Models, runs and data sets are known by id. A name is only a label."""

import shutil
import sys

import pandas as pd
import pytest

import seqviz
from seqviz import cli
from seqviz.api.offering import copy_offered
from seqviz.data.corpus import Corpus
from seqviz.runs import datasets
from seqviz.runs.run import Run
from seqviz.runs.runner import Runner
from seqviz.runs.worker import carry_out
from seqviz.runs.workspace import Workspace
from seqviz.training.cache import Cache
from seqviz.training.setup import settings_for
from tests.builders import classifier
from tests.runs.test_stored import FIXTURES

pytestmark = pytest.mark.platform
ROWS = pd.DataFrame({"text": ["up", "down"] * 8, "label": ["u", "d"] * 8})
CORPUS = Corpus("mine", "classify", ROWS, ROWS, ROWS, samples=("up",))


def trained(*, stopped=False):
    run = Run.create(Workspace(), CORPUS, settings_for(CORPUS, epochs=5, hidden=4))
    for _ in Runner(run, Cache()).steps():
        if stopped:
            run.stop()
    return run


def own_names():
    return [entry.name for entry in Workspace().survey()[0].values() if entry.own]


def command(monkeypatch, capsys, *words):
    monkeypatch.setattr(sys, "argv", ["seqviz", *words])
    with pytest.raises(SystemExit) as ended:
        cli.main()
    return ended.value.code or capsys.readouterr().out


def test_a_run_does_not_take_a_later_model_of_the_same_name_for_its_own():
    first = trained()
    Workspace().remove(first.model.id)
    assert Workspace().add(classifier(), "mine-lstm") == "mine-lstm"
    assert first.model is None


def test_a_resumed_run_finishes_its_one_model_under_the_name_that_it_was_given():
    run = trained(stopped=True)
    half = run.model
    assert "stopped at update" in half.card.notes[-1]
    run.rename("  Über  alles / 2 ")
    run.reopen()
    carry_out([run], Cache())
    assert (run.model.id, own_names(), run.model.card.notes) == (half.id, ["Über alles / 2"], ())
    assert seqviz.load("Über alles / 2").to_bytes() == run.model_file.read_bytes()


@pytest.mark.parametrize("name", ["", "  ", "SENTIMENT-lstm", "other", "a\0b", "x" * 61])
def test_a_blank_or_taken_name_is_refused_and_nothing_changes(name):
    run = trained()
    Workspace().add(classifier(), "other")
    with pytest.raises(seqviz.InputError, match="name"):
        run.rename(name)
    assert (run.plan.name, own_names()) == ("mine-lstm", ["mine-lstm", "other"])


def test_a_run_that_is_deleted_while_it_trains_ends_and_leaves_nothing():
    run = Run.create(Workspace(), CORPUS, settings_for(CORPUS, epochs=5, hidden=4))
    steps = Runner(run, Cache()).steps()
    next(steps)
    run.delete()
    assert not list(steps) and not run.folder.exists() and not own_names()


def test_a_repeated_request_adds_one_model():
    assert [Workspace().add(classifier(), "mine", once=key) for key in "aab"] == ["mine", "mine", "mine-2"]


@pytest.mark.parametrize("is_its_own", [True, False])
def test_a_run_of_format_1_replaces_the_model_of_its_name_only_if_that_is_its_own(is_its_own):
    shutil.copytree(FIXTURES / "version-1", Workspace().home)
    [run], file = Run.all(Workspace()), Workspace().files()["data-lstm"]
    content = run.model_file.read_bytes() if is_its_own else classifier().to_bytes()
    file.write_bytes(content)
    run.report(run.status.replace(model="data-lstm"))
    run.reopen()
    carry_out([run], Cache())
    assert (run.model.id == "data-lstm") == is_its_own == (file.read_bytes() != content)


def test_the_command_line_lists_renames_and_deletes(monkeypatch, capsys):
    run, data = trained(), datasets.add(Workspace(), CORPUS)
    model = run.model.id
    command(monkeypatch, capsys, "rename", "mine-lstm", "first")
    command(monkeypatch, capsys, "rename", "mine", "notes")
    listed = [line.split() for line in command(monkeypatch, capsys, "list").splitlines()]
    assert listed == [["model", "first", model], ["run", "mine-lstm", run.id], ["data", "notes", data]]
    assert "no model, run or data set" in command(monkeypatch, capsys, "delete", "sentiment-lstm", "--yes")
    assert "the run mine-lstm" in command(monkeypatch, capsys, "delete", run.id, "--yes")
    assert not run.exists and own_names() == ["first"]


def test_offered_files_with_one_name_are_both_kept_and_outlast_their_originals(tmp_path):
    files = [tmp_path / folder / "model.safetensors" for folder in "ab"]
    for seed, file in enumerate(files):
        classifier(seed=seed).save(file)
    workspace = Workspace(offered=tuple(copy_offered(list(map(str, files)), tmp_path / "offered")))
    files[0].unlink()
    assert [workspace.load(name).settings.seed for name in ("model", "model-2")] == [0, 1]
    workspace.offered[0].unlink()
    assert workspace.survey()[1] == ["The file of the model model is gone."]
