"""What an earlier release stored still opens, whole. Add a folder for each new format version; never change one."""

import shutil
from pathlib import Path

import pytest

import seqviz
from seqviz.runs.datasets import catalogue
from seqviz.runs.run import survey
from seqviz.runs.worker import carry_out
from seqviz.runs.workspace import Workspace
from seqviz.training.cache import Cache

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_version_1_workspace_opens_and_its_stopped_run_goes_on():
    workspace = Workspace()
    shutil.copytree(FIXTURES / "version-1", workspace.home)
    assert workspace.load("data-lstm").predict(["up a", "down"])["up"].tolist() == pytest.approx(
        [0.86136, 0.19303], abs=1e-5
    )
    assert len(catalogue(workspace)["data"].load(workspace.data).train) == 16

    [(run, plan, status)], damaged = survey(workspace)
    assert (plan.settings.hidden, status.state, damaged) == (4, "stopped", [])
    assert run.snapshot(0, seqviz.load(run.model_file)).predict("up a")["up"][0] == pytest.approx(0.5, abs=0.1)
    run.reopen()
    carry_out([run], Cache())
    assert run.status.history[: len(status.history)] == status.history
    assert (run.status.state, run.status.history[-1]["update"], run.status.scores["accuracy"]) == ("done", 40, 1)


def test_a_run_from_a_later_release_says_so():
    shutil.copytree(FIXTURES / "version-1", Workspace().home)
    [plan] = Workspace().home.glob("runs/*/plan.json")
    plan.write_text('{"version": 99}')
    assert "Upgrade seqviz" in survey(Workspace())[1][0][1]
