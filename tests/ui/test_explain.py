import json
import re

import numpy as np
import pytest
from streamlit.dataframe_util import convert_arrow_bytes_to_pandas_df

import seqviz
from seqviz import analysis
from seqviz.charts import explain as charts
from seqviz.data.corpus import Corpus
from seqviz.formats.modelfile import Card
from seqviz.model import Model, bundled
from seqviz.runs import datasets
from seqviz.runs.run import Run
from seqviz.runs.worker import carry_out
from seqviz.runs.workspace import Workspace
from seqviz.tasks.files import OwnData
from seqviz.training.cache import Cache
from seqviz.training.setup import settings_for
from seqviz.ui import live
from seqviz.ui.explain import VIEWS, corpus, outcome, tokens
from tests.analysis import modules
from tests.analysis.test_every_model import NEW_CELLS, SERIES, headless, small
from tests.analysis.test_modules import loader, spelled
from tests.tasks.tiny import ROWS
from tests.ui.app import labelled, sound, told, view_of, visit
from tests.ui.test_pages import AWKWARD

NO_MEANING = {"memory": "no gates", "search": "does not read text", "words": "no head", "mistakes": "right answers"}


@pytest.fixture(autouse=True)
def short_scans(monkeypatch):
    monkeypatch.setattr(corpus, "TOKENS", 1_500)


def turn(app, name):
    return sound(labelled(app.segmented_control, "Question").set_value(name).run())


def choose(app, label, value):
    return sound(labelled(app.main.selectbox, label).set_value(value).run())


def click(app, label):
    return sound(next(button for button in app.main.button if button.label == label).click().run())


def tour(app):
    """Each view answers, or says why it has no meaning here. Gives those that have none, or no tab."""
    meaningless = []
    for name in VIEWS:
        if name == "search" and "Search" not in labelled(app.segmented_control, "Question").options:
            meaningless.append(name)
            continue
        turn(app, name)
        if notes := [note.value for note in app.main.info if note.icon == ":material/info:"]:
            assert NO_MEANING.get(name, "") and NO_MEANING[name] in notes[0], (name, notes)
            meaningless.append(name)
        assert not re.search(r"\bnan\b|(?<![\d.,])1 (steps|passages|answers)|\de\+\d", told(app).split("checks")[0]), (
            told(app)
        )
    return meaningless


@pytest.mark.parametrize("name", bundled())
@pytest.mark.parametrize("folder", ["empty", "full"])
def test_every_view_with_every_bundled_model(name, folder, corpora):
    model = seqviz.load(name)
    own = analysis.corpora.own_corpora(model)
    if folder == "full":
        if not own[0].downloads:
            pytest.skip("its corpus is built in, so the folder makes no difference")
        corpora(own[0].name)
    app = visit("explain", model=name)
    assert tour(app) == ["memory"] * name.endswith("rnn") + ["search"] * (model.task.tokenizer is None)
    if folder == "empty" and all(source.downloads for source in own):  # it is judged on no other corpus
        assert f"Its own corpus, {own[0].title}, has not been downloaded" in told(turn(app, "mistakes"))
        assert "answers" not in told(app) and "of your text" in told(turn(app, "health"))
    else:
        assert any(f"{source.title}, the test part" in told(turn(app, "mistakes")) for source in own)


@pytest.mark.parametrize("file", AWKWARD)
def test_every_view_with_a_model_trained_on_an_awkward_file(file):
    workspace, (task, content) = Workspace(), AWKWARD[file]
    data = datasets.add(workspace, OwnData.from_bytes(content.encode(), file, task).corpus({}))
    source = datasets.catalogue(workspace)[data]
    carry_out([run := Run.create(workspace, source, settings_for(source, epochs=2, hidden=4))], Cache())
    assert tour(visit("explain", model=run.model.id)) == ["search"] * (task == "forecast")


@pytest.mark.parametrize("name", [*NEW_CELLS, "headless"])
def test_every_view_and_edit_with_other_cells(name):
    if name == "headless":
        model, sample = headless(), analysis.Passages.of(headless(), SERIES).text(0)
    else:
        model = small(name)
        rows = ROWS[model.task.name]
        sample = analysis.Passages.of(model, rows).text(0)
        datasets.add(Workspace(), Corpus("mine", model.task.name, rows, rows, rows))
    card = Card(data="mine", data_id=datasets.find(Workspace(), "mine") or "", samples=(sample,))
    app = visit("explain", model=Workspace().add(Model(name, model.network, model.task, model.settings, card)))
    assert tour(app) == (["words", "search", "mistakes"] if name == "headless" else [])
    for edit in ("Silence units", "Patch in a state", "Clamp a gate"):
        assert not choose(turn(app, "what-if"), "Edit", edit).main.info


@pytest.mark.parametrize("kind", ["text", "numbers"])
def test_every_view_with_a_live_module(kind, monkeypatch):
    if kind == "text":
        subject = analysis.LiveModule(modules.BothWays(False), ["a (cat) sat", "no dogs"], spelled, ["no", "yes"])
    else:
        subject = analysis.LiveModule(modules.Gated(), loader(modules.numbers(), modules.ids()[:, 0] % 2))
    monkeypatch.setattr(live, "is_on", lambda: True)
    monkeypatch.setitem(live.MODULES, "mine", subject)
    app = visit("explain")
    assert tour(app) == (["mistakes"] if kind == "text" else ["search"])
    for edit in ("Silence units", "Patch in a state", "Clamp a gate"):
        assert "At the end it" in told(choose(turn(app, "what-if"), "Edit", edit))


def drawn_rows(app, index=0):
    chart = app.get("vega_lite_chart")[index].proto
    return convert_arrow_bytes_to_pandas_df(chart.datasets[0].data.data), json.loads(chart.spec)


@pytest.mark.parametrize("name", ["sentiment-lstm", "tagging-bilstm", "translate-attention", "hamlet-bigru"])
def test_what_reach_says_of_the_gradient_is_what_it_draws(name):
    app = visit("explain", model=name)
    rows, words = drawn_rows(app)[0], told(app)
    for model, line in rows.groupby("model"):
        highest = line.groupby(line["distance"].abs())["gradient"].max()
        said = re.search(rf"\*\*{model}\*\* has fallen \*\*([\d,.]+)-fold", words)
        fall = highest.max() / highest.iloc[-1]
        assert float(said[1].replace(",", "")) == pytest.approx(fall, abs=0.51) if said else fall < 10


def test_a_forecaster_has_no_search_and_its_linear_skip_is_said_to_bypass_the_state():
    app = visit("explain", model="demand-gru", view="search")
    assert app.header[0].value == VIEWS["reach"].question and "linear skip" in told(app)
    assert "linear skip" not in told(visit("explain", model="shapes-gru"))


def test_the_first_chart_shows_the_simple_rnn_fading_and_tells_of_its_start():
    app = visit("explain")
    assert re.findall(r"\*\*([\w-]+)\*\* has fallen", told(app)) == ["sentiment-rnn"]
    assert "sentiment-rnn had a special start" in told(app)
    assert "after “all”" in told(turn(app, "words"))  # the long example is Reach's alone


def test_an_edit_is_part_of_the_view_once_it_is_touched():
    app = visit("explain", model="sentiment-lstm", view="what-if", text="the film was good", step="3")
    assert view_of(app).edit is None
    assert "it still says **positive" in told(choose(app, "Edit", "Swap a token"))
    sound(labelled(app.text_input, "Put in its place").set_value("truly awful").run())
    assert "now says **negative" in told(app) and view_of(app).edit.text == "the film was truly awful"
    assert "after “good”" in told(turn(app, "words")) and "now says **negative" in told(turn(app, "what-if"))
    assert "now says **negative" in told(visit("explain", **view_of(app).address()))
    assert "“good” swapped for “truly awful”" in told(click(app, "Open in Explore"))


def test_each_view_keeps_its_own_step_and_all_keep_the_output_corpus_and_pattern():
    app = visit("explain", model="sentiment-lstm", view="what-if", text="the film was good", step="1")
    assert "after “good”" in told(turn(app, "words"))
    choose(app, "Output", 0)
    assert view_of(turn(app, "what-if")).step == 1
    choose(turn(app, "search"), "Corpus", "your-text")
    assert "at least 10 passages" in told(app)
    sound(labelled(app.text_input, "Regular expression").set_value("e").run())
    assert "of your text" in told(turn(app, "health")) and "“negative”" in told(turn(app, "reach"))
    assert labelled(turn(app, "search").text_input, "Regular expression").value == "e"


def test_a_mangled_link_opens_on_the_first_view():
    controls = {"kind": [], "step": 1e99, "units": [{}, -1], "value": "x", "layer": 3, "gate": None}
    edit = json.dumps({"label": "", "controls": controls})
    app = visit(
        "explain", view="nonsense", step="99", unit="-1", layer="x", steps='{"input": []}', overlaid="3", edit=edit
    )
    assert "Nine tenths" in told(app) and "At the end it" in told(turn(app, "what-if"))


def test_opening_a_mistake_offers_the_typed_sentence_back():
    app = visit("explain", model="sentiment-lstm", view="mistakes", text="my own words")
    assert view_of(click(app, "Open")).text != "my own words"
    assert view_of(click(app, "Back to “my own words”")).text == "my own words"


def test_words_draws_the_token_that_it_names_and_marks_unknown_ones():
    app = visit("explain", model="sentiment-gru", view="words", text="superb" + " and then" * 40 + " zzyzx")
    rows, spec = drawn_rows(app)
    assert "**“superb”** counts most" in told(app) and {"superb", "zzyzx?"} <= set(rows["token"])
    assert spec["title"]["subtitle"] == ["The 48 of 82 tokens that count most."] and "not know “zzyzx”" in told(app)


def test_the_column_that_is_named_is_the_one_with_the_longest_bar():
    app = visit("explain", model="weather-gru", view="words")
    bars, cells = (drawn_rows(app, index)[0] for index in (0, 1))
    column = bars["feature"][bars["integrated"].abs().idxmax()]
    its_cells = cells[cells["feature"] == column]
    assert f"**{column}** counts most" in told(app)
    assert f"above all at **{its_cells['token'][its_cells['integrated'].abs().idxmax()]}**" in told(app)


def test_a_swap_that_adds_a_token_keeps_the_rest_in_line_and_tells_of_a_changed_tag():
    model = seqviz.load("tagging-bilstm")
    before, after = model.trace("They saw the book ."), model.trace("They saw and will book .")
    table = analysis.prediction_changes(before, after)
    assert outcome.timeline_labels(before, after) == ["They", "saw", "and", "the → will", "book", "."]
    np.testing.assert_array_equal(table["before"].dropna(), next(iter(before.readout.curves.values())))
    assert re.search(r"At “book” it said \*\*NOUN.*now says \*\*VERB", outcome.verdict(before, after, table))


@pytest.mark.parametrize(
    ("arguments", "text"),
    [((1238.45,), "1,238"), ((999.7,), "1,000"), ((40.0,), "40"), ((-0.0, 2), "0.00"), ((0.0004, 2, "+"), "+0.0004")],
)
def test_numbers_are_written_as_people_write_them(arguments, text):
    assert charts.figure(*arguments) == text


def test_tokens_stay_text():
    shown = tokens.markup(['<img src=x onerror="1">'], titles=['"><b>'], note="<i>")
    assert "<img" not in shown and "<b>" not in shown and "<i>" not in shown
