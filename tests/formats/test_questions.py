"""What a file leaves open is asked, or found from examples; it is never guessed."""

import json
import re
import string

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import seqviz
from seqviz import InputError
from tests.formats.foreign import IDS, ROWS, Net, asked, close, nets, noted, raw

WORDS = ["the", "film", "was", "not", "bad", "good", "at", "all", "it", "s"]
PLAIN, PADDED = ["<unk>", *WORDS, "its"], ["<pad>", "<unk>", *WORDS]
TEXTS = ["not bad", "The film, was good!", "It's not, it's bad, zebra", "good film " * 9 + "not"]
OTHERS = ["was it good? Yak!", "it's bad " * 10 + "the film"]


def test_what_changes_the_gates_is_asked_at_once_with_all_the_rest(bring):
    net = Net("RNN", nonlinearity="relu", readout="mean", dense=True, outputs=2)
    net.fc[1] = nn.Tanh()
    questions = asked(lambda: bring(net.state_dict()))
    defaults = {"activation": "tanh", "dense_activation": "relu", "predicts": "classes", "readout": "final"}
    assert {key: question.default for key, question in questions.items()} == defaults
    assert questions["readout"].choices == ("final", "mean", "max", "steps")
    model = bring(net.state_dict(), activation="relu", readout="mean", dense_activation="tanh", labels="no, yes")
    close(model.predict([IDS])[["no", "yes"]], net(net.batch()).softmax(-1))
    assert (len(noted(model, "Corrected")), model.card.verified) == (4, False)
    close(raw(bring(net, readout="mean", predicts="values")), net(net.batch()))  # a whole module has its activations
    assert noted(bring(net, weights="ema"), "Left out: the correction of weights")


def test_gates_are_shown_while_only_the_prediction_is_open(bring, tmp_path):
    net = Net(readout="steps")
    bring(net.state_dict(), vocabulary=PADDED).save(tmp_path / "saved.safetensors")
    model = seqviz.load(tmp_path / "saved.safetensors")
    trace = model.trace("not bad")
    close(trace.signal("hidden"), net.rnn(net.embedding(torch.tensor([[5, 6]])))[0][0])
    assert (trace.readout, model.network.architecture.outputs) == (None, 0)
    assert {"readout", "predicts", "padding"} <= asked(lambda: model.predict("not bad")).keys()


def test_text_is_asked_about_only_where_the_answer_matters(bring):
    model = bring(Net(outputs=2), vocabulary=PLAIN, readout="final", labels="no, yes")
    assert model.trace("Not bad zebra").ids == [4, 5, 0]
    assert "delete-punctuation" in asked(lambda: model.predict("not bad!"))["tokens"].choices
    assert len(model.trace(model.card.samples[0]).ids) > 1


def test_a_large_vocabulary_shows_how_it_was_cut(bring):
    words = ["".join(letters) for letters in np.random.default_rng(0).choice([*string.ascii_lowercase], (600, 8))]
    for telling, tokens in {"it's": ["it's", "bad"], ",": None}.items():
        parts = nn.ModuleDict({"embed": nn.Embedding(604, 2), "rnn": nn.GRU(2, 2)})
        vocabulary = ["<unk>", "bad", "it's", telling if telling == "," else "good", *words]
        assert bring(parts, vocabulary=vocabulary).trace("it's bad,").tokens == (tokens or ["it's", "bad", ","])


@pytest.mark.parametrize(
    ("content", "key"),
    [
        (lambda: {"model": Net().state_dict(), "model_ema": Net().state_dict()}, "weights"),
        (lambda: nn.ModuleList([nn.GRU(3, 4), nn.GRU(4, 4)]), "layers"),
        (lambda: Net().state_dict() | {"h0": torch.ones(1, 1, 5)}, "zero_state"),
        (lambda: nn.ModuleDict({"norm": nn.LayerNorm(3), "rnn": nn.GRU(3, 4)}), "inputs"),
    ],
)
def test_doubts_about_the_layers_are_asked(bring, content, key):
    assert key in asked(lambda: bring(content()))


@settings(max_examples=15)
@given(nets, st.sampled_from([torch.sigmoid, lambda x: x.softmax(-1), lambda x: x]))
def test_examples_find_the_readout_and_the_meaning(bring, net, finish):
    def theirs(ids):
        outputs = net(net.batch(np.array(ids)))[0].detach()
        return outputs.sigmoid() if outputs.shape[-1] == 1 and finish(outputs).eq(1).all() else finish(outputs)

    examples = [(ids, theirs(ids)) for ids in ([1, 2, 3], [7, 7, 0, 4, 11], [5, 8, 6, 9])]
    model = bring(net.state_dict(), examples=examples)
    expected = theirs(IDS).reshape(-1, net.fc[-1].out_features)
    close(model.predict([IDS]).iloc[:, -expected.shape[1] :], expected)
    assert model.card.verified
    assert model.card.notes[0].startswith("Verified")


def test_examples_find_a_relu_rnn(bring):
    net = Net("RNN", nonlinearity="relu")
    model = bring(net.state_dict(), examples={(3, 1, 4): net(torch.tensor([[3, 1, 4]])).softmax(-1)})
    close(model.trace(IDS).signal("hidden"), net.rnn(net.embedding(net.batch()))[0][0])


CUTS = {
    "split": lambda text: text.lower().split(),
    "findall": lambda text: re.findall(r"\w+", text.lower()),
    "apart": lambda text: re.findall(r"\w+|[^\w\s]", text.lower()),
    "translate": lambda text: text.lower().translate(str.maketrans("", "", string.punctuation)).split(),
    "cased": lambda text: re.findall(r"[\w']+", text),
}


@pytest.mark.parametrize(
    ("cut", "vocabulary", "unknown", "frame"),
    [
        *((cut, PLAIN, 0, list) for cut in CUTS),
        ("findall", [*WORDS, "a", "b"], 0, list),
        ("findall", [*WORDS, "a", "b"], None, list),
        ("findall", WORDS, 11, list),
        ("split", PADDED, 1, list),
        ("split", PADDED, 1, lambda ids: (ids + [0] * 12)[:12]),
        ("split", PADDED, 1, lambda ids: ([0] * 12 + ids)[-12:]),
        ("split", PADDED, 1, lambda ids: ids[:10]),
        ("split", PADDED, 1, lambda ids: (ids + [0] * 37)[:37]),
        ("split", ["<sos>", "<unk>", *WORDS[1:], "<eos>"], 1, lambda ids: [0, *ids, 11]),
    ],
)
def test_examples_find_how_text_becomes_ids(bring, cut, vocabulary, unknown, frame):
    net = Net(both=True, readout="mean")

    def theirs(text):
        ids = [vocabulary.index(word) if word in vocabulary else unknown for word in CUTS[cut](text)]
        return net(torch.tensor([frame([index for index in ids if index is not None])])).softmax(-1)[0]

    model = bring(net.state_dict(), vocabulary=vocabulary, examples={text: theirs(text) for text in TEXTS})
    close(model.predict(TEXTS + OTHERS), torch.stack([*map(theirs, TEXTS + OTHERS)]))


class Headed(Net):
    def __init__(self, order):
        super().__init__()
        del self.fc
        self.order = order.split()
        widths = {name: 6 if "fc1" in self.order[:at] else 5 for at, name in enumerate(self.order)}
        makers = {
            "bn": nn.BatchNorm1d,
            "ln": nn.LayerNorm,
            "fc1": lambda n: nn.Linear(n, 6),
            "fc": lambda n: nn.Linear(n, 3),
        }
        for name in sorted(widths.keys() & makers.keys(), key=self.order.index):
            self.add_module(name, makers[name](widths[name]))
        for name, tensor in self.state_dict().items():
            if name.startswith(("bn", "ln")) and tensor.dim():
                tensor.uniform_(0.5 if "var" in name else -1, 1)
        self.eval()

    def forward(self, ids):
        x = self.rnn(self.embedding(ids))[0][:, -1]
        for name in self.order:
            x = getattr(self if hasattr(self, name) else torch, name)(x)
        return x.softmax(-1)


@pytest.mark.parametrize("save", [dict, safetensors.torch.save], ids=["torch", "safetensors"])
@pytest.mark.parametrize(
    "order",
    ["relu fc", "tanh fc", "bn fc", "ln fc", "relu bn fc", "ln relu fc", "fc1 bn relu fc", "ln fc1 tanh bn fc"],
)
def test_whatever_stands_before_the_output_layer(bring, order, save):
    net = Headed(order)
    content = save(net.state_dict())
    found = bring(content, examples=[(ids, net(torch.tensor([ids]))) for ids in ([1, 2, 3], [9, 4])])
    told = bring(content, head=order.split(), readout="final", predicts="classes")
    for model in (found, told):
        close(model.predict([IDS]), net(net.batch()))
    if "n " in order:
        assert "head" in asked(lambda: bring(content, readout="final", predicts="classes").predict([IDS]))


def test_a_whole_module_is_asked_where_its_relu_stands(bring):
    net = Headed("ln relu fc")
    net.ln.eps, net.relu = 0.1, nn.ReLU()
    assert "ln, relu, fc" in asked(lambda: bring(net, readout="final").predict([IDS]))["head"].choices
    close(bring(net, head="ln, relu, fc", defaults=True).predict([IDS]), net(net.batch()))


def test_examples_that_nothing_gives_say_how_near_it_came(bring):
    net = Net(readout="max")
    outputs = net(net.batch()).softmax(-1) + torch.tensor([0.002, -0.002, 0])
    with pytest.raises(InputError, match=r"nearest came within 0\.00[12]\d?, with .*readout = max"):
        bring(net.state_dict(), examples=[(IDS, outputs)])
    with pytest.raises(InputError, match="as many outputs"):
        bring(net.state_dict(), examples=[(IDS, [0.5, 0.5])])


def test_examples_that_fit_several_answers_leave_the_question(bring):
    net = Net()
    model = bring(net.state_dict(), examples=[([4], net(torch.tensor([[4]])).softmax(-1))])
    assert (asked(lambda: model.predict([IDS])).keys(), model.card.verified) == ({"readout"}, False)


def test_examples_as_people_write_them(bring, tmp_path):
    net, texts = Net(readout="max", outputs=2), {"not bad": [4, 5], "the film was good": [1, 2, 3, 6]}
    net.fc[0].weight.data *= 9
    logits = {text: net(torch.tensor([ids])) for text, ids in texts.items()}
    chances = {text: outputs.softmax(-1) for text, outputs in logits.items()}
    (tmp_path / "examples.json").write_text(json.dumps({text: p[0].tolist() for text, p in chances.items()}))
    for examples in (
        logits,
        tmp_path / "examples.json",
        "\n".join(f"{text} => {printed}" for text, printed in chances.items()),
        {text: np.round(p.tolist()[0], 2) for text, p in chances.items()},
        {text: {"yes": p[0, 1].item(), "no": p[0, 0].item()} for text, p in chances.items()},
        {text: p[0, 1].item() for text, p in chances.items()},
    ):
        model = bring(net.state_dict(), vocabulary=PLAIN, labels="no, yes", examples=examples)
        close(model.predict([IDS]), net(net.batch()).softmax(-1))


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ({}, "0 examples"),
        (["good"], "Cannot read"),
        ("good 0.1", "no =>"),
        ({"1": "yes"}, "not numbers"),
        ({"good": 1}, "Expected numbers"),
    ],
)
def test_bad_examples_are_named(bring, examples, message):
    with pytest.raises(InputError, match=message):
        bring(Net(), examples=examples)


def test_a_regression_shows_every_output_in_full(bring):
    parts, x = nn.ModuleDict({"lstm": nn.LSTM(2, 4), "fc": nn.Linear(4, 7)}), torch.randn(1, 6, 2)
    parts["fc"].bias.data += 1238
    expected = parts["fc"](parts["lstm"](x[0])[0])[-1]
    trace = bring(parts.state_dict(), examples=[(x, expected)], channels="load, heat").trace(x[0])
    assert trace.readout.verdicts[-1] == f"output 0: {expected[0]:,.2f}"
    assert (len(trace.readout.curves), list(trace.channels)) == (7, ["load", "heat"])


def test_a_language_model_is_verified_on_its_next_token(bring):
    net = Net(readout="steps", outputs=ROWS)
    examples = {"dbe": net(torch.tensor([[3, 1, 4]]))[0, -1].softmax(-1)}
    model = bring(net.state_dict(), alphabet="abcdefghijkl", examples=examples)
    assert (model.task.name, model.card.verified) == ("generate", True)


@pytest.mark.parametrize("suffix", [".onnx", ".zip"])
@pytest.mark.parametrize("name", ["sentiment-gru", "tagging-bilstm", "translate-gru", "weather-gru"])
def test_an_export_comes_back_with_the_same_predictions(tmp_path, name, suffix):
    model = seqviz.load(name)
    model.export(tmp_path / f"out{suffix}")
    again = seqviz.load(tmp_path / f"out{suffix}")
    assert again.predict(model.card.samples[:2]).equals(model.predict(model.card.samples[:2]))
