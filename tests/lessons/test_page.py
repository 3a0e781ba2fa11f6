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
        return app.run().switch_page("pages/learn.py").run()


def turn_to(app, lesson, **values):
    app.query_params = {"lesson": lesson, "puzzle": list(gaps.PUZZLES)[1], **values}  # the quickest to train
    return app.run()


def told(app):
    assert not app.exception and not app.error
    return " ".join(each.value for each in app.main.markdown).replace("\\", "")


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_link_opens_each_lesson(app, lesson):
    assert ("Try it." in told(turn_to(app, lesson))) == (lesson != "glossary")
    assert app.header[0].value == LESSONS[lesson].title


def test_a_stale_link_is_noticed(app):
    assert told(turn_to(app, "astrology"))
    assert "not here" in app.toast[0].value


@pytest.mark.parametrize("lesson", ["state", "lstm", "gru", "order", "directions", "temperature", "bottleneck"])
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
    sums = set()
    for stage in backprop.STAGES:
        assert told(turn_to(app, "backprop", stage=str(stage)))
        sums.add(app.main.markdown[-1].value)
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


def test_hand_set_weights_travel_in_the_link(app):
    start = "Say if there was any 1"
    assert "of 200" in told(turn_to(app, "by-hand", start=start))
    turn_to(app, "by-hand", start=start, weights='{"cell": "rnn", "rows": [[10, 10, 0]]}')
    assert "Solved" in app.success[0].value
    assert "of 200" in told(turn_to(app, "by-hand", start=start, weights='{"cell": "rnn", "rows": [[10]]}'))
    assert "could not be read" in app.toast[0].value


@pytest.mark.parametrize(("part", "claim"), [("Without U·h", "11 rounds"), ("Memory or attention", "can go back")])
def test_each_part_of_gates_today(app, part, claim):
    assert claim in told(turn_to(app, "today", part=part))
