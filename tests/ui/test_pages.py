"""Every page with every bundled model, without a browser."""

import json

import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

import seqviz
from seqviz import paths
from seqviz.model import bundled
from seqviz.runs.races import Race, gap_of, memory_sweep
from seqviz.runs.worker import carry_out
from seqviz.runs.workspace import Workspace
from seqviz.training.cache import Cache
from seqviz.ui import caches
from seqviz.ui.text import plain
from tests.builders import classifier


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    monkeypatch.setattr(caches.pool(), "warm", lambda count=1: None)


def visit(page, **link):
    app = AppTest.from_file(str(paths.APP / "app.py"), default_timeout=120)
    app.session_state["workspace"] = Workspace()
    app.run().switch_page(f"pages/{page}.py")
    app.query_params.update(link)
    app.run()
    assert not app.exception and not app.error
    return app


def drawn(app):
    [player] = [found.proto for found in app.get("bidi_component") if found.proto.component_name == "player"]
    return json.loads(player.bytes)["models"]


@pytest.mark.parametrize("name", bundled())
def test_each_model_opens_on_a_working_example_and_has_a_card(name):
    model = seqviz.load(name)
    [shown] = drawn(visit("explore", model=name))
    assert shown["name"] == name and any(shown["readout"]["verdicts"])
    assert model.card.credit and model.card.scores and model.card.notes
    assert plain(model.card.credit) in [caption.value for caption in visit("models", model=name).caption]
    assert {"Cell", "Optimiser"} <= {box.label for box in visit("train", model=name).selectbox}
    assert visit("train", model=name, section="fine-tune").button("tune")


@pytest.mark.parametrize(
    ("name", "count"), [("sentiment-gru", 3), ("shakespeare-rnn", 3), ("tagging-lstm", 2), ("hamlet-gru", 3)]
)
def test_compare_opens_on_a_models_siblings(name, count):
    names = [model["name"] for model in drawn(visit("compare", model=name))]
    assert name in names and len(names) == count and len({other.split("-")[0] for other in names}) == 1


@pytest.mark.parametrize("label", ["Model", "Task"])
def test_a_request_that_left_before_the_app_changed_a_box_does_not_change_it_back(label):
    app = visit("explore", model="sentiment-gru")
    [before] = [box for box in app.selectbox if box.label == label]
    late = before.set_value(before.value).root.get_widget_states()
    app.query_params["model"] = "tagging-lstm"
    assert drawn(app.run())[0]["name"] == "tagging-lstm"
    assert drawn(app._run(late))[0]["name"] == "tagging-lstm"


def test_a_browser_that_missed_the_first_drawing_is_still_told_what_each_box_holds():
    app = visit("explore", model="sentiment-rnn", text="a fine film").run()
    [model] = [box.proto for box in app.selectbox if box.label == "Model"]
    assert app.text_input[0].proto.default == "a fine film" and model.options[model.default] == "sentiment-rnn"


def test_a_bidirectional_network_cannot_be_chosen_where_it_would_see_the_answer():
    app = visit("train", model="code-lstm")
    assert app.toggle[0].disabled and any("very token" in caption.value for caption in app.caption)


def test_a_damaged_model_is_named_and_the_rest_of_the_app_works():
    Workspace().add(classifier(), "sound")
    (Workspace().models_folder / "torn.safetensors").write_bytes(b"\0" * 50)
    app = visit("models", section="all-models")
    assert "torn" in app.warning[0].value and "sound" in app.dataframe[0].value["model"].tolist()


def test_the_memory_chart_shows_that_the_start_decides_what_gates_can_do():
    carry_out(Race.create(Workspace(), "memory", memory_sweep((5, 50), seeds=1)), Cache())
    results = Race.latest(Workspace(), "memory").results()
    scores = results.assign(gap=gap_of(results)).query("cell != 'rnn'").groupby(["gate_bias", "gap"])["accuracy"]
    assert scores.min()["chrono", 50] > 0.95 and scores.min()["default", 5] > 0.95 and scores.max()["default", 50] < 0.5
    assert len(visit("compare", section="memory").get("vega_lite_chart")) == 2


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("code-lstm", {"text": "zzz = qqq"}),
        ("tagging-lstm", {"text": "Dogs fish", "tags": "VERB ADJ"}),
        ("translate-gru", {"source": "Good night", "target": "Salut le chat"}),
        ("names-gru", {"category": "Irish", "name": "Zzyzx"}),
    ],
)
def test_every_task_can_be_fine_tuned_on_typed_rows(name, row):
    rows = pd.DataFrame([row])
    assert seqviz.evaluate(seqviz.fine_tune(name, rows), rows)["loss"] < seqviz.evaluate(name, rows)["loss"] / 2
