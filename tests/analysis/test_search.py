import numpy as np
import pytest

import seqviz
from seqviz import analysis
from seqviz.analysis import properties
from tests.analysis.planted import COUNTER, LETTERS, SURE, bracket_counter, bracketed, speller, wire


def test_the_planted_counter_is_found():
    table = analysis.find_units(bracket_counter(), "bracket depth", bracketed())
    assert table.loc[0, ["signal", "unit"]].tolist() == ["cell", COUNTER]
    assert table["score"][0] == pytest.approx(1, abs=1e-4)
    assert table.attrs["found"] and table.attrs["control"] < 0.3


def test_the_score_is_the_correlation_on_the_passages_held_out():
    model, texts = speller(cell="gru", bidirectional=True), bracketed(30)
    row = analysis.find_units(model, "bracket depth", texts).query("direction == 'backward'").iloc[0]
    values = np.concatenate([model.trace(text).signal("hidden", 0, "backward")[:, row["unit"]] for text in texts[1::2]])
    depths = np.concatenate([properties.bracket_depth(text) for text in texts[1::2]])
    assert row["score"] == pytest.approx(np.corrcoef(values, depths)[0, 1], abs=1e-4)


def test_it_says_so_when_no_unit_tracks_the_property():
    table = analysis.find_units(speller(), "bracket depth", bracketed())
    assert not table.attrs["found"] and table.attrs["probe"] < 0.5


def test_the_probe_sees_a_property_that_is_spread_over_units():
    model = speller(cell="rnn")
    for unit, letter in enumerate(LETTERS[:8]):
        wire(model, "hidden", unit, inputs={letter: SURE})
    table = analysis.find_units(model, analysis.pattern("[a-h]"), bracketed())
    assert not table.attrs["found"] and table.attrs["probe"] > 0.99


@pytest.mark.parametrize("used", [True, False])
def test_silencing_tells_whether_the_network_uses_the_unit(used):
    table = analysis.silencing(bracket_counter(used=used), "bracket depth", COUNTER, bracketed(), signal="cell")
    assert table.attrs["used"] is used
    assert (table["change"][0] > 1e-6) == used


def test_the_bundled_code_model_has_a_unit_for_indentation_and_none_for_negation():
    model = seqviz.load("code-lstm")
    passages = analysis.Passages.of(model, "code", tokens=15_000)
    assert analysis.find_units(model, analysis.pattern("^ +"), passages).attrs["found"]
    assert not analysis.find_units(model, "after a negation", passages).attrs["found"]


def test_a_property_that_the_text_lacks_is_refused():
    with pytest.raises(seqviz.InputError, match="changes in 0 of the 120"):
        analysis.find_units(speller(), "inside quotes", bracketed())


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("inside quotes", """f("a", 'b') it's""", "0011000110000000"),
        ("inside quotes", '"""a "b"', "00000110"),
        ("bracket depth", ")a([b])", "0012210"),
        ("position in the line", "ab\ncde", "120123"),
        ("after a negation", "isn't bad, no", "0000011110000"),
        ("after a negation", "a knot too", "0000000000"),
    ],
)
def test_each_property(name, text, values):
    assert analysis.PROPERTIES[name](text).tolist() == list(map(int, values))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("(a", "not a regular expression"),
        ("(?R)", "not a regular expression"),
        ("", "from 1 to 200"),
        ("(a{999}){999}", "too large"),
        ("(" * 30 + "a" + "+)" * 30, "too large"),
        ("(a|aa)+$", "too long"),
    ],
)
def test_a_pattern_that_is_wrong_or_endless_is_refused(monkeypatch, expression, message):
    monkeypatch.setattr(properties, "SECONDS", 0.05)
    with pytest.raises(seqviz.InputError, match=message):
        analysis.pattern(expression)("a" * 60 + "b")
