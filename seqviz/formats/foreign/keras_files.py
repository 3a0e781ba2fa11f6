"""Keras's files: where each layer's weights lie, and which layer feeds which."""

import json
import re
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from seqviz.data.rules import Rules
from seqviz.formats.foreign import hdf5, keras_layers, keras_weights
from seqviz.formats.foreign.hdf5 import Tree
from seqviz.formats.foreign.keras_layers import Config
from seqviz.formats.foreign.keras_weights import Arrays
from seqviz.formats.foreign.limits import MAX_TEXT_BYTES, Archive, check_entries, refers_elsewhere
from seqviz.formats.foreign.parts import Contents, Part, Pooling, Recurrent, Unsupported
from seqviz.formats.foreign.recurrent import OPPOSITE
from seqviz.formats.foreign.vocabulary import Vocabulary

_LAYERS = re.compile(r"(?<![^/])_layer_checkpoint_dependencies/")  # what Keras 2.12 and 2.13 called "layers/"


def from_archive(archive: Archive) -> Contents:
    if "model.weights.h5" not in archive.members:
        if "model.weights.json" in archive.members:
            raise refers_elsewhere("model.weights.json", "Save the model without max_shard_size.")
        raise ValueError("it has no model.weights.h5")
    config, about = (json.loads(archive.read(name, MAX_TEXT_BYTES)) for name in ("config.json", "metadata.json"))
    file = _File(hdf5.read(archive.read("model.weights.h5"), archive.limit), str(about["keras_version"]), archive)
    return file.contents(config, config.get("compile_config"))


def from_hdf5(content: bytes, limit: int) -> Contents:
    tree = hdf5.read(content, limit)
    about = tree.groups[""]
    config, training = (json.loads(about.get(key, "{}")) for key in ("model_config", "training_config"))
    return _File(tree, about.get("keras_version", "")).contents(config, training)


@dataclass
class _File:
    tree: Tree
    version: str
    archive: Archive | None = None

    def __post_init__(self) -> None:
        self.root = "model_weights" if "model_weights" in self.tree.groups else ""
        self.by_name = self.tree.names(self.root, "layer_names")  # the older layout; the newer goes by class
        self.arrays = {_LAYERS.sub("layers/", path): array for path, array in self.tree.arrays.items()}
        self.stated = Contents("", keras=self.version)

    def contents(self, config: Config, training: Config | None) -> Contents:
        kind = f"Keras {self.version}".strip()
        if not _layers(config):  # weights only, or a subclass, whose wiring is code
            bag = keras_weights.bag(self.all_weights(), self.version)
            return Contents(f"{kind}, weights only", bag=bag, ordered=bool(self.by_name), keras=self.version)
        loss = (training or {}).get("loss") or ""
        loss = loss.get("config") if isinstance(loss, dict) and loss.get("class_name") == "function" else loss
        self.stated.loss = str(loss.get("class_name", "") if isinstance(loss, dict) else loss)
        chains = [_in_input_order(chain) for chain in self.chains(config, (), "", [])]
        return replace(self.stated, format=f"{kind} model", chains=chains)

    def named_weights(self, layer: str) -> Arrays:
        group = f"{self.root}/{layer}".lstrip("/")
        paths = self.tree.names(group, "weight_names")
        return {path: self.arrays[f"{group}/{path}"] for path in paths if f"{group}/{path}" in self.arrays}

    def placed_weights(self, place: str) -> Arrays:
        paths = [path for path in self.arrays if path.startswith(f"{place}/")]
        return {path: self.arrays[path] for path in sorted(paths, key=lambda path: ("backward_layer" in path, path))}

    def all_weights(self) -> dict[str, Arrays]:
        if self.by_name:
            return {layer: self.named_weights(layer) for layer in self.by_name}
        paths = [_LAYERS.sub("layers/", path) for path in [*self.tree.groups, *self.arrays]]
        places = dict.fromkeys(match[0] for path in paths if (match := re.match(r"(layers/)?[^/]+(?=/)", path)))
        return {place.removeprefix("layers/"): self.placed_weights(place) for place in places if place != "layers"}

    def chains(self, model: Config, outer: tuple[str, ...], folder: str, start: list[Part]) -> list[list[Part]]:
        """Each path of layers that have one input, the one that ends in the model's output first."""
        layers, paths, read = _layers(model), dict[str, list[Part]](), dict[str, str]()
        check_entries(len(layers) * 20)
        aside, previous, classes = [], "", Counter[str]()
        for layer in layers:
            name, key = str(layer["config"].get("name")), _snake(layer["class_name"])
            place = f"{folder}layers/{key}" + (f"_{classes[key]}" if classes[key] else "")
            classes[key] += 1
            sources = list(_sources(layer.get("inbound_nodes", [[previous, 0, 0]] if previous else [])))
            before = paths.get(sources[0][0], [Unsupported(name, "used twice")]) if sources else start
            if sources and sources[0][1]:  # one of the states that a recurrent layer also returns
                before = _state_of(before, sources[0][1])
            if _layers(layer):
                path, *more = self.chains(layer, (*outer, name), f"{place}/", before)
                aside += more
            else:
                own = self.parts(layer | {"rank": 2 if _has(before, Pooling) else 3}, (*outer, name), place)
                if len(sources) > 1 and _has(own, Recurrent):
                    own = [replace(part, handed=True) if isinstance(part, Recurrent) else part for part in own]
                elif len(sources) > 1:
                    own = [Unsupported(name, layer["class_name"])]
                path = before + own
            paths[name], previous = path, name
            read |= {source: name for source, _ in sources[:1]}
        outputs = [name for name, _ in _sources(model["config"].get("output_layers", [previous, 0, 0]))]
        ends = [
            [*path, Unsupported(name, "a branch")] for name, path in paths.items() if name not in {*read, outputs[0]}
        ]
        return [paths[outputs[0]] + [Unsupported(name, "another output") for name in outputs[1:]], *ends, *aside]

    def parts(self, layer: Config, names: tuple[str, ...], place: str) -> list[Part]:
        config = layer["config"]
        shape = config.get("batch_shape") or config.get("batch_input_shape") or []
        if len(shape) > 1 and isinstance(shape[1], int) and shape[1] > 1:
            self.stated.steps = self.stated.steps or shape[1]
        if layer["class_name"] == "TextVectorization":
            return self.vectorization(config, place)
        if not self.by_name:
            return keras_layers.parts(layer, self.placed_weights(place), self.version)
        arrays = self.named_weights(names[0])
        if names[1:]:  # a nested model keeps all its weights in one list
            arrays = {path: array for path, array in arrays.items() if names[-1] in path.split("/")}
        return keras_layers.parts(layer, arrays, self.version)

    def vectorization(self, config: Config, place: str) -> list[Part]:
        """The layer that turns text into ids becomes the vocabulary. With rules of its own, the model takes ids."""
        cleaning, split, asset = config["standardize"] or "", config["split"], f"assets/{place}/vocabulary.txt"
        members = {_LAYERS.sub("layers/", name): name for name in self.archive.members} if self.archive else {}
        tokens = config.get("vocabulary")
        if self.archive and not isinstance(tokens, list) and asset in members:
            tokens = self.archive.read(members[asset], MAX_TEXT_BYTES).decode().replace("\r\n", "\n").split("\n")
        usual = cleaning in ("", "lower", "strip_punctuation", "lower_and_strip_punctuation") and not config["ngrams"]
        if usual and split in ("whitespace", "character") and isinstance(tokens, list):
            rules = Rules(
                lowercase="lower" in cleaning,
                ascii_case=True,
                separators=string.whitespace,
                dropped=string.punctuation if "strip" in cleaning else "",
                length=config["output_sequence_length"] or 0,
                padding="after",
                truncate="after",
            )
            listed = ["", "[UNK]", *(str(token) for token in tokens if token not in ("", "[UNK]"))]
            kind = "word" if split == "whitespace" else "character"
            source = f"the layer {config['name']!r}"
            self.stated.vocabularies.append(
                Vocabulary(source, dict(enumerate(listed)), True, True, kind, rules, "[UNK]")
            )
        return []


def _layers(model: Config) -> list[Config]:
    config = model.get("config") or {}
    layers = config if isinstance(config, list) else config.get("layers")  # a Sequential before Keras 2.2.3 is a list
    if isinstance(config, list):
        model["config"] = {"layers": layers}
    is_graph = model.get("class_name") in ("Sequential", "Functional", "Model")
    return layers if is_graph and isinstance(layers, list) else []


def _snake(name: str) -> str:
    return re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", re.sub(r"\W+", "", name))).lower()


def _sources(nodes: Any) -> Iterator[tuple[str, int]]:
    """Each [layer, call, output] inside `nodes`, as the layer's name and which of its outputs."""
    if isinstance(nodes, dict):
        nodes = list(nodes.values())
    if isinstance(nodes, list):
        if len(nodes) >= 3 and isinstance(nodes[0], str) and all(type(number) is int for number in nodes[1:3]):
            yield nodes[0], nodes[2]
        for node in nodes:
            yield from _sources(node)


def _has(path: list[Part], kind: type) -> bool:
    return any(isinstance(part, kind) for part in path)


def _state_of(path: list[Part], output: int) -> list[Part]:
    path = path[:-1] if isinstance(path[-1], Pooling) else path
    last = path[-1]
    is_hidden = isinstance(last, Recurrent) and len(last.layers[0].directions) == 1 and output == 1
    return [*path, Pooling(last.name, "final") if is_hidden else Unsupported(last.name, "one of its states")]


def _in_input_order(chain: list[Part]) -> list[Part]:
    """A layer that goes backwards leaves its outputs reversed, so the layers after it read the other way round."""
    ordered, reversed_ = [], False
    for part in chain:
        if isinstance(part, Recurrent):
            [layer] = part.layers
            if reversed_:
                flipped = layer.replace(directions=tuple(OPPOSITE[direction] for direction in layer.directions))
                part = replace(part, layers=(flipped,))
            reversed_ ^= layer.directions == ("backward",)
        ordered.append(part)
    return ordered
