import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import seqviz
from seqviz.data.tokenizer import Tokenizer
from seqviz.model import Model
from seqviz.nets.architecture import Architecture, Embedding, Layer
from seqviz.nets.network import Batch, Network
from seqviz.tasks import task_named
from seqviz.tasks.files import OwnData
from seqviz.tasks.writing import Sampler, Sampling
from tests.builders import randomise, torch_twin
from tests.tasks.tiny import ROWS, close, shapes, tiny

kinds = st.sampled_from(["character", "word", "subword"])


def twin_scores(model, ids):
    """Log-probabilities of the next token from PyTorch's own layers."""
    network = model.network
    top, _ = torch_twin(network)(network.tables[0][torch.tensor(ids)])
    return (top @ network.output["weight"].T + network.output["bias"]).log_softmax(-1)


@given(shapes, kinds, st.integers(1, 4))
def test_each_written_token_is_among_the_likeliest_of_the_teacher_forced_trace(shape, tokens, top_k):
    model = tiny("generate", tokens=tokens, **shape)
    trace = seqviz.trace(model, "the cat", length=12, temperature=3, top_k=top_k, seed=shape["seed"])
    assert len(trace.tokens) == trace.given + 12
    assert trace.readout.summary.startswith("the cat")
    logits = model.network(Batch(torch.tensor([trace.ids]), torch.tensor([len(trace.ids)])))[0]
    logits[:, 0] = -torch.inf  # the unknown token is never written
    for step in range(trace.given, len(trace.ids)):
        assert logits[step - 1, trace.ids[step]] >= logits[step - 1].topk(top_k).values[-1] - 1e-5


def test_the_gates_of_written_text_are_those_of_reading_it():
    model = tiny("generate")
    written = seqviz.trace(model, "the ", length=30, seed=3)
    assert "".join(written.tokens) == written.readout.summary
    close(written.signal("forget"), seqviz.trace(model, written.readout.summary).signal("forget"))


def test_the_seed_decides_the_text():
    model = tiny("generate")
    first, again, other = (model.read("the", length=40, seed=seed).text for seed in (1, 1, 2))
    assert first == again != other
    assert len({model.read("the", length=40, seed=seed, temperature=0).text for seed in (1, 2)}) == 1


@pytest.mark.parametrize(
    ("temperature", "top_k", "weights"), [(1, 0, [1, 2, 4]), (0.5, 0, [1, 4, 16]), (1, 2, [0, 1, 2])]
)
def test_tokens_are_drawn_as_often_as_their_tempered_chance(temperature, top_k, weights):
    pick = Sampler(Sampling(temperature=temperature, top_k=top_k), barred=[3])
    counts = np.bincount([pick(torch.tensor([1.0, 2, 4, 100]).log()) for _ in range(4000)], minlength=4)
    np.testing.assert_allclose(counts / 4000, np.array([*weights, 0]) / sum(weights), atol=0.025)


def test_writing_reads_each_token_once(monkeypatch):
    model, read = tiny("generate"), []
    embed = model.network.embed
    monkeypatch.setattr(model.network, "embed", lambda ids: read.append(ids.numel()) or embed(ids))
    model.read("the", length=500)
    assert sum(read) == 3 + 499


def test_surprise_and_choices_match_pytorch():
    model = tiny("generate")
    trace = seqviz.trace(model, "the cat")
    scores = twin_scores(model, trace.ids)
    close(trace.readout.curves["surprise"], [np.nan, *(-scores[range(6), trace.ids[1:]])])
    close([best[0][1] for best in trace.readout.choices], scores.exp().amax(-1))
    answer = model.predict("the cat").iloc[0]
    assert answer["next"] == model.task.tokenizer.vocabulary[scores[-1].argmax()]


def test_held_out_text_is_scored_in_windows_of_256_from_a_zero_state():
    model, text = tiny("generate"), "the cat sat on the mat. " * 25
    [ids] = model.task.tokenizer.encode([text])
    ids, total = ids.tolist(), 0.0
    for start in range(0, len(ids) - 1, 256):
        window = ids[start : start + 257]
        total -= twin_scores(model, window[:-1])[range(len(window) - 1), window[1:]].sum()
    close(model.evaluate(pd.DataFrame({"text": [text]}))["loss"], total / (len(ids) - 1))


@pytest.mark.parametrize("name", ["generate", "window"])
@given(seed=st.integers(0, 999), length=st.integers(2, 80))
def test_a_moved_window_still_has_the_next_token_as_its_target(name, seed, length):
    model = tiny(name, max_length=length)
    examples = model.task.examples(ROWS[name], model.settings, training=True)
    moved = model.task.epoch(examples, np.random.default_rng(seed))
    assert len(moved) == len(examples)
    batch, text = moved.batch(np.arange(len(moved))), "\n".join(ROWS[name]["text"])
    for inputs, targets in zip(batch.inputs.tolist(), batch.targets.reshape(len(moved), -1).tolist(), strict=True):
        assert model.task.join([*inputs, targets[-1]]) in text
        assert len(targets) == 1 or targets[:-1] == inputs[1:]


def test_a_window_model_writes_from_its_window_alone():
    model = tiny("window", bidirectional=True)
    long, short = (model.read(prompt, length=20) for prompt in ("a dog ran on the mat", " the mat"))
    assert long.text[-20:] == short.text[-20:]
    assert "".join(long.tokens) == long.text[-8:]
    close(model.trace("the cat sat").readout.choices[-1][0][1], model.predict("the cat sat")["probability"][0])


def test_words_are_joined_as_people_write_them():
    task = tiny("generate", tokens="word").task
    [ids] = task.tokenizer.encode(["dog didn't sit, it ran!"])
    assert task.join(ids.tolist(), "The ") == "The dog didn't sit, it ran!"


def imported(tokenizer, **parts):
    shape = {"tables": [Embedding(rows=3, width=2)], "layers": [Layer(cell="gru", units=4)], "outputs": 3, **parts}
    network = randomise(Network(Architecture(readout="steps", **shape)))
    return Model("imported", network, task_named("generate")(tokenizer=tokenizer))


def test_an_imported_model_with_no_vocabulary_writes_ids():
    model = imported(None, outputs=5)
    trace = seqviz.trace(model, np.array([2, 0]), length=30, temperature=3)
    assert trace.readout.summary == " ".join(map(str, trace.ids))
    assert set(trace.ids) == {0, 1, 2}
    assert model.predict([[2, 0]])["text"][0].startswith("2 0 ")


def test_an_imported_model_with_no_unknown_token_may_write_every_token():
    model = imported(Tokenizer(kind="character", vocabulary=("a", "b", "c"), unknown=None))
    assert set(model.read("a", length=60, temperature=3).text[1:]) == set("abc")
    assert model.evaluate(pd.DataFrame({"text": ["abcabc"]}))["loss"] > 0


@pytest.mark.parametrize(
    ("parts", "given", "message"),
    [
        ({"tables": [], "features": 3}, np.eye(3), "reads numbers"),
        ({"layers": [Layer(cell="gru", units=4, directions=("forward", "backward"))]}, [0, 1, 2], "reads backward"),
    ],
)
def test_a_model_that_cannot_write_says_so_and_still_reads(parts, given, message):
    model = imported(None, **parts)
    assert len(seqviz.trace(model, given).readout.choices) == len(model.predict([given] * 3))
    with pytest.raises(seqviz.InputError, match=message):
        seqviz.trace(model, given, length=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_keeps_its_layout_and_is_split_in_order(encoding):
    text = "\n".join(f"  line {number}, café\n" for number in range(60)).strip("\n")
    corpus = OwnData.from_bytes(text.replace("\n", "\r\n").encode(encoding), "poem.txt").corpus()
    assert corpus.task == "generate"
    assert "".join("\n".join(part["text"]) for part in (corpus.train, corpus.validation, corpus.test)) == text


def test_a_short_text_is_refused():
    with pytest.raises(seqviz.InputError, match="Too little text: 5 characters"):
        OwnData.from_bytes(b"hello", "note.txt").corpus()
