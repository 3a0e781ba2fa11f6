import numpy as np
import pytest

import seqviz
from seqviz.player.payload import payload
from tests.builders import classifier
from tests.player.traces import TEXT, hand_written


def test_an_edit_is_drawn_with_its_difference_in_one_order_of_units():
    before, after = (classifier().trace(TEXT, edits) for edits in ([], [seqviz.Clamp("forget", 0.0, steps=[2])]))
    both = seqviz.side_by_side(before, after)
    [difference] = both.differences
    np.testing.assert_array_equal(difference.signal("cell"), after.signal("cell") - before.signal("cell"))
    assert (difference.name, difference.notes) == ("edited − tiny", ("They first differ at step 3.",))
    orders = [model["passes"][0]["orders"] for model in payload(both.traces, both.differences)["models"]]
    assert orders == [orders[0]] * 3


def test_different_inputs_line_up_step_by_step():
    both = seqviz.side_by_side(classifier().trace("not good at all"), classifier().trace("not bad at"))
    drawn = payload(both.traces, both.differences)
    assert drawn["labels"] == ["not", "·", "at", "all"]
    assert [model["name"] for model in drawn["models"]] == ["A: tiny", "B: tiny", "B − A"]
    assert both.differences[0].tokens == ["not", "good→bad", "at"]


def test_models_that_do_not_match_say_why_they_have_no_difference(tmp_path):
    both = seqviz.side_by_side(classifier().trace(TEXT), hand_written(), names=["theirs", "mine"])
    assert not both.differences and "No difference from theirs" in both.traces[1].notes[0]
    both.save(tmp_path / "both.svg", panel="h")
    assert ">mine<" in (tmp_path / "both.svg").read_text("utf-8")


def test_a_notebook_view_is_well_under_a_megabyte():
    assert len(seqviz.side_by_side(hand_written(), hand_written())._repr_html_()) < 550_000


@pytest.mark.parametrize(
    ("traces", "names", "message"),
    [
        ([hand_written()], None, "from 2 to"),
        ([hand_written(), "x"], None, "not a str"),
        ([hand_written()] * 2, "ab", "one name"),
    ],
)
def test_bad_arguments_are_named(traces, names, message):
    with pytest.raises(seqviz.InputError, match=message):
        seqviz.side_by_side(*traces, names=names)
