import pytest
from streamlit.testing.v1 import AppTest

from seqviz import analysis, paths
from seqviz.data.corpus import Corpus
from seqviz.formats.modelfile import Card
from seqviz.model import Model
from seqviz.runs import datasets
from seqviz.runs.workspace import Workspace
from seqviz.ui.explain import VIEWS, tokens
from tests.analysis.test_every_model import MODELS, SERIES, headless
from tests.tasks.tiny import ROWS, tiny


def explain(model, view="reach", **link):
    app = AppTest.from_file(str(paths.APP / "app.py"), default_timeout=120)
    app.session_state["workspace"] = Workspace()
    app.run().switch_page("pages/explain.py")
    app.query_params.update(model=model, view=view, **link)
    return app.run()


def saved(name):
    """A tiny model in the workspace, with its rows as the person's own data."""
    if name == "headless":
        model, sample = headless(), analysis.Passages.of(headless(), SERIES).text(0)
    else:
        model, rows = tiny(name, **MODELS[name]), ROWS[name]
        passages = analysis.Passages.of(model, rows)
        sample = passages.text(len(passages) - 1)
        datasets.add(Workspace(), Corpus("mine", name, rows, rows, rows))
    return Workspace().add(Model(name, model.network, model.task, model.settings, Card(data="mine", samples=(sample,))))


def told(app):
    return " ".join(each.value for each in [*app.main.markdown, *app.main.info, *app.main.caption]).replace("\\", "")


NO_MEANING = {
    "sentiment-rnn": {"memory": "no gates"},
    "forecast": {"search": "does not read text"},
    "headless": {"words": "no head", "search": "does not read text", "mistakes": "no data with right answers"},
}


@pytest.mark.parametrize("name", ["sentiment-rnn", *MODELS, "headless"])
def test_every_view_answers_or_says_why_it_cannot(name):
    app = explain(name if name.startswith("sentiment") else saved(name))
    for view in VIEWS:
        [tabs] = [control for control in app.segmented_control if control.label == "Question"]
        tabs.set_value(view).run()
        assert not app.exception and not app.error
        if reason := NO_MEANING.get(name, {}).get(view):
            assert reason in app.info[0].value
        else:
            assert told(app) and not [note for note in app.main.info if note.icon == ":material/info:"], view


def choose(app, label, value):
    return next(box for box in app.main.selectbox if box.label == label).set_value(value).run()


def test_each_kind_of_edit_is_told_as_before_and_after():
    app = explain("sentiment-lstm", "what-if", text="the film was good", step="3")
    choose(app, "Edit", "Swap a token")
    assert "it still says **positive" in told(app)
    next(box for box in app.text_input if box.label == "Put in its place").set_value("awful").run()
    assert "now says **negative" in told(app)
    for edit in ("Silence units", "Patch in a state", "Clamp a gate"):
        assert not choose(app, "Edit", edit).exception and "At the end it" in told(app)


def test_with_no_download_it_says_which_data_it_read():
    assert "Generated reviews, the test part." in told(explain("sentiment-lstm", "health"))


def test_a_mangled_link_opens_on_the_first_view():
    app = explain("sentiment-lstm", "nonsense", step="99", unit="-1", layer="x")
    assert not app.exception and "after “.”" in told(app)


def test_tokens_stay_text():
    shown = tokens.markup(['<img src=x onerror="1">'], titles=['"><b>'], note="<i>")
    assert "<img" not in shown and "<b>" not in shown and "<i>" not in shown
