"""Runs in real worker processes, and what they survive."""

import io
import time
import zipfile
from dataclasses import replace

import pytest
import torch

import seqviz
from seqviz.data.corpora import source
from seqviz.runs import pool, runner
from seqviz.runs.races import Race
from seqviz.runs.run import Run, survey
from seqviz.runs.worker import carry_out
from seqviz.runs.workspace import Limits, Workspace
from seqviz.training.cache import Cache
from seqviz.training.race import entrants
from seqviz.training.setup import settings_for

pytestmark = pytest.mark.platform

LONG = {"epochs": 5_000}


@pytest.fixture(scope="module")
def workers():
    started = pool.Pool(1)
    yield started
    started.close()


def new_run(workspace=None, data="recall-5", **chosen):
    return Run.create(workspace or Workspace(), source(data), settings_for(source(data), **{"hidden": 8, **chosen}))


def until(condition):
    for _ in range(3_000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError


def test_a_run_ends_with_a_model_curves_and_snapshots(workers):
    workers.submit([run := new_run()])
    until(lambda: not workers.status(run).active)
    status, snapshots = run.status, run.snapshots()
    assert (status.state, run.model.name) == ("done", "recall-5-lstm")
    assert seqviz.evaluate("recall-5-lstm", "recall-5") == pytest.approx(status.scores, abs=1e-6)
    assert status.history[-1]["loss"] < status.history[0]["loss"]
    assert (len(snapshots), snapshots[0], snapshots[-1]) == (runner.MAX_SNAPSHOTS, 0, status.history[-1]["update"])
    run.rename("../my run")
    assert zipfile.ZipFile(io.BytesIO(run.archive())).namelist() == [
        "settings.json",
        "history.csv",
        "my-run.safetensors",
    ]
    run.delete()
    assert survey(Workspace()) == ([], []) and Workspace().find(status.model).name == "../my run"


def test_a_killed_worker_is_replaced_and_stop_keeps_the_model_so_far(workers):
    workers.submit([run := new_run(**LONG)])
    until(run.checkpoint_file.exists)
    (worker := workers.processes[-1]).kill()
    worker.wait()
    reached = run.status.history[-1]["update"]
    until(lambda: run.status.history[-1]["update"] > reached + 100)
    workers.stop([run])
    until(lambda: not run.status.active)
    assert run.status.state == "stopped"
    assert seqviz.load(run.model.name).card.scores == {"recall-5": run.status.scores}


def test_a_run_left_by_a_dead_server_goes_on_to_the_same_model(workers):
    broken, whole = new_run(dropout=0.2), new_run(dropout=0.2)
    conductor = runner.Runner(broken, Cache())
    for _ in zip(range(77), conductor.steps(), strict=False):
        pass
    conductor.checkpoint()
    workers.resume(Workspace())
    until(lambda: not broken.status.active and not whole.status.active)
    first, second = (seqviz.load(run.model.name).network.state_dict() for run in (broken, whole))
    torch.testing.assert_close(first, second, atol=1e-5, rtol=0)
    assert [row["update"] for row in broken.status.history] == [row["update"] for row in whole.status.history]


def test_the_queue_is_bounded_and_tells_each_their_place(workers, monkeypatch):
    monkeypatch.setattr(pool, "MAX_WAITING", 2)
    first, second, third, fourth = (new_run(**LONG) for _ in range(4))
    workers.submit([first])
    until(lambda: first.status.state == "running")
    workers.submit([second])
    workers.submit([third])
    with pytest.raises(seqviz.InputError, match="queue is full"):
        workers.submit([fourth])
    assert workers.status(third).message == "Waiting: number 2 in the queue"
    workers.stop([second])
    assert workers.status(third).message == "Waiting: number 1 in the queue"
    with pytest.raises(seqviz.InputError, match="already have a run"):
        workers.admit(replace(first.workspace, limits=Limits()))
    workers.stop([third, first])
    until(lambda: not any(run.status.active for run in (first, second, third, fourth)))


@pytest.mark.parametrize(
    ("limits", "chosen", "state", "message"),
    [
        (None, {"rate": 100}, "failed", "diverged"),
        (Limits(parameters=100), {}, "failed", "this server trains up to 100"),
        (Limits(batch_values=100), {}, "failed", "memory"),
        (Limits(seconds=0), LONG, "stopped", "time limit"),
    ],
)
def test_a_run_that_cannot_go_on_says_why(limits, chosen, state, message):
    carry_out([run := new_run(Workspace(limits=limits), **chosen)], Cache())
    assert run.status.state == state and message in run.status.message


def test_a_model_over_a_visitors_limit_is_never_built(monkeypatch):
    monkeypatch.delattr("seqviz.training.setup.initialise")
    carry_out([run := new_run(Workspace(limits=Limits()), hidden=2048)], Cache())
    assert "this server trains up to 5,000,000" in run.status.message


def test_snapshots_go_from_random_to_learned_within_their_budget(monkeypatch):
    monkeypatch.setattr(runner, "SNAPSHOT_BYTES", 30_000)
    carry_out([run := new_run(data="reviews")], Cache())
    sizes = [run.snapshot_file(update).stat().st_size for update in run.snapshots()]
    assert len(sizes) == 5 and sum(sizes) <= 30_000
    first, *_, last = (run.snapshot(update, seqviz.load(run.model_file)).predict("awful") for update in run.snapshots())
    assert abs(first["negative"][0] - 0.5) < 0.1 and last["negative"][0] > 0.8


def test_a_damaged_run_does_not_hide_the_others():
    sound, damaged = new_run(), new_run()
    (damaged.folder / "plan.json").write_text('{"name": "cut sho')
    listed, problems = survey(Workspace())
    assert [run for run, _, _ in listed] == [sound] and "plan.json cannot be read" in problems[0][1]


def test_a_race_keeps_its_models_only_when_asked():
    workspace, bundled = Workspace(), set(Workspace().files())
    carry_out(Race.create(workspace, "race", entrants([source("recall-5")], ["rnn", "gru"], 2), baseline=True), Cache())
    race = Race.latest(workspace, "race")
    assert len(race.results()) == 4 and race.checks().groupby(["cell", "update"]).size().eq(2).all()
    assert set(workspace.files()) == bundled
    kept = race.keep_models()
    assert kept == Race.latest(workspace, "race").keep_models()
    assert [workspace.find(model).name for model in kept] == ["recall-5-rnn-seed0", "recall-5-gru-seed0"]
