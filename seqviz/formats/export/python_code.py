"""A graph of PyTorch calls as the lines of a function that a person can read."""

import builtins
import keyword
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from seqviz.formats.export.program import Untraceable

LONGEST_INLINED = 60  # characters
_INFIX = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/", operator.matmul: "@"}
_MODULES = {"F": torch.nn.functional, "torch": torch, "operator": operator, "builtins": builtins}


def lines(graph: fx.Graph, results: list[str], attribute: Callable[[str], str]) -> list[str]:
    """The body that computes `results`. Only a value that is labelled, long or used twice gets a variable."""
    [output] = graph.find_nodes(op="output")
    wanted = [output.args[0][name] for name in results]
    needed = _needed(wanted)
    code: dict[fx.Node, str] = {}
    body, taken = [], {*_MODULES, "self", "w"}
    for node in graph.nodes:
        if node.op in ("placeholder", "get_attr"):
            code[node] = node.target if node.op == "placeholder" else attribute(node.target)
            taken.add(code[node])
        elif node in needed:
            code[node] = _expression(node, code)
            uses = sum(user in needed for user in node.users) + wanted.count(node)
            if "label" in node.meta or uses > 1 or len(code[node]) > LONGEST_INLINED:
                name = _fresh(node.meta.get("label", node.name), taken)
                body.append(f"{name} = {_bare(node, code[node])}")
                code[node] = name
    return [*body, "return " + ", ".join(code[node] for node in wanted)]


def _needed(wanted: list[fx.Node]) -> set[fx.Node]:
    needed, waiting = set(), list(wanted)
    while waiting:
        if (node := waiting.pop()) not in needed:
            needed.add(node)
            waiting += node.all_input_nodes
    return needed


def _fresh(name: str, taken: set[str]) -> str:
    stem, number = name, 1
    while name in taken or keyword.iskeyword(name):
        number += 1
        name = f"{stem}_{number}"
    taken.add(name)
    return name


def _bare(node: fx.Node, text: str) -> str:
    """Without the brackets that keep an operator's operands together."""
    bracketed = (node.target in _INFIX or node.target is operator.neg) and text.startswith("(")
    return text[1:-1] if bracketed else text


def _expression(node: fx.Node, code: dict[fx.Node, str]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, fx.Node):
            return code[value]
        if isinstance(value, slice):
            parts = ["" if part is None else text(part) for part in (value.start, value.stop, value.step)]
            return ":".join(parts if value.step else parts[:2])
        if isinstance(value, list | tuple):
            inside = ", ".join(map(text, value))
            return f"[{inside}]" if isinstance(value, list) else f"({inside}{',' * (len(value) == 1)})"
        return "..." if value is Ellipsis else repr(value)

    def arguments(values: tuple[Any, ...]) -> str:
        plain = [_bare(value, code[value]) if isinstance(value, fx.Node) else text(value) for value in values]
        named = [f"{name}={text(value)}" for name, value in node.kwargs.items() if value is not None]
        return ", ".join(plain + named)

    first, *rest = node.args or [None]
    if node.op == "call_module":
        return f"self.{node.target}({arguments(node.args)})"
    if node.op == "call_method":
        return f"{text(first)}.{node.target}({arguments(tuple(rest))})"
    if node.target in _INFIX:
        return f"({text(first)} {_INFIX[node.target]} {text(rest[0])})"
    if node.target is operator.neg:
        return f"(-{text(first)})"
    if node.target is operator.getitem:
        return f"{text(first)}[{', '.join(map(text, rest[0])) if isinstance(rest[0], tuple) else text(rest[0])}]"
    if node.target is getattr:
        return f"{text(first)}.{rest[0]}"
    return f"{_function(node.target)}({arguments(node.args)})"


def _function(target: Any) -> str:
    name = target.__name__
    for alias, module in _MODULES.items():
        if getattr(module, name, None) is target:
            return f"{alias}.{name}" if alias in ("F", "torch") else f"__import__({alias!r}).{name}"
    raise Untraceable(f"it calls {name}, which is not PyTorch's")
