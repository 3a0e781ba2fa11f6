"""Text through Keras's own Tokenizer, pad_sequences and masks."""

import os
import pickle

import numpy as np
import pytest

import seqviz
import seqviz.analysis
from tests.formats.foreign import ROWS, asked, close

os.environ.setdefault("KERAS_BACKEND", "torch")
pytest.importorskip("keras")
from tests.formats.test_keras import L, keras, pytestmark, randomised  # noqa: F401

TEXTS = ["Not bad!", "the film was good, zebra", "it's not good at all, the film was bad"]
OTHERS = ["good", "Yak: the film", "bad film, not at all good; it's not the film"]
SEQUENCES = {"return_sequences": True}
STACKS = {
    "plain": lambda: [L.LSTM(3)],
    "max": lambda: [L.GRU(8, **SEQUENCES), L.GlobalMaxPooling1D()],
    "both, max": lambda: [L.Bidirectional(L.LSTM(4, **SEQUENCES)), L.GlobalMaxPooling1D()],
    "mean": lambda: [L.GRU(3, **SEQUENCES), L.GlobalAveragePooling1D()],
    "stacked": lambda: [L.LSTM(3, **SEQUENCES), L.Dense(3), L.GRU(3)],
    "both, stacked": lambda: [L.Bidirectional(L.GRU(3, **SEQUENCES)), L.Bidirectional(L.LSTM(3))],
    "backward, stacked": lambda: [L.GRU(3, go_backwards=True, **SEQUENCES), L.SimpleRNN(3)],
}


@pytest.fixture(scope="module")
def words():
    from keras.src.legacy.preprocessing.text import Tokenizer

    tokenizer = Tokenizer(num_words=ROWS, oov_token="<OOV>")
    tokenizer.fit_on_texts(["The film was not bad at all.", "It's good, the end!"])
    return tokenizer


def network(stack, steps=6, mask_zero=True):
    layers = [keras.Input((steps,), dtype="int32"), L.Embedding(ROWS, 4, mask_zero=mask_zero), *STACKS[stack]()]
    return randomised(keras.Sequential([*layers, L.Dense(2, "softmax")]))


def theirs(model, words, texts, **padding):
    return keras.ops.convert_to_numpy(model(keras.utils.pad_sequences(words.texts_to_sequences(texts), 6, **padding)))


@pytest.mark.parametrize("side", ["pre", "post"])
@pytest.mark.parametrize("stack", STACKS)
def test_masks_are_followed_as_far_as_keras_follows_them(words, stack, side):
    model = network(stack)
    imported = seqviz.load(model, words, examples=zip(TEXTS, theirs(model, words, TEXTS, padding=side), strict=True))
    close(imported.predict(OTHERS), theirs(model, words, OTHERS, padding=side))
    trace = imported.trace(OTHERS[1])
    close(trace.readout.curves["1"][-1:], theirs(model, words, OTHERS[1:2], padding=side)[:, 1])


@pytest.mark.parametrize("cut", ["pre", "post"])
@pytest.mark.parametrize("side", ["pre", "post"])
def test_either_end_is_padded_and_either_is_cut(words, tmp_path, side, cut):
    (tmp_path / "tokenizer.pickle").write_bytes(pickle.dumps(words))
    model, ends = network("plain", None, mask_zero=False), {"pre": "before", "post": "after"}
    model.save(tmp_path / "model.keras")
    expected = theirs(model, words, TEXTS + OTHERS, padding=side, truncating=cut)
    found = seqviz.load(tmp_path / "model.keras", examples=zip(TEXTS, expected, strict=False))
    told = seqviz.load(model, tmp_path / "tokenizer.pickle", padding=ends[side], truncate=ends[cut], length=6)
    for imported in (found, told):
        close(imported.predict(TEXTS + OTHERS), expected)


def test_the_side_is_asked_and_the_cut_only_of_a_long_text(words):
    model = network("plain", mask_zero=False)
    assert asked(lambda: seqviz.load(model, words).trace("good"))["padding"].default == "before"
    imported = seqviz.load(model, words, padding="after")
    close(imported.predict("good"), theirs(model, words, ["good"], padding="post"))
    assert asked(lambda: imported.predict(TEXTS))["truncate"].default == "before"


@pytest.mark.parametrize("stack", ["both, max", "stacked"])
def test_padded_ids_need_no_answers(stack, tmp_path):
    model, ids = network(stack), np.array([[0, 0, 3, 4, 5, 0], [3, 0, 0, 4, 5, 6]])
    seqviz.load(model).save(tmp_path / "saved.safetensors")
    imported = seqviz.load(tmp_path / "saved.safetensors")
    close(imported.predict(list(ids)), keras.ops.convert_to_numpy(model(ids)))
    first = imported.trace(ids[0]).passes[0]
    assert (first.start, len(first.signals["hidden"])) == (2, 3)
    imported.trace(ids[0]).save(tmp_path / "shown.html")
    assert len(seqviz.analysis.attribution(imported, ids[0])) == 6
    with pytest.raises(seqviz.InputError, match="not within it"):
        imported.trace(ids[1])


def test_a_keras_that_keeps_its_mask(words):
    model = network("stacked", None)
    unpadded = keras.ops.convert_to_numpy(model(np.array([[3, 4, 5]])))
    close(seqviz.load(model, masked_layers="all").predict([[0, 3, 4, 5, 0]]), unpadded)


def test_weights_alone_do_not_say_whether_zero_is_masked(words, tmp_path):
    model = network("plain")
    model.save_weights(path := tmp_path / "model.weights.h5")
    ids = np.array([[3, 4, 5, 6, 7, 8], [0, 0, 0, 3, 4, 5]])
    expected = keras.ops.convert_to_numpy(model(ids))
    imported = seqviz.load(path, examples=[(ids[0], expected[0])])
    assert "mask_zero" in asked(lambda: imported.predict([ids[1]]))
    close(seqviz.load(path, examples=zip(ids, expected, strict=True)).predict(list(ids)), expected)


def test_a_model_of_the_next_word_reads_a_padded_window(words):
    layers = [keras.Input((6,), dtype="int32"), L.Embedding(ROWS, 4), L.LSTM(3), L.Dense(ROWS, "softmax")]
    model = randomised(keras.Sequential(layers))
    imported = seqviz.load(model, words, examples=zip(TEXTS, theirs(model, words, TEXTS), strict=True))
    close(imported.predict(OTHERS)["probability"], theirs(model, words, OTHERS).max(1))
