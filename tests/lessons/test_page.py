import pytest
from streamlit.testing.v1 import AppTest

from seqviz import paths
from seqviz.lessons import gaps, mistakes
from seqviz.runs.workspace import Workspace
from seqviz.ui.learn import LESSONS, backprop, cells


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """One visit for all the tests, since a first run is slow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQVIZ_HOME", str(tmp_path_factory.mktemp("home")))
        app = AppTest.from_file(str(paths.APP / "app.py"), default_timeout=120)
        app.session_state["workspace"] = Workspace()
        app.session_state["learn-puzzle"] = list(gaps.PUZZLES)[1]  # the quickest to train
        return app.run().switch_page("pages/learn.py").run()


def turn_to(app, lesson):
    app.query_params["lesson"] = lesson
    return app.run()


def told(app):
    assert not app.exception and not app.error
    return " ".join(each.value for each in app.main.markdown).replace("\\", "")


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_link_opens_each_lesson(app, lesson):
    assert ("Try it." in told(turn_to(app, lesson))) == (lesson != "glossary")
    assert app.header[0].value == LESSONS[lesson].title


def test_a_stale_link_is_noticed(app):
    assert told(turn_to(app, "attention"))
    assert "not here" in app.toast[0].value


@pytest.mark.parametrize("lesson", ["state", "lstm", "gru", "order", "directions", "temperature"])
def test_odd_input_is_read_and_stays_text(app, lesson):
    turn_to(app, lesson)
    for text in ("<img src=x> **a** $b$ :red[c] 東京 🙂", "x", "  "):
        app.main.text_input[0].set_value(text).run()
        assert "Try it." in told(app)
        assert not any("<img" in each.proto.body for each in app.get("html"))


@pytest.mark.parametrize(("lesson", "holds"), [("lstm", cells.LSTM_HOLDS), ("gru", cells.GRU_HOLDS)])
def test_each_gate_can_be_held(app, lesson, holds):
    turn_to(app, lesson)
    for hold in holds:
        assert hold.consequence in told(app.main.radio[0].set_value(hold.label).run())


def test_each_stage_of_backpropagation_has_its_own_sums(app):
    turn_to(app, "backprop")
    sums = set()
    for stage in backprop.STAGES:
        app.session_state["learn-stage"] = stage
        assert told(app.run())
        sums.add(app.latex[0].value)
    assert len(sums) == len(backprop.STAGES)


def test_the_words_follow_the_result(app):
    turn_to(app, "gradients")
    for stretch, fate in {0.5: "vanished", 1.2: "survived", 3.0: "exploded"}.items():
        assert f"It has {fate}." in told(app.slider[0].set_value(stretch).run())

    turn_to(app, "order").text_input[0].set_value("a great film")
    assert "the same verdict too" in told(app.text_input[1].set_value("film a great").run())
    assert "different words" in told(app.text_input[1].set_value("a dull film").run())

    assert "agree on every word" in told(turn_to(app, "directions").text_input[0].set_value("I agree").run())

    turn_to(app, "mistake")
    for trap in mistakes.TRAPS:
        assert trap.reason in told(app.main.radio[0].set_value(trap.text).run())
