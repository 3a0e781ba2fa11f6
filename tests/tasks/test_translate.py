import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import corpus_chrf
from torch.nn.functional import scaled_dot_product_attention

import seqviz
from seqviz.tasks.files import OwnData
from tests.tasks.tiny import close, shapes, tiny

sentences = st.lists(st.sampled_from(["the", "cat", "dog", "sat", "zebra"]), min_size=1, max_size=6).map(" ".join)


def layer_like(network, index):
    w = network.weights(index)
    layer = torch.nn.LSTM(w["weight_ih"].shape[1], w["weight_hh"].shape[1]).requires_grad_(False)
    for name, parameter in layer.named_parameters():
        parameter.copy_(w[name.removesuffix("_l0")])
    return layer


def test_the_timeline_is_pytorchs_encoder_then_its_decoder():
    model = tiny("translate", tokens="word", attention=False)
    trace = seqviz.trace(model, "the cat sat")
    assert (trace.layers, trace.tokens[:4], trace.given) == (
        ["encoder", "decoder"],
        ["the", "cat", "sat", "<start>"],
        4,
    )
    x = model.network.tables[0][trace.ids]
    encoded, state = layer_like(model.network, 0)(x[:3])
    close(trace.signal("hidden", 0), encoded)
    close(trace.signal("hidden", 1), layer_like(model.network, 1)(x[3:], state)[0])
    assert list(trace.readout.marks) == [3]


@pytest.mark.parametrize("edits", [[], [seqviz.Clamp("output", 0.1, layer=0, steps=[1])]])
def test_attention_is_pytorchs_and_follows_an_edit(edits):
    model = tiny("translate", tokens="word", bidirectional=True, attention=True)
    trace, network = model.trace("the cat sat", edits), model.network
    source = torch.tensor(np.hstack([trace.signal("hidden", 0, way) for way in ("forward", "backward")]))
    target, keys = torch.tensor(trace.signal("hidden", 1)), source @ network.attention["weight"].T
    context = scaled_dot_product_attention(target, keys, source, scale=1)
    assert trace.attention.shape == (len(trace.tokens) - 3, 3)
    close(trace.attention @ source.numpy(), context)
    chances = network.head(torch.cat([target, context], -1)).softmax(-1)
    close([choices[0][1] for choices in trace.readout.choices[3:]], chances.amax(-1))


def test_a_reference_is_read_in_place_of_the_models_own_output():
    trace = tiny("translate", tokens="word").trace("the cat ⇒ chien chat")
    assert trace.tokens == ["the", "cat", "<start>", "chien", "chat"]


@given(shapes, st.booleans(), st.integers(0, 4), sentences)
def test_the_translation_is_what_the_teacher_forced_timeline_finds_likeliest(shape, both_ways, embedding, text):
    model = tiny("translate", tokens="word", bidirectional=both_ways, embedding=embedding, **shape)
    reading = model.read(text)
    logits = model.network(reading.batch)[0, reading.given - 1 : -1]
    logits[:, :2] = -torch.inf  # the unknown and start tokens
    written = reading.batch.inputs[0, reading.given :]
    close(logits[range(len(written)), written], logits.amax(-1))


@given(shapes, st.lists(sentences, min_size=2, max_size=4))
def test_a_translation_does_not_depend_on_the_rest_of_the_batch(shape, texts):
    model = tiny("translate", tokens="word", bidirectional=True, **shape)
    assert model.predict(texts)["translation"].tolist() == [model.read(text).text for text in texts]


@pytest.mark.parametrize("tokens", ["word", "subword", "character"])
def test_a_target_comes_back_with_its_capitals(tokens):
    task = tiny("translate", tokens=tokens).task
    assert task.text(task.tokenizer.encode(["Un chien de Tom."])[0].tolist()) == "Un chien de Tom."


def test_chrf_is_against_the_first_reference_and_exact_against_any():
    model = tiny("translate", tokens="word")
    cat, dog = model.predict(["the cat", "a dog"])["translation"]
    rows = pd.DataFrame({"source": ["the cat", "a dog", "the cat"], "target": ["Le chat", "Un chien", cat]})
    scores = model.evaluate(rows)
    assert scores["chrf"] == corpus_chrf([cat, dog], [["Le chat", "Un chien"]]).score
    assert scores["exact"] == 0.5


def test_a_file_of_pairs_keeps_each_source_on_one_side():
    pairs = [f"word {n % 30};mot {n}" for n in range(90)]
    content = "\n".join(["Anglais;Français", *pairs, "lonely;"]).encode("cp1252")
    corpus = OwnData.from_bytes(content, "pairs.csv", "translate").corpus()
    parts = [set(part["source"]) for part in (corpus.train, corpus.validation, corpus.test)]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 30
    assert corpus.train["target"].str.startswith("mot").all()
    assert corpus.skipped == {"no target": 1}


def test_too_few_pairs_are_refused():
    with pytest.raises(seqviz.InputError, match="Too few rows: 2"):
        OwnData.from_bytes(b"source,target\na,b\nc,d", "pairs.csv", "translate").corpus()
