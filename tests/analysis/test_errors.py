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
