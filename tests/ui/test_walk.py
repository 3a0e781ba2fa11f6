"""Random walks through the app, held against a plain record of what the person has asked for."""

import random
from dataclasses import dataclass, field

import pandas as pd
import pytest

from seqviz.data.corpus import Corpus
from seqviz.runs import datasets
from seqviz.runs.run import Run
from seqviz.runs.runner import Runner
from seqviz.runs.workspace import Workspace
from seqviz.training.cache import Cache
from tests.ui.app import drawn, labelled, sound, view_of, visit

MOVES = 35
TEXTS = ["up we go", "down, a & b = c?", "ça *va* #1", "so long " * 300]


@dataclass
class Walk:
    rng: random.Random
    pool: object
    workspace: Workspace = field(default_factory=Workspace)
    models: dict = field(default_factory=dict)  # the person's own: id -> (name, content)
    runs: dict = field(default_factory=dict)  # id -> name
    results: dict = field(default_factory=dict)  # run id -> model id
    gone: set = field(default_factory=set)  # ids that have been deleted
    history: list = field(default_factory=list)  # (address, wanted)

    def __post_init__(self):
        rows = pd.DataFrame({"text": ["up a", "down a", "up", "down"] * 4, "label": ["up", "down"] * 8})
        corpus = Corpus("mine", "classify", rows, rows, rows, defaults={"epochs": 6, "hidden": 8}, samples=("up a",))
        self.data = datasets.add(self.workspace, corpus)
        self.wanted = {"page": "explore", "model": "sentiment-gru", "text": "to begin", "run": None}
        self.app = visit("explore", model="sentiment-gru", text="to begin").run()

    @property
    def going(self):
        return next((run for run in Run.all(self.workspace) if run.status.active), None)

    def go(self, page, section=None):
        """By the menu, which leaves the address's query empty."""
        self.app.query_params.clear()
        self.app.switch_page(f"pages/{page}.py").run()
        self.wanted["page"] = page
        if section:
            labelled(self.app.segmented_control, "Section").set_value(section).run()

    def open_run(self, runs):
        self.go("train", "Runs")
        run = self.rng.choice(runs)
        labelled(self.app.selectbox, "Run").set_value(run.id).run()
        return run

    def choose(self, model=None):
        self.go("explore")
        model = model or self.rng.choice(["sentiment-rnn", "sentiment-gru", *self.models])
        labelled(self.app.selectbox, "Model").set_value(model).run()
        self.wanted |= {"model": model, "run": None}

    def type(self):
        self.go("explore")
        self.wanted["text"] = self.rng.choice(TEXTS)
        self.app.main.text_input[0].set_value(self.wanted["text"]).run()

    def wander(self):
        self.go(
            *self.rng.choice([("compare", "Side by side"), ("compare", "Race"), ("models", "All models"), ("explain",)])
        )

    def train(self):
        if self.going:
            return
        self.go("explore")
        labelled(self.app.selectbox, "Data").set_value(self.data).run()
        self.app.button("retrain").click().run()
        [run] = [run for run in Run.all(self.workspace) if run.id not in self.runs]
        assert run.plan.name not in self.runs.values()
        self.runs[run.id], self.wanted["run"] = run.plan.name, run.id

    def end(self):
        """The run that is going finishes, or is stopped halfway."""
        if not (run := self.going):
            return
        if self.rng.random() < 0.5:
            self.pool.finish()
        else:
            self.go("explore")
            self.pool._waiting.clear()
            steps = Runner(run, Cache()).steps()
            next(steps, None)
            self.app.button("retrain-stop").click().run()
            list(steps)
        result = run.model
        assert self.results.setdefault(run.id, result.id) == result.id or self.results[run.id] in self.gone
        self.gone.discard(result.id)
        self.models[result.id] = self.models.get(result.id, (result.name,))[0], run.model_file.read_bytes()
        if self.wanted["run"] == run.id:
            self.wanted |= {"model": result.id, "run": None}
        self.app.run()

    def resume(self):
        if not self.going and (stopped := [run for run in Run.all(self.workspace) if run.status.can_resume]):
            run = self.open_run(stopped)
            labelled(self.app.button, "Resume").click().run()
            self.wanted["run"] = run.id

    def rename_run(self):
        if runs := Run.all(self.workspace):
            run, name = self.open_run(runs), f"run {self.rng.random():.6f}"
            labelled(self.app.text_input, "New name").set_value(name).run()
            self.runs[run.id] = name
            if (model := self.results.get(run.id)) in self.models:
                self.models[model] = name, self.models[model][1]
            assert labelled(self.app.selectbox, "Run").value == run.id

    def delete_run(self):
        if ended := [run for run in Run.all(self.workspace) if not run.status.active]:
            run = self.open_run(ended)
            self.confirm(self.runs.pop(run.id))
            self.gone.add(run.id)

    def rename_model(self):
        if self.models:
            self.choose(model := self.rng.choice(list(self.models)))
            self.go("models", "Model card")
            self.models[model] = f"*model* {self.rng.random():.6f}", self.models[model][1]
            labelled(self.app.text_input, "New name").set_value(self.models[model][0]).run()

    def delete_model(self):
        if self.models:
            self.choose(model := self.rng.choice(list(self.models)))
            self.go("models", "Model card")
            self.confirm(self.models.pop(model)[0])
            self.gone.add(model)
            self.wanted["model"] = "sentiment-lstm"

    def confirm(self, name):
        button = labelled(self.app.menu_button, "Delete")
        [question] = (option.replace("\\", "") for option in button.options)
        assert name in question
        button.click(question).run()

    def reload(self):
        before = view_of(self.app)
        self.app = visit(before.page, **self.app.query_params)
        assert view_of(self.app) == before and not self.app.toast
        self.app.run()

    def back(self):
        """To a view of things that are still there, and of no run that has ended since."""
        going = self.going and self.going.id
        past = [
            each for each in self.history[-4:] if each[1]["model"] not in self.gone and each[1]["run"] in (None, going)
        ]
        if past:
            query, wanted = self.rng.choice(past)
            self.app.query_params, self.wanted = dict(query), dict(wanted)
            self.app.switch_page(f"pages/{wanted['page']}.py").run()

    def check(self):
        view = view_of(sound(self.app))
        assert {name: getattr(view, name) for name in self.wanted} == self.wanted
        entries = self.workspace.survey()[0]
        assert {key: (each.name, each.path.read_bytes()) for key, each in entries.items() if each.own} == self.models
        assert {run.id: run.plan.name for run in Run.all(self.workspace)} == self.runs
        if view.page == "explore" and not view.run:
            assert drawn(self.app)[0]["name"] == entries[view.model].name
        self.history.append((dict(self.app.query_params), dict(self.wanted)))


@pytest.mark.parametrize("seed", range(3))
def test_after_each_move_the_view_is_the_one_asked_for_and_nothing_else_has_changed(seed, pool):
    walk = Walk(random.Random(seed), pool)
    moves = [walk.choose, walk.type, walk.wander, walk.resume, walk.reload, walk.back, *[walk.train, walk.end] * 2]
    moves += [walk.rename_run, walk.delete_run, walk.rename_model, walk.delete_model]
    for move in [walk.train, walk.end, walk.train, walk.end, *walk.rng.choices(moves, k=MOVES)]:
        print(move.__name__)  # shown with a failure
        move()
        walk.check()
