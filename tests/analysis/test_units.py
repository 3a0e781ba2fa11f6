import numpy as np
import pytest

import seqviz
from seqviz import analysis
from seqviz.analysis import model_subject, scanning
from tests.analysis.planted import COUNTER, SURE, bracket_counter, bracketed, sentences, speller, wire
from tests.builders import classifier


def test_a_counter_is_highest_at_the_deepest_bracket():
    texts = ["ab(c)d", "a(b(c(d)))e", "((a))", "abc"]
    table = analysis.contexts(bracket_counter(), COUNTER, texts, signal="cell", count=2).query("end == 'highest'")
    assert table[["passage", "before", "token"]].to_numpy().tolist() == [[1, "a(b(c", "("], [2, "(", "("]]
    np.testing.assert_allclose(table["values"].iloc[1], [1, 2, 2, 1, 0], atol=1e-5)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("values_per_batch", [400, 10**6])
def test_a_scan_sees_what_the_trace_of_each_passage_sees(monkeypatch, direction, values_per_batch):
    monkeypatch.setattr(scanning, "VALUES_PER_BATCH", values_per_batch)
    monkeypatch.setattr(model_subject, "WIDE_BATCH", 20)
    model, texts = classifier(layers=2, bidirectional=True), [sentences(1, n, n)[0] for n in range(1, 12)]
    peaks = sorted((model.trace(text).signal("cell", 1, direction)[:, 3].max() for text in texts), reverse=True)
    table = analysis.contexts(model, 3, texts, signal="cell", direction=direction, count=4)
    np.testing.assert_allclose(table["value"][:4], peaks[:4], atol=1e-6)
    for row in table.itertuples():
        seen = model.trace(texts[row.passage]).signal("cell", 1, direction)[row.step, 3]
        assert row.value == row.values[row.focus] == pytest.approx(seen, abs=1e-6)


def test_saturation_counts_the_tokens_that_shut_and_open_a_gate():
    model = speller()
    wire(model, "input", 1, inputs={"a": SURE, "b": -SURE})
    table = analysis.saturation(model, ["aab", "accbc"]).set_index(["gate", "unit"])
    assert table.loc[("input", 1)].tolist() == [2 / 8, 3 / 8]
    assert len(table) == 3 * 8


def test_a_span_finds_the_passage_that_repeats_it():
    model, texts = speller(cell="gru"), [*bracketed(40), "ponmabcdlk"]
    found = analysis.similar(model, model.trace("ponmabcd"), 4, 8, texts).iloc[0]
    assert (found["passage"], found["step"], found["token"]) == (40, 4, "abcd")
    assert found["value"] == pytest.approx(1, abs=1e-5)


def test_progress_rises_to_the_end(monkeypatch):
    monkeypatch.setattr(scanning, "VALUES_PER_BATCH", 4000)
    seen = []
    analysis.saturation(speller(), bracketed(), progress=lambda _, done: seen.append(done))
    assert len(seen) > 4 and seen == sorted(seen) and seen[-1] == 1


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: analysis.contexts(model, 8, ["ab"]), "no unit 8"),
        (lambda model: analysis.contexts(model, 0, ["ab"], signal="cell"), "no signal 'cell'"),
        (lambda model: analysis.contexts(model, 0, ["ab"], layer=1), "no layer 1"),
        (lambda model: analysis.contexts(model, 0, []), "nothing to read"),
        (lambda model: analysis.contexts(model, 0, "code"), "for the task 'generate'"),
        (lambda model: analysis.saturation(model, ["ab"]), "no gates"),
        (lambda model: analysis.similar(model, model.trace("abc"), 0, 3, ["ab"]), "shorter span"),
        (lambda model: analysis.similar(model, model.trace("abc"), 2, 9, ["ab"]), "Choose a span"),
    ],
)
def test_a_question_with_no_answer_is_refused(ask, message):
    with pytest.raises(seqviz.InputError, match=message):
        ask(speller(cell="rnn"))
