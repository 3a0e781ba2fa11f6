"""What a reader must be told about a module: a recurrence that cannot be seen, and a batch read as if it were steps."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from seqviz.errors import InputError
from seqviz.tracing import flow
from seqviz.tracing.isolation import Function, call, copies, isolated, modules_of, name_of
from seqviz.tracing.operations import CUMULATIVE, Kind
from seqviz.tracing.recurrence import Recurrence
from seqviz.tracing.signals import label, line_of, looks_like_gate
from seqviz.tracing.tape import Tape


def hidden_recurrences(function: Function, tape: Tape) -> list[str]:
    modules = modules_of(function)
    notes = [
        f"{name} is TorchScript, which hides what it computes. Trace the module that it was made from."
        for module, name in modules.items()
        if isinstance(module, torch.jit.ScriptModule) and not any(_contains(other, module) for other in modules)
    ]
    ops = dict.fromkeys(tape.ops)
    if any(op.name.startswith("quantized_") and any(map(op.name.__contains__, ("lstm", "gru", "rnn"))) for op in ops):
        notes.append("A quantised recurrent layer is not shown. Trace the module before it is quantised.")
    scans = [op for op in ops if op.name in CUMULATIVE and op.learned and op.reads_data]
    if scans and (line := line_of(scans[-1])) and not any(op.kind is Kind.TAP for op in ops):
        notes.append(
            f"Line {line.number} of {Path(line.file).name} scans all steps at once ({scans[-1].name}). "
            f"If that is a recurrence, it is not shown. {how_to_tap(tape, scans[-1].first_node)}"
        )
    return notes


def _contains(outer: torch.nn.Module, inner: torch.nn.Module) -> bool:
    return isinstance(outer, torch.jit.ScriptModule) and any(child is inner for child in outer.children())


def how_to_tap(tape: Tape, scan: int | None = None) -> str:
    """The line to add, for the tensor that is most like a gate."""

    def is_named(node: int) -> bool:
        op = tape.ops[node]
        return op.learned and op.reads_data and any(name.direct for name in tape.names(node))

    def is_gate(node: int) -> bool:
        return is_named(node) and (looks_like_gate(tape.ops[node]) or tape.ops[node].range[1] <= 0)

    named = sorted(tape.namer.names)
    if scan is None:
        node = next(filter(is_gate, named), None)
    else:
        node = flow.nearest(tape, tape.parents[scan], is_gate) or flow.nearest(tape, tape.parents[scan], is_named)
    name, line = (node is not None and label(tape, node)) or ("gate", None)
    after = f" after line {line.number} of {Path(line.file).name}" if line else " where it is computed"
    return f'To see a gate or a state, add a line like this{after}:  {name} = seqviz.tap("{name}", {name})'


def refusal(function: Function, tape: Tape, notes: list[str]) -> InputError:
    idle = any(isinstance(module, torch.nn.RNNBase | torch.nn.RNNCellBase) for module in modules_of(function))
    name = name_of(function)
    reason = f"No recurrent layer of {name} ran on this input" if idle else f"Found no recurrence in {name}"
    advice = [] if any("seqviz.tap" in note for note in notes) else [how_to_tap(tape)]
    if not notes:
        notes = ["A loop must run for two steps or more; if this is one step of a cell, trace a function that loops."]
    return InputError(" ".join([f"{reason}: no loop hands a state from step to step.", *notes, *advice]))


def reads_across_batch(function: Function, arguments: Any, layer: Recurrence, output: Any) -> str | None:
    """The sign: it answers once for each step of the recurrence, and the recurrence's batch is gone from the answer."""
    sequence = next((x for x in layer.tape.inputs if x.shape[:2] == (layer.steps, layer.batch)), None)
    answer = next((each for each in tree_leaves(output) if isinstance(each, Tensor)), None)
    if (
        sequence is None
        or answer is None
        or layer.batch == 1
        or answer.ndim not in (1, 2)
        or len(answer) != layer.steps
    ):
        return None
    if answer.shape[1:] == (layer.batch,) and _varies_by_row(layer, answer):
        return None
    if layer.steps == layer.batch and not _first_answer_ignores_last_step(function, arguments, answer):
        return None
    leak = "so its examples leak into each other" if layer.steps > 1 else "so no state is carried between them"
    fix = (
        "Give the layer batch_first=True" if isinstance(layer.owner, torch.nn.RNNBase) else "Loop over the second axis"
    )
    return (
        f"This module seems to read across its batch: it took the input's first axis ({layer.steps}) as the steps and "
        f"the second ({layer.batch}) as separate sequences, {leak}. {fix}, or swap the two axes."
    )


def _varies_by_row(layer: Recurrence, answer: Tensor) -> bool:
    """Whether an answer of shape (steps, batch) has a value for each row, and not merely as many classes as rows."""
    ops = layer.tape.ops
    product = flow.nearest(layer.tape, layer.tape.returned[:1], lambda node: ops[node].kind is Kind.PRODUCT)
    return product is None or ops[product].shape != answer.shape


def _first_answer_ignores_last_step(function: Function, arguments: Any, answer: Tensor) -> bool:
    """Settles a square input, by changing the last entry of its first axis."""
    args, kwargs = copies(*arguments)
    x = next(each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor) and each.ndim > 1)
    x[-1] = x[0]
    with isolated(function):
        again = next(each for each in tree_leaves(call(function, args, kwargs)) if isinstance(each, Tensor))
    return torch.equal(again[0], answer[0]) and not torch.equal(again[-1], answer[-1])
