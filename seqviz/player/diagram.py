"""The cell, drawn from its description: as pipes and valves where its equations have that form, else as a graph."""

import re

from seqviz.nets.anatomy import ACTIVATIONS, CellSpec, Share, Signal
from seqviz.player import shapes
from seqviz.player.dataflow import dataflow
from seqviz.player.equations import in_symbols
from seqviz.player.shapes import arrowhead, box, label, pipe, plus, valve, wire
from seqviz.player.values import PLACEHOLDER
from seqviz.tracing.trace import Pass

WIDTH = 440
LANE, NODES, FIRST_BUS, BUS_PITCH = 44, 156, 218, 20  # rows: the memory, the gates, and the values that they read
KEEP, WRITE, ADD, SIDE, OUT = 108, 176, 244, 312, 374  # columns
LEFT, RIGHT = 14, 428
_GATED_OUTPUT = re.compile(r"{(\w+)} × (.+)")


def diagram(layer_pass: Pass) -> str:
    cell = layer_pass.cell
    reads = {signal.name: _reads(layer_pass, signal) for signal in cell.signals}
    if len(cell.signals) == 1 and cell.signals[0].formula == "{squash}({Wx} + {Uh} + {b})":
        return _plain(layer_pass)
    return _gated(layer_pass, reads) if _has_valves(cell) else dataflow(cell, reads)


def _reads(layer_pass: Pass, signal: Signal) -> list[str]:
    """What a signal is made from: other signals, received states as "cell.prev", and "x"."""
    cell = layer_pass.cell
    known = {"x", *layer_pass.signals, *(f"{name}.prev" for name in cell.states)}
    names = [*signal.reads, *PLACEHOLDER.findall(signal.formula)]
    for term in [name for name in names if name in layer_pass.terms]:  # "Vc" is a matrix times c
        names += [other.name for other in cell.signals if re.fullmatch(f"[A-Z]{re.escape(other.symbol)}", term)]
    names += [name for term, name in (("Uh", f"{cell.output}.prev"), ("Wx", "x")) if layer_pass.term(term, signal.name)]
    return [name for name in dict.fromkeys(names) if name in known and name != signal.name]


def _has_valves(cell: CellSpec) -> bool:
    """Whether it keeps and writes, and either puts out its memory or one gate times something."""
    memory = cell.memory
    if memory is None or memory.write is None or not all(signal.formula for signal in cell.signals):
        return False
    side_gates = [name for name in cell.sources(memory.content) if cell.signal(name).kind == "gate"]
    if cell.output == memory.state:
        return len(side_gates) <= 1 and not {memory.keep.gate, memory.write.gate} & set(side_gates)
    output = _GATED_OUTPUT.fullmatch(cell.signal(cell.output).formula)
    return output is not None and cell.sources(cell.output)[:1] == (output[1],) and not side_gates


def _plain(layer_pass: Pass) -> str:
    [state], row, middle = layer_pass.cell.signals, 96, 190
    parts = [
        pipe(f"M{LEFT} {row}H96", f"{state.name}.prev"),
        pipe(f"M96 {row}H{middle}", f"Uh.{state.name}"),
        pipe(f"M{middle} 224V{row}", f"Wx.{state.name}"),
        pipe(f"M{middle} {row}H{RIGHT}", state.name),
        arrowhead(RIGHT, row),
        box(96, row, "U"),
        box(middle, 176, "W"),
        plus(middle, row),
        box(290, row, ACTIVATIONS[layer_pass.activation].symbol or "="),
        label(LEFT, row - 16, f"old {state.symbol}", f"{state.name}.prev"),
        label(143, row - 16, "Uh", f"Uh.{state.name}", anchor="middle"),
        label(middle + 14, 140, "Wx", f"Wx.{state.name}"),
        wire(f"M{middle} {row - 12}V52"),
        label(middle, 46, "b", f"b.{state.name}", anchor="middle"),
        label(RIGHT, row - 16, f"new {state.symbol}", state.name, anchor="end"),
        shapes.input_label(middle, 242, "middle"),
    ]
    return shapes.drawing(f"{layer_pass.cell.title} cell", WIDTH, 250, parts)


def _gated(layer_pass: Pass, reads: dict[str, list[str]]) -> str:
    cell, memory = layer_pass.cell, layer_pass.cell.memory
    assert memory is not None and memory.write is not None
    state, content = cell.signal(memory.state), memory.content
    keep, write, old = _factor(memory.keep), _factor(memory.write), f"{state.name}.prev"
    column = {memory.write.gate: WRITE, memory.keep.gate: KEEP, content: ADD}
    parts = [
        wire(f"M{KEEP} {NODES}V{LANE}", "control"),
        wire(f"M{column[memory.write.gate]} {NODES}V96H{ADD}", "control"),
        pipe(f"M{LEFT} {LANE}H{KEEP}", old),
        pipe(f"M{KEEP} {LANE}H{ADD}", keep, old),
        pipe(f"M{ADD} {NODES}V96", content),
        pipe(f"M{ADD} 96V{LANE}", write, content),
        pipe(f"M{ADD} {LANE}H{RIGHT}", state.name),
        arrowhead(RIGHT, LANE),
        valve(KEEP, LANE, keep),
        valve(ADD, 96, write, upright=True),
        plus(ADD, LANE),
        label(LEFT, LANE - 16, f"old {state.symbol}", old),
        label((KEEP + ADD) // 2, LANE - 16, "kept", keep, old, anchor="middle"),
        label(ADD - 10, 76, "written", write, content, anchor="end"),
        label(RIGHT, LANE - 16, f"new {state.symbol}", state.name, anchor="end"),
    ]
    for share, x, y in ((memory.keep, KEEP + 6, 82), (memory.write, WRITE, 111)):
        if share.inverted:
            parts.append(shapes.text(x, y, f"1 − {cell.signal(share.gate).symbol}"))
    for gate in cell.sources(content):
        if cell.signal(gate).kind == "gate":  # on the past that the candidate sees
            column[gate] = SIDE
            reads = reads | {content: [name for name in reads[content] if name != gate]}
            parts += [wire(f"M{SIDE - 24} {NODES}V196H{ADD}", "control"), valve(ADD - 8, 196, gate, upright=True)]
    if output := cell.output != state.name and _GATED_OUTPUT.fullmatch(cell.signal(cell.output).formula):
        column[output[1]] = SIDE
        parts += _output_branch(layer_pass, state.name, gate=output[1], formula=output[2])
    elif any(old in reads[name] for name in column):
        parts.insert(0, wire(f"M{LEFT + 6} {LANE}V{FIRST_BUS - 20}"))
    buses, height = _buses(cell, column, reads)
    nodes = [shapes.node(x, NODES, name, name, cell.signal(name).kind) for name, x in column.items()]
    return shapes.drawing(f"{cell.title} cell", WIDTH, height, [*buses, *parts, *nodes])


def _output_branch(layer_pass: Pass, state: str, gate: str, formula: str) -> list[str]:
    """From the memory, through `formula` and a last valve, to the output."""
    output = layer_pass.cell.signal(layer_pass.cell.output)
    return [
        wire(f"M{SIDE} {NODES}V116H{OUT}", "control"),
        pipe(f"M{OUT} {LANE}V116", state),
        pipe(f"M{OUT} 116V{NODES}H{RIGHT}", output.name),
        arrowhead(RIGHT, NODES),
        box(OUT, 78, re.sub(r"^\((.*)\)$", r"\1", in_symbols(layer_pass, formula))),
        valve(OUT, 116, gate, upright=True),
        label(RIGHT, NODES + 28, f"new {output.symbol}", output.name, anchor="end"),
    ]


def _buses(cell: CellSpec, column: dict[str, int], reads: dict[str, list[str]]) -> tuple[list[str], int]:
    """A line for each value that the boxes read, with a wire up to each reader; and the drawing's height."""
    old_output = f"{cell.output}.prev"
    read = dict.fromkeys(name for reader in column for name in reads[reader])
    buses = sorted(read, key=lambda name: (name != old_output, name == "x"))
    joined = {box: [bus for bus in buses if bus in reads[box] or bus == box] for box in column}
    parts = []
    for index, bus in enumerate(buses):
        y = FIRST_BUS + index * BUS_PITCH
        taps = [
            column[box] + 16 * names.index(bus) - 8 * (len(names) - 1) for box, names in joined.items() if bus in names
        ]
        start = min(taps) if bus in column else LEFT  # a box's own value needs no label
        parts.append(wire(f"M{start} {y}H{max(taps)}" + "".join(f"M{x} {y}V{NODES}" for x in taps)))
        parts += [shapes.junction(x, y) for x in taps if start < x < max(taps)]
        if bus == "x":
            parts.append(shapes.input_label(LEFT, y - 5))
        elif bus == old_output:
            parts.append(shapes.text(LEFT, y - 5, f"old {cell.signal(cell.output).symbol}"))
        elif bus not in column:
            name = bus.removesuffix(".prev")
            age = "old " if name != bus else "new " if name in cell.states else ""
            words = age + cell.signal(name).symbol
            on_lane = cell.memory is not None and name == cell.memory.state  # where its number already stands
            parts.append(shapes.text(LEFT, y - 5, words) if on_lane else label(LEFT, y - 5, words, bus))
    return parts, FIRST_BUS + (len(buses) - 1) * BUS_PITCH + 12


def _factor(share: Share) -> str:
    return f"!{share.gate}" if share.inverted else share.gate
