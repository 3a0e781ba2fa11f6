import pandas as pd
import pytest
import torch
from hypothesis import given

import seqviz
from seqviz.tasks.files import OwnData
from tests.tasks.tiny import close, shapes, tiny


@given(shapes)
def test_a_name_unrolls_from_its_category_in_letters_alone(shape):
    model = tiny("names", **shape)
    reading = model.read(" old  ORCISH : Gr", temperature=0)
    assert (reading.tokens[:3], reading.given) == (["Old Orcish", "G", "r"], 3)
    assert list(reading.text) == reading.tokens[1:]
    logits, written = model.network(reading.batch)[0, 2:-1], reading.batch.inputs[0, 3:]
    logits[:, [0, 2, 3]] = -torch.inf  # the unknown token and the two categories
    close(logits[range(len(written)), written], logits.amax(-1))


def test_each_name_is_taught_from_its_category_to_the_end_token():
    model = tiny("names")
    examples = model.task.examples(pd.DataFrame({"category": ["Elvish"], "name": ["Ug"]}), model.settings)
    assert model.task.spell(examples.inputs) == ["<Elvish>", "U", "g"]
    assert model.task.spell(examples.targets) == ["U", "g", "<end>"]


def test_a_repeated_category_gives_several_names():
    assert tiny("names").predict(["Elvish"] * 5)["name"].nunique() > 1


def test_an_unknown_category_lists_the_known_ones():
    with pytest.raises(seqviz.InputError, match=r"Did you mean 'Elvish'\? Choose from: Elvish, Old Orcish"):
        seqviz.trace(tiny("names"), "Elfish")


def test_a_file_has_one_spelling_for_each_category():
    kinds = ["Cat", "Cat", "cat ", "Dog"] * 10 + ["Fish"]
    rows = pd.DataFrame({"called": [f"Rex{n}" for n in range(41)], "animal": kinds})
    corpus = OwnData.of(rows, "names").corpus()
    assert set(corpus.train["category"]) == set(corpus.test["category"]) == {"Cat", "Dog"}
    assert corpus.skipped == {"a category with fewer than 3 different names": 1}
