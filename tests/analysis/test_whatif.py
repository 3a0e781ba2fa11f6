import numpy as np
import pytest

import seqviz
from seqviz import analysis
from tests.builders import classifier

TEXT = "the film was not bad"


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_patching_in_a_state_is_having_read_the_other_start(cell):
    model = classifier(cell=cell)
    patched = model.trace(TEXT, analysis.patch(model.trace("all good"), 1, steps=[2]))
    np.testing.assert_allclose(
        patched.signal("hidden")[3:], model.trace("all good not bad").signal("hidden")[2:], atol=1e-6
    )


@pytest.mark.parametrize("units", [None, [1, 3]])
def test_patching_a_trace_with_itself_changes_nothing(units):
    model = classifier(layers=2, bidirectional=True)
    before = model.trace(TEXT)
    after = model.trace(TEXT, analysis.patch(before, 2, units, steps=[2], layer=0, direction="backward"))
    assert analysis.changes(before, after)["moved"].max() < 1e-6
    last = analysis.prediction_changes(before, after).iloc[-1]
    assert last["after"] == pytest.approx(last["before"], abs=1e-6)


def test_silencing_zeroes_the_chosen_units_and_changes_only_what_follows():
    model = classifier()
    before = model.trace(TEXT)
    after = model.trace(TEXT, analysis.silence(before, [1], steps=[2]))
    assert [np.argwhere(after.signal(name) == 0).tolist() for name in ("cell", "hidden")] == [[[2, 1]]] * 2
    forget = analysis.changes(before, after).query("signal == 'forget'")
    assert (forget["moved"] > 1e-6).tolist() == [False, False, False, True, True]
    np.testing.assert_allclose(forget["before"], before.signal("forget").mean(1), atol=1e-6)


@pytest.mark.parametrize(
    ("text", "step", "word", "swapped"),
    [("It was  BAD!", 2, "good", "It was  good!"), ("it isn't bad", 2, "very", "it is very bad"), ("a b", 0, "", " b")],
)
def test_a_swap_leaves_the_rest_as_typed(text, step, word, swapped):
    assert analysis.swap(classifier().trace(text), text, step, word) == swapped


def test_traces_of_different_lengths_are_compared_as_far_as_both_go():
    model = classifier()
    table = analysis.prediction_changes(model.trace("not bad"), model.trace("not bad at all"))
    assert table["before"].isna().tolist() == [False, False, True, True]
    assert table["after"].notna().all()


def test_a_patch_from_a_step_that_is_not_there_is_refused():
    with pytest.raises(seqviz.InputError, match="no step 9"):
        analysis.patch(classifier().trace(TEXT), 9)
