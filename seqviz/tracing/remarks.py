"""What a reader must be told about a module: a recurrence that cannot be seen, and a batch read as if it were steps."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from seqviz.errors import InputError
from seqviz.tracing import flow
from seqviz.tracing.isolation import Function, call, copies, isolated, modules_of, name_of
from seqviz.tracing.labels import label, line_of, looks_like_gate, place_of
from seqviz.tracing.operations import CUMULATIVE, Kind
from seqviz.tracing.ops import Op
from seqviz.tracing.recurrence import Recurrence
from seqviz.tracing.tape import Tape


def hidden_recurrences(function: Function, tape: Tape, layers: list[Recurrence]) -> list[str]:
    modules = modules_of(function)
    notes = [
        f"{name} is TorchScript, which hides what it computes. Trace the module that it was made from."
        for module, name in modules.items()
        if isinstance(module, torch.jit.ScriptModule) and not any(_contains(other, module) for other in modules)
    ]
    ops = dict.fromkeys(tape.ops)
    if any(op.name.startswith("quantized_") and any(map(op.name.__contains__, ("lstm", "gru", "rnn"))) for op in ops):
        notes.append("A quantised recurrent layer is not shown. Trace the module before it is quantised.")
    owners = {layer.owner for layer in layers}
    scans = [op for op in ops if _is_scan(op) and op.owner not in owners]
    scan = next((op for op in reversed(scans) if op.name in CUMULATIVE), scans[0] if scans else None)
    if scan and (line := line_of(scan)):
        notes.append(
            f"The code at {place_of(line)} scans all steps at once. If that is a recurrence, it is not shown. "
            + how_to_tap(tape, scan.first_node)
        )
    return notes


def _is_scan(op: Op) -> bool:
    """A running sum or product of learned values, or arithmetic on them in a function that calls itself a scan."""
    if not (op.position and op.learned and op.reads_data):
        return False
    function = op.position.scope.bytecode.code.co_name
    return op.name in CUMULATIVE or (op.kind is Kind.ARITHMETIC and "scan" in function.lower())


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
    after = f" after {place_of(line)}" if line else " where it is computed"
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
    if sequence is None or answer is None or layer.batch == 1 or answer.shape[:1] != (layer.steps,):
        return None
    is_standard = isinstance(layer.owner, torch.nn.RNNBase)
    if getattr(layer.owner, "batch_first", False) and layer.steps == layer.batch:
        return None
    took = f"took the input's first axis ({layer.steps}) as the steps and the second ({layer.batch}) as the examples"
    fix = "give the layer batch_first=True" if is_standard else "loop over the second axis"
    if answer.shape[1:2] == (layer.batch,) and (answer.ndim > 2 or _varies_by_row(layer, answer)):
        # A sound module with its steps first answers in this shape too, but seldom has fewer steps than examples.
        is_suspect = is_standard and layer.owner is not function and layer.steps < layer.batch
        doubt = f"The module {took}. If the examples are on the first, they leak into each other: {fix}."
        return doubt if is_suspect else None
    if layer.batch in answer.shape[2:] or (
        layer.steps == layer.batch and not _first_answer_ignores_last_step(function, arguments, answer)
    ):
        return None
    leak = "its examples leak into each other" if layer.steps > 1 else "no state is carried from step to step"
    return f"The module reads across its batch, so {leak}. It {took}, yet answers for each step: {fix}."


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
