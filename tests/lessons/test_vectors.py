import pytest
from torch.nn.functional import cosine_similarity

import seqviz
from seqviz.lessons import vectors


def nearest(name, word, trained=True):
    model = seqviz.load(name)
    table = model.network.tables[0] if trained else vectors.untrained(model)
    return vectors.neighbours(model, table, vectors.word_id(model, word))


def test_the_table_before_training_is_the_one_that_a_run_starts_from():
    model = seqviz.train("recall-5", hidden=4, epochs=1, rate=1e-9, seed=5)
    assert cosine_similarity(vectors.untrained(model), model.network.tables[0]).min() > 0.9999


@pytest.mark.parametrize("name", ["sentiment-lstm", "words-lstm"])
def test_a_bundled_table_still_shows_traces_of_that_start(name):
    model = seqviz.load(name)
    start, trained = vectors.untrained(model), model.network.tables[0]
    assert cosine_similarity(start, trained).mean() > 10 * cosine_similarity(start.roll(1, 0), trained).mean().abs()


def test_training_brings_words_together_that_the_task_treats_alike():
    assert nearest("sentiment-lstm", "awful", trained=False)["cosine"].max() < 0.5
    after = nearest("sentiment-lstm", "Awful")
    assert after["cosine"].min() > 0.8 and "awful" not in after["word"].tolist()
    assert (seqviz.load("sentiment-lstm").predict(after["word"])["negative"] > 0.5).all()
    assert "bad" in nearest("words-lstm", "good")["word"].tolist()
    assert "bad" not in nearest("sentiment-lstm", "good")["word"].tolist()


def test_an_unknown_word_is_refused():
    with pytest.raises(seqviz.InputError, match="no vector for 'zzyzx'"):
        nearest("words-lstm", "zzyzx")
