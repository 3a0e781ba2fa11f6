"""A network as a plain state dict, with a script that defines its module in plain PyTorch."""

import inspect
import io
import json
import re
import textwrap
import zipfile

import torch
from torch import Tensor

from seqviz.data.tokenizer import PLAIN, WORD, Tokenizer
from seqviz.formats.about import about, chances
from seqviz.nets.architecture import Architecture, Layer
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Network
from seqviz.tasks.base import Task

_FUNCTIONS = {
    "tanh": "torch.tanh({})",
    "relu": "torch.relu({})",
    "linear": "{}",
    "sigmoid": "torch.sigmoid({})",
    "hard_sigmoid": "F.hardsigmoid({})",
    "hard_sigmoid_keras2": "(0.2 * {} + 0.5).clamp(0, 1)",
}
_CHANCES = {
    "softmax": "outputs.softmax(-1)",
    "log-odds": "F.pad(outputs, (1, 0)).softmax(-1)",
    "sigmoid": "outputs.sigmoid()",
}
_SCRIPT = '''"""A model from seqviz ({task}) in plain PyTorch. Keep weights.pt and about.json beside this file."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

HERE = Path(__file__).parent
ABOUT = json.loads((HERE / "about.json").read_text())  # the vocabulary, the outputs' names, any scales
{loops}

class Model(nn.Module):
    def __init__(self):
        super().__init__()
{parts}

    def embed(self, inputs):
        return {embed}

    def forward(self, {arguments}):
        """Raw outputs for {takes}. A batch has one length."""
{steps}


def load():
    model = Model()
    model.load_state_dict(torch.load(HERE / "weights.pt", weights_only=True))
    return model.eval()
{helpers}'''
_LOOP = '''

class Loop(nn.Module):
    """A layer that PyTorch does not have, called like those it has."""

    def __init__(self, step, shapes, ways, gate, squash, states):
        super().__init__()
        self.step, self.ways, self.gate, self.squash, self.states = step, ways, gate, squash, states
        self.shapes = shapes
        for way in ways:
            for name, shape in shapes.items():
                self.register_parameter(f"{name}_l0{way}", nn.Parameter(torch.zeros(shape)))

    def forward(self, x, start=None):
        outputs, finals = [], []
        for way in self.ways:
            w_ih, w_hh, b_ih, b_hh = (getattr(self, f"{name}_l0{way}") for name in self.shapes)
            given = [start] if torch.is_tensor(start) else start or [x.new_zeros(1, len(x), w_hh.shape[1])] * 2
            state, hidden = {name: value[0] for name, value in zip(self.states, given)}, []
            for wx in F.linear(x.flip(1) if way else x, w_ih, b_ih).unbind(1):
                state = self.step(wx, state, lambda h: F.linear(h, w_hh, b_hh), self.gate, self.squash)
                hidden.append(state["hidden"])
            outputs.append(torch.stack(hidden[::-1] if way else hidden, 1))
            finals.append(state)
        final = tuple(torch.stack([state[name] for state in finals]) for name in self.states)
        return torch.cat(outputs, -1), final if len(final) > 1 else final[0]
'''


def to_pytorch(network: Network, task: Task) -> bytes:
    """A zip of weights.pt, model.py and about.json."""
    weights, file = io.BytesIO(), io.BytesIO()
    torch.save(_state_dict(network), weights)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.py", _script(network, task))
        archive.writestr("weights.pt", weights.getvalue())
        archive.writestr("about.json", json.dumps(about(network, task), indent=1))
    return file.getvalue()


def _layer_names(a: Architecture) -> list[str]:
    return [name.replace(" ", "_") for name in a.layer_names]


def _table_names(a: Architecture) -> list[str]:
    return [f"embedding_{index + 1}" if index else "embedding" for index in range(len(a.tables))]


def _state_dict(network: Network) -> dict[str, Tensor]:
    a = network.architecture
    found = {
        f"{name}.weight": table for name, table in zip(_table_names(a), network.tables, strict=True) if table.numel()
    }
    for name, spec, layer in zip(_layer_names(a), a.recurrent, network.layers, strict=True):
        for way in spec.directions:
            ending = "_l0_reverse" if way == "backward" else "_l0"
            found |= {f"{name}.{key}{ending}": value for key, value in layer.get_submodule(way[0]).named_parameters()}
    for index, dense in enumerate(network.dense, 1):
        found |= {f"dense_{index}.{key}": value for key, value in dense.named_parameters()}
    if a.outputs:
        found |= {"output.weight": network.output_weight, "output.bias": network.output["bias"]}
    return {name: tensor.detach().cpu().clone() for name, tensor in found.items()}


def is_standard(layer: Layer) -> bool:
    """Whether `nn.RNN`, `nn.GRU` or `nn.LSTM` computes it."""
    fused = layer.activation in (CELLS[layer.cell].native or {}) and layer.cell in ("rnn", "gru", "lstm")
    return fused and layer.gate_activation == "sigmoid" and layer.directions[0] == "forward"


def _module(layer: Layer, inputs: int) -> str:
    if is_standard(layer):
        flags = {
            "bidirectional=True": len(layer.directions) == 2,
            f"proj_size={layer.projection}": layer.projection,
            'nonlinearity="relu"': layer.activation == "relu",
        }
        chosen = "".join(f", {flag}" for flag, is_set in flags.items() if is_set)
        return f"nn.{layer.cell.upper()}({inputs}, {layer.units}, batch_first=True{chosen})"
    cell = CELLS[layer.cell]
    rows = len(cell.blocks) * layer.units
    shapes = {"weight_ih": (rows, inputs), "weight_hh": (rows, layer.units), "bias_ih": rows, "bias_hh": rows}
    ways = ["_reverse" if way == "backward" else "" for way in layer.directions]
    gate, squash = (f"lambda x: {_FUNCTIONS[name].format('x')}" for name in (layer.gate_activation, layer.activation))
    arguments = [cell.step.__name__, shapes, ways, f"gate={gate}", f"squash={squash}", f"states={cell.states}"]
    return "Loop(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"


def _equations(cell: str) -> str:
    """The cell's own source, without what serves tracing."""
    step = CELLS[cell].step
    body = re.sub(r'tap\("\w+", (.*)\)', r"\1", inspect.getsource(step).partition(":\n")[2])
    return f"\n\ndef {step.__name__}(wx, before, U, gate, squash):\n" + re.sub(r"\bw\.(project)?", "", body)


def _script(network: Network, task: Task) -> str:
    a, parts, vectors = network.architecture, [], []
    for column, (name, table) in enumerate(zip(_table_names(a), a.tables, strict=True)):
        ids = f"inputs[..., {column}]" if len(a.tables) > 1 else "inputs"
        parts += [f"self.{name} = nn.Embedding({table.rows}, {table.width})"] if table.width else []
        vectors.append(f"self.{name}({ids})" if table.width else f"F.one_hot({ids}, {table.rows}).float()")
    names = _layer_names(a)
    for index, (name, layer) in enumerate(zip(names, a.recurrent, strict=True)):
        parts.append(
            f"self.{name} = {_module(layer, network.weights(index, layer.directions[0])['weight_ih'].shape[1])}"
        )

    steps = ["source, x = self.embed(inputs), self.embed(targets)" if a.decoder else "x = self.embed(inputs)"]
    for index, layer in enumerate(a.layers):
        two = len(CELLS[layer.cell].states) > 1
        if a.decoder:
            handed = "tuple(s.sum(0, keepdim=True) for s in state)" if two else "state.sum(0, keepdim=True)"
            steps.append(f"source, state = self.{names[index]}(source)")
            steps.append(f"x, _ = self.{names[len(a.layers) + index]}(x, {handed})")
        else:
            steps.append(f"x, {'(h, c)' if two else 'h'} = self.{names[index]}(x)")
    pooled = {"final": "torch.cat(tuple(h), -1)", "last": "x[:, -1]", "mean": "x.mean(1)", "max": "x.amax(1)"}
    steps += [f"x = {pooled[a.readout]}"] if a.readout in pooled else []
    width = a.recurrent[-1].width
    for index, dense in enumerate(a.dense, 1):
        parts.append(f"self.dense_{index} = nn.Linear({width}, {dense.units})")
        steps.append("x = " + _FUNCTIONS[dense.activation].format(f"self.dense_{index}(x)"))
        width = dense.units
    parts += [f"self.output = nn.Linear({width}, {a.outputs})"] if a.outputs else []
    steps.append("return self.output(x)" if a.outputs else "return x")

    unusual = dict.fromkeys(layer.cell for layer in a.recurrent if not is_standard(layer))
    each = f", {len(a.tables)}" if len(a.tables) > 1 else "" if a.tables else f", {a.features}"
    form = chances(network, task)
    return _SCRIPT.format(
        task=task.name,
        loops="".join(map(_equations, unusual)) + (_LOOP if unusual else ""),
        parts=textwrap.indent("\n".join(parts), " " * 8),
        embed=f"torch.cat([{', '.join(vectors)}], -1)" if len(vectors) > 1 else [*vectors, "inputs"][0],
        arguments="inputs, targets" if a.decoder else "inputs",
        takes=f"(batch, steps{each}) {'ids' if a.tables else 'numbers'}"
        + ("; `targets` is what is written so far, from the start token on" if a.decoder else ""),
        steps=textwrap.indent("\n".join(steps), " " * 8),
        helpers=(f"\n\ndef probabilities(outputs):\n    return {_CHANCES[form]}\n" if form else "")
        + (_encoder(task.tokenizer) if task.tokenizer and not task.tokenizer.rules and len(a.tables) == 1 else ""),
    )


def _encoder(tokenizer: Tokenizer) -> str:
    """Text to ids, for the vocabularies that seqviz makes."""
    look_up = [
        'known = {token: index for index, token in enumerate(ABOUT["vocabulary"])}',
        'return torch.tensor([[known.get(token, ABOUT.get("unknown")) for token in tokens]])',
    ]
    lines = {
        "character": ["tokens = list(text)", *look_up],
        "word": [
            "import unicodedata\n\nimport regex  # pip install regex\n",
            f"words = regex.findall({WORD.pattern!a}, text, regex.IGNORECASE)",
            f'words = [unicodedata.normalize("NFKC", word.translate({PLAIN!a})).lower() for word in words]',
            """tokens = ["n't" if word == "nt" else word for word in words]""",
            *look_up,
        ],
        "subword": [
            "from tokenizers import Tokenizer  # pip install tokenizers\n",
            'return torch.tensor([Tokenizer.from_str(ABOUT["subwords"]).encode(text).ids])',
        ],
    }[tokenizer.kind]
    return (
        "\n\ndef encode(text):\n"
        + textwrap.indent("\n".join(['"""One text as (1, steps) ids."""', *lines]), "    ")
        + "\n"
    )
