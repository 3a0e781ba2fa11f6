"""Small networks with hand-set weights, and text for them, so that the right answers are known."""

import random

import torch

from seqviz.data.tokenizer import Tokenizer
from seqviz.model import Model
from seqviz.nets.network import Network
from seqviz.settings import Settings
from seqviz.tasks.classify import Classify
from tests.builders import WORDS, randomise

LETTERS = "abcdefghijklmnop"
ALPHABET = ("<unk>", "(", ")", *LETTERS)
COUNTER = 2  # the unit that counts brackets
SURE = 20.0  # a bias that holds a gate fully open


def speller(**chosen):
    """A classifier of one-hot characters, with small random weights."""
    settings = Settings(**{"hidden": 8, "embedding": 0, "tokens": "character", **chosen})
    task = Classify(tokenizer=Tokenizer(kind="character", vocabulary=ALPHABET), labels=("no", "yes"))
    return Model("planted", randomise(Network(task.architecture(settings)), spread=0.3), task, settings)


def wire(model, signal, unit, bias=0.0, inputs=None, layer=0, direction="forward"):
    """Make one signal of one unit depend on its bias and the given tokens alone."""
    w = model.network.weights(layer, direction)
    row = w.cell.blocks.index(signal) * len(w["bias_ih"]) // len(w.cell.blocks) + unit
    for tensor in (w["weight_ih"], w["weight_hh"], w["bias_ih"], w["bias_hh"]):
        tensor[row] = 0
    w["bias_ih"][row] = bias
    for token, weight in (inputs or {}).items():
        w["weight_ih"][row, model.task.tokenizer.ids[token]] = weight


def bracket_counter(*, used=True):
    """An LSTM whose cell holds the bracket depth in one unit. Unless that is `used`, nothing reads it."""
    model = speller()
    for gate in ("forget", "input", "output"):
        wire(model, gate, COUNTER, SURE)
    wire(model, "candidate", COUNTER, inputs={"(": SURE, ")": -SURE})
    model.network.weights(0)["weight_hh"][:, COUNTER] = 0
    model.network.output_weight[:, COUNTER] = 2.0 * used
    return model


def bracketed(count=120, seed=0):
    rng, texts = random.Random(seed), []
    for _ in range(count):
        text = ""
        for _ in range(rng.randint(15, 40)):
            roll = rng.random()
            text += (
                "(" if roll < 0.12 else ")" if roll < 0.3 and text.count("(") > text.count(")") else rng.choice(LETTERS)
            )
        texts.append(text)
    return texts


def sentences(count=60, words=24, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS[1:], k=words)) for _ in range(count)]


def in_float64(model):
    model.network.to(torch.float64)
    return model
