import pandas as pd
import pytest

import seqviz
from seqviz import analysis
from tests.analysis.planted import sentences
from tests.builders import classifier, randomise

LABELS = ("a", "b", "c")


def test_confusion_and_mistakes_agree_with_predict():
    model = classifier(LABELS)
    randomise(model.network, spread=2)
    rows = pd.DataFrame({"text": [f"Zebra {text}" for text in sentences(60, 5)], "label": LABELS * 20})
    chances = model.predict(rows["text"])
    rows = rows.assign(predicted=chances.idxmax(axis=1), confidence=chances.max(axis=1))
    confusion, mistakes = analysis.errors(model, rows, count=5)

    counted = rows.value_counts(["label", "predicted"]).to_dict()
    assert confusion.set_index(["actual", "predicted"])["count"].to_dict() == counted
    assert confusion.attrs["accuracy"] == model.evaluate(rows)["accuracy"]
    worst = rows.query("label != predicted").nlargest(5, "confidence")
    assert (mistakes["before"] + mistakes["token"]).tolist() == worst["text"].tolist()
    assert mistakes["size"].tolist() == pytest.approx(worst["confidence"].tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (["not bad"], "no right answers"),
        (pd.DataFrame({"text": ["not bad"]}), "no column 'label'"),
        (pd.DataFrame({"text": ["not bad"], "label": ["neutral"]}), "no label 'neutral'"),
    ],
)
def test_data_with_no_usable_answers_is_refused(data, message):
    with pytest.raises(seqviz.InputError, match=message):
        analysis.errors(classifier(), data)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        (
            "translate-gru",
            {"source": ["I like cats.", "He is tall."], "target": ["Les chats me plaisent.", "Quel géant !"]},
        ),
        ("tagging-lstm", {"text": ["My e-mail (see www.x.com) ca n't wait now"], "tags": ["X X X X X X X X"]}),
        ("words-lstm", {"text": ["Qzxv said it's o'clock, and Mr. Zzyq's dog didn't go away today. " * 3]}),
    ],
)
def test_a_mistake_opens_on_its_own_word(name, rows):
    model = seqviz.load(name)
    passages = analysis.Passages.of(model, pd.DataFrame(rows))
    for passage in range(len(passages)):
        tokens = model.trace(passages.text(passage)).tokens
        for step, piece in enumerate(passages.pieces(passage)):
            assert piece.strip().lower().endswith(tokens[passages.locate(passage, step)].strip().lower())


def test_a_model_is_judged_on_no_other_corpus_unasked():
    with pytest.raises(seqviz.InputError, match="data='english-french' to download"):
        analysis.errors(seqviz.load("translate-gru"))
