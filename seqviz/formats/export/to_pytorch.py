"""A network as a plain state dict, with a script that defines its module in plain PyTorch."""

import io
import json
import tempfile
import textwrap
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from seqviz.data.tokenizer import Tokenizer
from seqviz.data.words import HTML_BREAK, PLAIN
from seqviz.formats.export import python_code
from seqviz.formats.export.about import about, chances
from seqviz.formats.export.program import SUFFIXES, layer_names, named_tensors, sample_inputs, trace_network, trace_step
from seqviz.nets.anatomy import Weights
from seqviz.nets.architecture import Layer
from seqviz.nets.cells import gru, lstm, rnn
from seqviz.nets.network import Network
from seqviz.tasks.base import Task

_LAYERS: dict[tuple[Any, str], type[nn.RNNBase]] = {  # by the step and activation that each computes
    (rnn, "tanh"): nn.RNN,
    (rnn, "relu"): nn.RNN,
    (gru, "tanh"): nn.GRU,
    (lstm, "tanh"): nn.LSTM,
}
_CHANCES = {
    "softmax": "outputs.softmax(-1)",
    "log-odds": "F.pad(outputs, (1, 0)).softmax(-1)",
    "sigmoid": "outputs.sigmoid()",
}
_SCRIPT = '''"""A model from seqviz ({task}) in plain PyTorch. Keep weights.pt and about.json beside this file."""

import json
import re
import unicodedata
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

HERE = Path(__file__).parent
ABOUT = json.loads((HERE / "about.json").read_text("utf-8"))  # the vocabulary, and what the inputs and outputs are
{definitions}

class Model(nn.Module):
    def __init__(self):
        super().__init__()
{parts}

    def forward(self, {arguments}):
        """The outputs for {takes}. A batch has one length."""
{forward}


def load():
    model = Model()
    model.load_state_dict(torch.load(HERE / "weights.pt", weights_only=True))
    return model.eval()
{helpers}'''
_WEIGHTS = """

def weights(**shapes):
    return nn.ParameterDict({name: nn.Parameter(torch.zeros(shape)) for name, shape in shapes.items()})
"""
_LOOP = '''

class Loop(nn.Module):
    """A layer that PyTorch does not have, called like those it has. `states` are the shapes of what `step` hands on."""

    def __init__(self, step, shapes, states, suffixes):
        super().__init__()
        self.step, self.shapes, self.states, self.suffixes = step, shapes, states, suffixes
        for suffix in suffixes:
            for name, shape in shapes.items():
                self.register_parameter(name + suffix, nn.Parameter(torch.zeros(shape)))

    def forward(self, x, start=None):
        zeros = [x.new_zeros(1, len(x), *shape) for shape in self.states]
        start = [start] if torch.is_tensor(start) else start or zeros
        outputs, finals = [], []
        for suffix in self.suffixes:
            w = {name: getattr(self, name + suffix) for name in self.shapes}
            backward = suffix.endswith("reverse")
            state, hidden = [value[0] for value in start], []
            for wx in F.linear(x.flip(1) if backward else x, w["weight_ih"], w["bias_ih"]).unbind(1):
                output, *state = self.step(w, wx, *state)
                hidden.append(output)
            outputs.append(torch.stack(hidden[::-1] if backward else hidden, 1))
            finals.append(state)
        final = tuple(torch.stack(values) for values in zip(*finals))
        return torch.cat(outputs, -1), final if len(final) > 1 else final[0]
'''


def write(network: Network, task: Task) -> bytes:
    """A zip of weights.pt, model.py and about.json."""
    weights, file = io.BytesIO(), io.BytesIO()
    torch.save({name: tensor.detach().clone() for name, tensor in named_tensors(network).items()}, weights)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.py", _script(network, task))
        archive.writestr("weights.pt", weights.getvalue(), zipfile.ZIP_STORED)  # weights hardly compress
        archive.writestr("about.json", json.dumps(about(network, task), indent=1))
    return file.getvalue()


def run(content: bytes, inputs: dict[str, Tensor]) -> Tensor:
    """The outputs of what `write` has just given. This runs the script, so it is never for a file from elsewhere."""
    with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
        script = Path(folder, "model.py")
        names: dict[str, Any] = {"__file__": script}
        exec(compile(script.read_text("utf-8"), script, "exec"), names)
        outputs: Tensor = names["load"]()(**inputs)
    return outputs


def _script(network: Network, task: Task) -> str:
    a, form = network.architecture, chances(network, task)
    definitions, parts = [], {}
    for index, (name, layer) in enumerate(zip(layer_names(a), a.recurrent, strict=True)):
        w = network.weights(index, layer.directions[0])
        parts[name] = _standard_layer(layer, w) or _loop(f"{name}_step", layer, w)
        if parts[name].startswith("Loop"):
            definitions += [_LOOP, _step(f"{name}_step", w)]
    others: dict[str, list[str]] = {}
    for key, tensor in named_tensors(network).items():
        part, _, name = key.partition(".")
        if part not in parts:
            others.setdefault(part, []).append(f"{name}={tuple(tensor.shape)}")
    parts |= {part: f"weights({', '.join(shapes)})" for part, shapes in others.items()}
    each = "".join(f", {size}" for size in sample_inputs(a, task, 1, 1)["inputs"].shape[2:])
    return _SCRIPT.format(
        task=task.name,
        definitions="".join(dict.fromkeys([_WEIGHTS, *definitions])),
        parts=_indent([f"self.{name} = {module}" for name, module in parts.items()], 2),
        arguments="inputs, targets" if a.decoder else "inputs",
        takes=f"(batch, steps{each}) {'ids' if a.tables else 'numbers'}"
        + ("; `targets` is what is written so far, from the start token on" if a.decoder else ""),
        forward=_indent(python_code.lines(trace_network(network, task), ["outputs"], "self.{}".format), 2),
        helpers=(f"\n\ndef probabilities(outputs):\n    return {_CHANCES[form]}\n" if form else "")
        + (_encoder(task.tokenizer) if task.tokenizer and not task.tokenizer.rules and len(a.tables) == 1 else ""),
    )


def _standard_layer(layer: Layer, w: Weights) -> str | None:
    """`nn.RNN`, `nn.GRU` or `nn.LSTM`, if one of them computes it."""
    kind = _LAYERS.get((w.cell.step, w.activation))
    if kind is None or not w.cell.torch_layout or w.gate_activation != "sigmoid" or layer.directions[0] != "forward":
        return None
    flags = {
        "bidirectional=True": len(layer.directions) == 2,
        f"proj_size={layer.projection}": layer.projection,
        'nonlinearity="relu"': layer.activation == "relu",
    }
    chosen = "".join(f", {flag}" for flag, is_set in flags.items() if is_set)
    return f"nn.{kind.__name__}({w['weight_ih'].shape[1]}, {layer.units}, batch_first=True{chosen})"


def _loop(step: str, layer: Layer, w: Weights) -> str:
    arguments = {
        "shapes": {name: tuple(tensor.shape) for name, tensor in w.tensors.items()},
        "states": [w.shape(state) for state in w.cell.states],
        "suffixes": [SUFFIXES[direction] for direction in layer.directions],
    }
    return "Loop(\n" + _indent([f"{step},", *(f"{name}={value}," for name, value in arguments.items())], 1) + "\n)"


def _step(name: str, w: Weights) -> str:
    graph = trace_step(w)
    arguments = ", ".join(str(node.target) for node in graph.find_nodes(op="placeholder"))
    body = python_code.lines(graph, ["hidden", *w.cell.states], 'w["{}"]'.format)
    about_it = f'"""One step of the {w.cell.title} cell: its output, then its states."""'
    return f"\n\ndef {name}(w, {arguments}):\n{_indent([about_it, *body], 1)}\n"


def _indent(lines: list[str], depth: int) -> str:
    return textwrap.indent("\n".join(lines), "    " * depth)


def _encoder(tokenizer: Tokenizer) -> str:
    """Text to ids, for the vocabularies that seqviz makes."""
    look_up = [
        'known = {token: index for index, token in enumerate(ABOUT["vocabulary"])}',
        'return torch.tensor([[known.get(token, ABOUT.get("unknown")) for token in tokens]])',
    ]
    lines = {
        "character": ["tokens = list(text)", *look_up],
        "word": [
            "import regex  # pip install regex\n",
            f"words = regex.findall({tokenizer.pattern.pattern!a}, text, regex.IGNORECASE)",
            f'words = [unicodedata.normalize("NFKC", word.translate({PLAIN!a})).lower() for word in words]',
            """tokens = ["n't" if word == "nt" else word for word in words]""",
            *look_up,
        ],
        "subword": [
            "from tokenizers import Tokenizer  # pip install tokenizers\n",
            'return torch.tensor([Tokenizer.from_str(ABOUT["subwords"]).encode(text).ids])',
        ],
    }[tokenizer.kind]
    cleaning = [f'text = re.sub({HTML_BREAK.pattern!r}, " ", text)'] if tokenizer.html_breaks else []
    return "\n\ndef encode(text):\n" + _indent(['"""One text as (1, steps) ids."""', *cleaning, *lines], 1) + "\n"
