"""Small models with random weights, and their twins in plain PyTorch."""

import torch

from seqviz.data.tokenizer import Tokenizer
from seqviz.model import Model
from seqviz.nets.network import Network
from seqviz.settings import Settings
from seqviz.tasks.classify import Classify

WORDS = ("<unk>", "not", "bad", "good", "at", "all", "the", "film", "was")


def randomise(network, seed=0, spread=0.5):
    generator = torch.Generator().manual_seed(seed)
    for parameter in network.requires_grad_(False).parameters():
        parameter.uniform_(-spread, spread, generator=generator)
    return network


def classifier(labels=("negative", "positive"), **chosen):
    settings = Settings(**{"hidden": 5, "embedding": 4, **chosen})
    task = Classify(tokenizer=Tokenizer(kind="word", vocabulary=WORDS), labels=labels)
    return Model("tiny", randomise(Network(task.architecture(settings)), settings.seed), task, settings)


def torch_twin(network):
    """The same recurrent layers as one `nn.RNN`, `nn.GRU` or `nn.LSTM`."""
    a = network.architecture
    layer = a.layers[0]
    extra = {"nonlinearity": layer.activation} if layer.cell == "rnn" else {}
    twin = getattr(torch.nn, layer.cell.upper())(
        a.input_width, layer.units, len(a.layers), batch_first=True, bidirectional=a.looks_ahead, **extra
    )
    for name, parameter in twin.requires_grad_(False).named_parameters():
        tensor, _, where = name.partition("_l")
        direction = "backward" if where.endswith("reverse") else "forward"
        parameter.copy_(network.weights(int(where[0]), direction)[tensor])
    return twin
