import json
import logging
import os

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqviz
from seqviz import InputError
from tests.formats.foreign import IDS, ROWS, asked, close, noted, raw

os.environ.setdefault("KERAS_BACKEND", "torch")
keras = pytest.importorskip("keras")
L = keras.layers
logging.getLogger("absl").setLevel(logging.ERROR)  # it calls .h5 a legacy format at every save
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:Do not use the `random`", "ignore:Layer .* mask"
)


def randomised(model):
    rng = np.random.default_rng(0)
    for weight in model.weights:
        weight.assign(rng.uniform(0.3 if "variance" in weight.name else -0.7, 0.7, weight.shape).astype("float32"))
    return model


def sequential(*layers, **embedding):
    return randomised(
        keras.Sequential([keras.Input((None,), dtype="int32"), L.Embedding(ROWS, 4, **embedding), *layers])
    )


def answer(model, sequence=IDS):
    return keras.ops.convert_to_numpy(model(sequence[None]))


@pytest.fixture
def through(tmp_path):
    def through(model, suffix=".keras", **corrections):
        path = tmp_path / f"model{suffix}"
        if suffix == ".old-weights.h5":  # as Keras 2 laid them out
            with h5py.File(path, "w") as file:
                keras.src.legacy.saving.legacy_h5_format.save_weights_to_hdf5_group(file, model)
        else:
            (model.save_weights if suffix == ".weights.h5" else model.save)(path)
        return seqviz.load(path, **{"defaults": True} | corrections)

    return through


@st.composite
def architectures(draw):
    def either(*options):
        return draw(st.sampled_from(options))

    layers, pool = [], either(None, None, L.GlobalAveragePooling1D, L.GlobalMaxPooling1D)
    for is_last in either([True], [False, True]):
        kind, options = either((L.SimpleRNN, {}), (L.LSTM, {}), (L.GRU, {}), (L.GRU, {"reset_after": False}))
        if kind is not L.SimpleRNN:
            options = options | {"recurrent_activation": either("sigmoid", "hard_sigmoid")}
        way = either("forward", "backward", "concat", "concat", "sum", "ave")
        layer = kind(
            either(1, 3, 5),
            activation=either("tanh", "relu"),
            use_bias=either(True, False),
            go_backwards=way == "backward",
            return_sequences=bool(pool) or not is_last,
            **options,
        )
        merge = "concat" if is_last and pool is L.GlobalMaxPooling1D else way
        layers += [layer if way.endswith("ward") else L.Bidirectional(layer, merge), L.Dropout(0.5)]
        layers += either([], [L.BatchNormalization()]) if not (is_last and pool) else []
    layers += [pool()] if pool else []
    layers += either([], [L.Dense(4, "tanh")], [L.Dense(4), L.ReLU()], [L.Activation("relu")], [L.LayerNormalization()])
    return sequential(*layers, *either([L.Dense(3, "softmax")], [L.Dense(2, use_bias=False), L.Softmax()]))


@settings(max_examples=30)
@given(architectures(), st.sampled_from([".keras", ".h5"]))
def test_whole_models_give_kerass_answers(through, model, suffix):
    close(through(model, suffix).predict([IDS]), answer(model))


@pytest.mark.parametrize("suffix", [".weights.h5", ".old-weights.h5"])
def test_weights_alone_with_corrections(through, suffix):
    both = L.Bidirectional(L.GRU(3, return_sequences=True))
    model = sequential(both, L.LSTM(5, return_sequences=True), L.GlobalMaxPooling1D(), L.Dense(4, "relu"), L.Dense(2))
    close(raw(through(model, suffix)), answer(model))
    unusual = {"recurrent_activation": "hard_sigmoid", "reset_after": False, "use_bias": False, "go_backwards": True}
    model = sequential(L.GRU(3, **unusual), L.Dense(2))
    questions = asked(lambda: through(model, suffix, defaults=None))
    assert {"activation", "gate_activation", "reset_after", "backward", "readout"} <= questions.keys()
    corrected = through(model, suffix, gate_activation="hard_sigmoid", reset_after=False, backward=True)
    close(raw(corrected), answer(model))


def test_hard_sigmoid_is_that_of_the_keras_that_saved_the_file(through, tmp_path):
    model = sequential(L.LSTM(3, recurrent_activation="hard_sigmoid"), L.Dense(2))
    twin = sequential(L.LSTM(3, recurrent_activation=lambda x: keras.ops.clip(0.2 * x + 0.5, 0, 1)), L.Dense(2))
    for suffix in (".h5", ".old-weights.h5"):
        through(model, suffix)
        with h5py.File(tmp_path / f"model{suffix}", "r+") as file:
            file.attrs["keras_version"] = "2.2.4"
        close(raw(seqviz.load(tmp_path / f"model{suffix}", defaults=True)), answer(twin))


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_functional_nested_and_stateful_models(through, suffix):
    ids = keras.Input((7,), batch_size=1, dtype="int32")
    inner = keras.Sequential([L.Embedding(ROWS, 4), L.RNN(L.GRUCell(3), return_sequences=True, stateful=True)])
    _, hidden, _ = L.LSTM(5, return_state=True, return_sequences=True)(L.TimeDistributed(L.Dense(2))(inner(ids)))
    model = randomised(keras.Model(ids, L.Dense(1, "sigmoid")(hidden)))
    inner.layers[1].reset_state()
    imported = through(model, suffix)
    close(imported.predict([IDS])[["1"]], answer(model))


def test_masked_ids_are_skipped(through):
    model = sequential(L.Bidirectional(L.LSTM(3)), L.Dense(2, "softmax"), mask_zero=True)
    close(through(model).predict("0 0 3 0 4 1 0"), answer(model, np.array([0, 0, 3, 0, 4, 1, 0])))


def test_a_simple_rnn_with_a_sigmoid(through):
    model = sequential(L.SimpleRNN(3, activation="sigmoid"), L.Dense(2, "softmax"))
    close(through(model).predict([IDS]), answer(model))


def test_a_live_model_is_read_as_its_file_is():
    model = sequential(L.GRU(3, return_sequences=True), L.GlobalAveragePooling1D(), L.Dense(2, "softmax"))
    close(seqviz.load(model).predict([IDS]), answer(model))
    close(seqviz.trace(model, IDS).signal("hidden"), answer(keras.Model(model.inputs[0], model.layers[1].output))[0])
    with pytest.raises(InputError, match="no weights yet"):
        seqviz.load(keras.Sequential([L.GRU(3)]))


def test_numbers_are_masked_normalised_and_named(through):
    x, scaler = np.random.default_rng(0).normal(50, 9, (6, 2)).astype("f"), L.Normalization()
    model = randomised(keras.Sequential([keras.Input((None, 2)), L.Masking(-1.0), scaler, L.LSTM(3), L.Dense(1)]))
    scaler.adapt(x[None])
    padded = np.vstack([x, -np.ones((3, 2), "f")])
    imported = through(model, defaults=None, channels="load, heat")
    close(imported.predict([padded]), answer(model, padded))
    close(imported.trace(padded).channels["heat"], x[:, 1])


def test_a_scaling_that_is_code_is_asked_about(through):
    model = randomised(keras.Sequential([keras.Input((None, 2)), L.Lambda(lambda x: x / 9), L.LSTM(3), L.Dense(1)]))
    assert "inputs" in asked(lambda: through(model, defaults=None))


def test_a_tagger_answers_at_each_step(through):
    model = sequential(L.Bidirectional(L.GRU(3, return_sequences=True)), L.TimeDistributed(L.Dense(4, "softmax")))
    close(through(model).predict([IDS]), answer(model)[0])


@pytest.mark.parametrize(("layer", "task"), [(L.LSTM, "generate"), (lambda n: L.Bidirectional(L.LSTM(n)), "window")])
def test_a_model_of_the_next_character(through, layer, task):
    model = randomised(keras.Sequential([keras.Input((7, ROWS)), layer(3), L.Dense(ROWS, "softmax")]))
    imported = through(model, alphabet="abcdefghijkl")
    chances = answer(model, np.eye(ROWS, dtype="float32")[IDS])[0]
    best = imported.predict("dbebfjc").iloc[0]
    assert (imported.task.name, best["next"]) == (task, "abcdefghijkl"[chances.argmax()])
    assert best["probability"] == pytest.approx(chances.max(), abs=1e-5)


@pytest.mark.parametrize(("loss", "task"), [("mse", "outputs"), ("sparse_categorical_crossentropy", "classify")])
def test_the_loss_says_what_plain_outputs_are(through, loss, task):
    model = sequential(L.GRU(3), L.Dense(2))
    model.compile("sgd", loss)
    assert through(model).task.name == task


def test_layers_that_cannot_be_rebuilt_leave_the_gates(through):
    ids = keras.Input((None,), dtype="int32")
    vectors = L.Embedding(ROWS, 4)(ids)
    top = L.GRU(3, return_sequences=True)(vectors)
    pooled = L.GlobalAveragePooling1D()(L.Concatenate(name="skip")([top, vectors]))
    imported = through(randomised(keras.Model(ids, L.Dense(2)(pooled))))
    close(imported.trace(IDS).signal("hidden"), answer(keras.Model(ids, top))[0])
    assert (imported.task.name, "skip (Concatenate)" in noted(imported, "Left out")[0]) == ("bare", True)

    model = sequential(L.Conv1D(6, 3), L.LSTM(3), L.Dense(2, "softmax"))
    close(through(model).predict(answer(keras.Model(model.inputs[0], model.layers[1].output))), answer(model))


def test_a_decoder_is_not_stacked_on_its_encoder(through):
    source, target = keras.Input((None, 3)), keras.Input((None, 3))
    _, state = L.GRU(3, return_state=True, name="reader")(source)
    model = randomised(keras.Model([source, target], L.Dense(2)(L.GRU(3, name="writer")(target, initial_state=state))))
    assert noted(through(model, defaults=None), "Left out: the layers writer.")
    assert "zero_state" in asked(lambda: through(model, layers="writer", defaults=None))


def test_an_unknown_activation_names_its_layer(through):
    with pytest.raises(InputError, match=r"layer 'odd'.*'selu'"):
        through(sequential(L.LSTM(3, activation="selu", name="odd")))


def test_a_lambda_is_not_run(through, tmp_path):
    through(sequential(L.LSTM(3), L.Lambda(lambda x: 2 * x, name="twice"), L.Dense(2)), ".h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][3]["config"]["function"] = "not even code"
        file.attrs["model_config"] = json.dumps(config)
    assert noted(seqviz.load(tmp_path / "model.h5"), "Left out: twice (Lambda)")
