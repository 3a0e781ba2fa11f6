"""Setting up, following and looking back at runs and races."""

from dataclasses import replace

import pandas as pd
import pytest

import seqviz
from seqviz.charts.training import run_curves
from seqviz.data.corpora import source
from seqviz.runs import datasets
from seqviz.runs.run import Run
from seqviz.runs.runner import Runner
from seqviz.runs.workspace import Workspace
from seqviz.training.cache import Cache
from seqviz.training.setup import settings_for
from seqviz.ui.forms import CELL_CHOICES
from tests.runs.test_identity import CORPUS
from tests.ui.app import drawn, labelled, sound, told, view_of, visit


def test_what_was_set_survives_other_data_and_a_reload_and_is_what_is_trained():
    app = visit("train")
    labelled(app.number_input, "Learning rate").set_value(0.003).run()
    labelled(app.selectbox, "Data").set_value("parity").run()
    app = visit("train", **app.query_params)
    sound(app.button("lab-train").click().run())
    [run] = Run.all(Workspace())
    assert (run.plan.data, run.plan.settings) == ("parity", settings_for(source("parity"), rate=0.003))
    labelled(app.segmented_control, "Section").set_value("Set up").run()
    app.button("lab-train").click().run()
    assert labelled(visit("train", **app.query_params | {"section": "set-up"}).selectbox, "Data").value == "parity"
    assert Run.all(Workspace()) == [run]  # the same thing is not started twice


@pytest.mark.parametrize(("kind", "label", "value"), [("number_input", "Dropout", 50), ("text_input", "Units", "abc")])
def test_a_setting_out_of_range_is_refused_by_its_label_and_nothing_starts(kind, label, value):
    app = visit("train")
    labelled(getattr(app, kind), label).set_value(value)
    app.button("lab-train").click().run()
    assert app.error[0].value.startswith(f"{label} cannot be") and not Run.all(Workspace())


def test_only_the_settings_that_matter_to_the_task_cell_and_vectors_are_shown():
    def shown(**link):
        app = sound(visit("train", **link))
        labels = {widget.label for widget in (*app.number_input, *app.toggle)}
        return labels & {"Vocabulary", "Attention", "Horizon", "RNN holds", "Recurrent dropout"}

    assert shown() == {"Recurrent dropout"}
    assert shown(settings='{"cell":"rnn","vectors":""}') == {"Vocabulary", "RNN holds", "Recurrent dropout"}
    assert shown(settings='{"cell":"mamba","recurrent_dropout":0.5,"activation":"relu"}') == set()
    assert shown(model="translate-gru") == {"Vocabulary", "Attention", "Recurrent dropout"}


def test_every_cell_starts_from_the_sidebar_on_the_first_pages_data(pool):
    for cell in CELL_CHOICES:
        app = visit("explore")
        labelled(app.selectbox, "Cell").set_value(cell).run()
        sound(app.button("retrain").click().run())
        [run] = Run.all(Workspace())
        assert run.plan.settings.cell == cell
        assert labelled(visit("explore", **app.query_params).selectbox, "Cell").value == cell
        run.delete()


def test_a_run_has_no_chart_of_its_score_before_its_first_check():
    early = pd.DataFrame({"update": [1, 2], "seconds": [0.1, 0.2], "loss": [0.7, 0.6], "gradient_norm": [1.0, 0.5]})
    for history, count in ((early, 0), (early.assign(validation_score=[None, 0.8]), 1)):
        assert sum("accuracy" in chart.title for chart in run_curves({"mine": history}, "accuracy", "gru")) == count


def test_using_the_same_file_again_makes_no_copy_of_it(tmp_path):
    rows = [f"{word} number {n},{label}" for n in range(20) for word, label in [("tea", "drink"), ("pie", "food")]]
    (tmp_path / "menu.csv").write_text("\n".join(["text,label", *rows]))
    app = visit("train", section="your-data")
    app.text_input("own-path").set_value(str(tmp_path / "menu.csv")).run()
    for _ in range(2):
        sound(labelled(app.button, "Use this data").click().run())
        labelled(app.segmented_control, "Section").set_value("Your data").run()
    assert [each.name for each in datasets.catalogue(Workspace()).values() if each.own] == ["menu"]


def test_the_sidebar_retrains_a_forecaster_for_its_own_horizon(pool):
    run = Run.create(Workspace(), source("demand"), settings_for(source("demand"), horizon=3, hidden=2, epochs=1))
    next(Runner(run, Cache()).steps())
    model_id = Workspace().add(seqviz.load(run.model_file))
    run.delete()
    app = visit("explore", model=model_id)
    sound(app.button("retrain").click().run())
    assert [each.plan.settings.horizon for each in Run.all(Workspace())] == [3]


def test_a_learner_reads_its_own_datas_example_and_a_link_leads_to_it_and_then_to_its_result(pool):
    app = visit("explore")
    labelled(app.selectbox, "Data").set_value("counting").run()
    link = dict(app.button("retrain").click().run().query_params)
    next(Runner(Run.all(Workspace())[0], Cache()).steps())
    assert drawn(app.run())[0]["name"] == "counting-lstm (learning)"
    assert app.main.text_input[0].value == source("counting").samples[0]
    assert labelled(visit("explore", **link).selectbox, "Model").value == Run.all(Workspace())[0].id
    assert "counting-lstm (learning)" in labelled(visit("explore").selectbox, "Model").options
    pool.finish()
    assert drawn(visit("explore", **link))[0]["name"] == "counting-lstm"
    assert "Trained on the CPU" in told(app.run())


def test_a_diverged_run_offers_other_settings_but_no_resume_and_its_error_stays_with_its_task(pool):
    app = visit("train", data="parity", settings='{"rate":1000,"clip":0,"optimizer":"sgd","cell":"rnn"}')
    app.button("lab-train").click().run()
    pool.finish()
    assert "diverged" in told(app.run()) and "Resume" not in [button.label for button in app.button]
    labelled(app.segmented_control, "Show").set_value("Settings").run()
    assert "Learning rate **1000" in told(app) and "Gate biases" not in told(app)
    app.query_params.clear()
    assert app.switch_page("pages/explore.py").run().error
    sound(labelled(app.selectbox, "Task").set_value("tag").run())


def test_any_seed_of_a_race_opens_side_by_side_after_a_reload(pool):
    data = datasets.add(Workspace(), replace(CORPUS, defaults={"epochs": 3, "hidden": 4}))
    app = visit("compare", section="race", data=data, cells='["gru","mingru"]', seeds="2")
    app.button("race-start").click().run()
    pool.finish()
    app = visit("compare", **app.query_params)
    assert "accuracy" in app.dataframe[0].value and "accuracy_baseline" not in app.dataframe[0].value
    labelled(app.selectbox, "Seed").set_value(1).run()
    sound(labelled(app.button, "Open the models side by side").click().run())
    assert [model["name"] for model in drawn(app)] == ["mine-gru-seed1", "mine-mingru-seed1"]
    assert [Workspace().load(model).settings.seed for model in view_of(app).compared] == [1, 1]


def test_a_fifth_model_in_compare_is_announced():
    app = visit("compare", model="code-lstm")
    assert len(drawn(app)) == 4 and "shakespeare-lstm" in view_of(app).compared
    box = labelled(app.multiselect, "Models")
    assert "leaves out shakespeare-rnn" in told(box.select("words-lstm").run())


def test_the_sidebar_shows_a_runs_cell_and_units_after_a_reload():
    app = visit("explore")
    labelled(app.selectbox, "Cell").set_value("gru")
    labelled(app.selectbox, "Units").set_value(8)
    sound(app.button("retrain").click().run())
    app = visit("explore", **app.query_params)
    assert [labelled(app.selectbox, label).value for label in ("Cell", "Units")] == ["gru", 8]


def test_compare_shows_a_model_alone_if_no_other_reads_its_input():
    app = visit("compare", model="demand-gru")
    assert [model["name"] for model in drawn(app)] == ["demand-gru"] and "No other model" in told(app)


def test_translators_are_listed_by_chrf():
    scores = visit("models", section="all-models").dataframe[0].value.set_index("model")["test score"]
    assert scores["translate-gru"].startswith("chrf ") and scores["sentiment-gru"].startswith("accuracy ")
