"""Every page with every bundled model, and with models trained on awkward small files, without a browser."""

import pandas as pd
import pytest

import seqviz
from seqviz.model import bundled
from seqviz.runs import datasets
from seqviz.runs.races import Race, gap_of, memory_sweep
from seqviz.runs.run import Run
from seqviz.runs.worker import carry_out
from seqviz.runs.workspace import Workspace
from seqviz.tasks.files import OwnData
from seqviz.training.cache import Cache
from seqviz.training.setup import settings_for
from seqviz.ui import view
from tests.builders import classifier
from tests.ui.app import drawn, labelled, sound, told, view_of, visit

_DAYS = pd.date_range("2021-01-01", periods=150).strftime("%d/%m/%Y")
AWKWARD = {  # file name: (task, content)
    "repeats.csv": (
        "classify",
        "text,label\n" + "".join(f"ok,good\nno,bad\nit is {n},{('good', 'bad')[n % 2]}\n" for n in range(15)),
    ),
    "marks *_[x].csv": (
        "classify",
        "text;label\n" + "".join(f"<b>{n}</b> $x$ :smile:;*{n % 3}* `\n" for n in range(45)),
    ),
    "one-word.csv": ("classify", "text,label\n" + "".join(f"{'猫犬'[n % 2]}{n},{n % 2}\n" for n in range(40))),
    "verse.txt": ("generate", "a b\n\nb a a\n" * 150),
    "gaps.txt": ("window", "one two three four five six seven. " * 60),
    "tags.csv": ("tag", "text,tags\n" + "".join(f"w{n} ran,X V\nw{n},X\n" for n in range(20))),
    "pairs.csv": ("translate", "source,target\n" + "".join(f"n{n % 30},m{n % 30} !\n" for n in range(60))),
    "names.csv": (
        "names",
        "category,name\n" + "".join(f"Old Norse,{'ab'[n % 2]}{'z' * (n % 20)}\n" for n in range(40)),
    ),
    "flat.csv": ("forecast", "day,value\n" + "".join(f"{day},{1000000 + n % 2}\n" for n, day in enumerate(_DAYS))),
}


def tour(name):
    """Each page and each of its sections, in one tab. Explain's and Learn's have tests of their own."""
    app = visit("explore", model=name)
    [shown] = drawn(app)
    assert shown["name"] == name and any(shown["readout"]["verdicts"])
    for page in ("compare", "train", "models"):
        sound(app.switch_page(f"pages/{page}.py").run())
        for section in labelled(app.segmented_control, "Section").options[::-1]:
            if section not in ("Race", "Memory", "Your data", "Import") or name == "sentiment-lstm":  # the same for all
                sound(labelled(app.segmented_control, "Section").set_value(section).run())
    assert app.subheader[0].value.replace("\\", "") == name
    return app


@pytest.mark.parametrize("name", bundled())
def test_each_bundled_model_works_on_every_page_with_nothing_downloaded(name):
    card = seqviz.load(name).card
    assert card.scores and card.notes and " ".join(card.credit.split()) in told(tour(name))


@pytest.mark.parametrize("name", ["sentiment-lstm", "tagging-lstm", "weather-gru", "names-gru", "hamlet-gru"])
def test_every_page_works_with_the_corpora_there(name, corpora):
    corpora("ud-ewt", "weather", "surnames", "hamlet-windows")
    tour(name)


@pytest.mark.parametrize("file", AWKWARD)
def test_a_model_trained_on_an_awkward_file_works_on_every_page(file):
    workspace, (task, content) = Workspace(), AWKWARD[file]
    data = datasets.add(workspace, OwnData.from_bytes(content.encode(), file, task).corpus({}))
    source = datasets.catalogue(workspace)[data]
    run = Run.create(workspace, source, settings_for(source, epochs=2, hidden=4))
    carry_out([run], Cache())
    assert run.status.state == "done", run.status.message
    tour(run.model.name)
    visit("explain", model=run.model.id)
    for panel in ("Snapshots", "Settings", "List"):
        visit("train", section="runs", show=panel)


@pytest.mark.parametrize(
    ("name", "count"), [("sentiment-gru", 3), ("shakespeare-rnn", 3), ("tagging-lstm", 2), ("hamlet-gru", 3)]
)
def test_compare_opens_on_a_models_siblings(name, count):
    names = [model["name"] for model in drawn(visit("compare", model=name))]
    assert name in names and len(names) == count and len({other.split("-")[0] for other in names}) == 1


@pytest.mark.parametrize("label", ["Model", "Task"])
def test_a_request_that_left_before_the_app_changed_a_box_does_not_change_it_back(label):
    app = visit("explore", model="sentiment-gru")
    before = labelled(app.selectbox, label)
    late = before.set_value(before.value).root.get_widget_states()
    app.query_params["model"] = "tagging-lstm"
    assert drawn(app.run())[0]["name"] == "tagging-lstm"
    assert drawn(app._run(late))[0]["name"] == "tagging-lstm"


def test_a_request_that_still_carries_the_address_before_does_not_undo_a_move(monkeypatch):
    monkeypatch.setattr(view, "IN_FLIGHT", 1000)
    app = visit("explore", model="sentiment-gru")
    labelled(app.selectbox, "Model").set_value("sentiment-rnn").run()
    app.query_params = {"model": "sentiment-gru"}
    assert view_of(app.run()).model == app.query_params["model"] == "sentiment-rnn"


def test_a_browser_that_missed_the_first_drawing_is_still_told_what_each_box_holds():
    app = visit("explore", model="sentiment-rnn", text="a fine film").run()
    [model] = [box.proto for box in app.selectbox if box.label == "Model"]
    assert app.text_input[0].proto.default == "a fine film" and model.options[model.default] == "sentiment-rnn"


def test_a_bidirectional_network_cannot_be_chosen_where_it_would_see_the_answer():
    app = visit("train", model="code-lstm")
    assert labelled(app.toggle, "Bidirectional").disabled and "very token" in told(app)
    assert "Turn bidirectional off" not in told(app)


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
