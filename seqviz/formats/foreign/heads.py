"""The order of the layers after the recurrent ones, in a file that holds only their weights."""

import re
from itertools import islice, permutations, product

from seqviz.errors import unknown
from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.parts import Linear, Nonlinearity, Normalisation, Part

MAX_PLACEMENTS = 6
MAX_NORMS = 4
_ATTENTION = re.compile(r"att(n|en|\b|_)|query|gate|score", re.IGNORECASE)
_FUNCTIONS = ("relu", "tanh", "sigmoid", "linear")
Placement = dict[int, Normalisation]
"""The normalisation that stands before each dense layer, by that layer's place in the head."""


def chain_by_size(dense: list[Linear], width: int) -> tuple[list[Linear], list[Linear]]:
    """The layers that follow each other by their sizes, square ones first, and those that do not."""
    head, unused = [], list(dense)
    while fitting := [part for part in unused if part.weight.shape[1] == width and not _ATTENTION.search(part.name)]:
        head.append(next((part for part in fitting if len(part.weight) == width), fitting[0]))
        unused.remove(head[-1])
        width = len(head[-1].weight)
    return head, unused


def placements(norms: list[Normalisation], dense: list[Linear]) -> list[Placement]:
    """Every way to give each normalisation a place where its size fits."""
    if len(norms) > MAX_NORMS:
        return []
    every = (dict(zip(places, norms, strict=True)) for places in permutations(range(len(dense[:10])), len(norms)))
    fitting = (way for way in every if all(norm.width == dense[at].weight.shape[1] for at, norm in way.items()))
    return list(islice(fitting, MAX_PLACEMENTS))


def ordered(dense: list[Linear], ways: list[Placement], hints: list[Nonlinearity], ledger: Ledger) -> list[Part]:
    """The head. `hints` are the activation layers of a pickled module, which does not say where they stand."""
    norms = {norm.name: norm for norm in ways[0].values()}
    hinted = list(dict.fromkeys(hint.function for hint in hints if hint.function not in ("softmax", "sigmoid")))
    if ledger.corrections.head:
        words = ledger.choose("head", ledger.corrections.head)
    else:
        words = _choose_order(dense, ways, hinted, ledger)
    named, parts = {layer.name: layer for layer in dense}, list[Part]()
    for word in words:
        if word in named:
            parts.append(named[word])
        elif word in norms:
            parts += norms[word].parts(_epsilon(norms[word], ledger))
        elif word in (*_FUNCTIONS, *hinted):
            parts.append(Nonlinearity(word, word))
        else:
            raise unknown("layer or activation", word, [*norms, *named, *_FUNCTIONS[:-1]])
    return parts


def _epsilon(norm: Normalisation, ledger: Ledger) -> float:
    return norm.epsilon if norm.stated else ledger.choose("epsilon", norm.epsilon, (1e-5, 1e-3, 1e-6, 1e-12))


def _choose_order(dense: list[Linear], ways: list[Placement], hinted: list[str], ledger: Ledger) -> tuple[str, ...]:
    gaps, mixed = len(dense) - 1, len(hinted) > 1 and not ledger.corrections.dense_activation
    if mixed or not gaps:
        between = list(islice(product(hinted, repeat=gaps), 8))
    elif hinted:
        between = [(ledger.choose("dense_activation", hinted[0]),) * gaps]
    else:
        question = f"What stands between {dense[0].name!r} and {dense[1].name!r}?"
        between = [(ledger.ask("dense_activation", "prediction", question, _FUNCTIONS),) * gaps]

    def orders(*leading: str) -> list[tuple[str, ...]]:
        """With each of `leading` before the first dense layer."""
        every = product(leading, ways, between, (True, False))
        return list(dict.fromkeys(_words(dense, (lead, *rest), way, first) for lead, way, rest, first in every))

    if hinted and not gaps:
        usual = orders(*hinted, "linear")
    else:
        usual = orders("linear", "relu") if ways[0] else orders("linear")
    rare = orders("relu", "tanh")
    if len(usual) == 1:
        return ledger.choose("head", usual[0], rare)
    return ledger.ask("head", "prediction", "In which order do the layers after the readout run?", usual, rare)


def _words(dense: list[Linear], functions: tuple[str, ...], way: Placement, norm_first: bool) -> tuple[str, ...]:
    words = []
    for place, (layer, function) in enumerate(zip(dense, functions, strict=True)):
        norm = [way[place].name] if place in way else []
        activation = [] if function == "linear" else [function]
        words += [*(norm + activation if norm_first else activation + norm), layer.name]
    return tuple(words)
