"""The cell, drawn from its description. The player fills in what the `data-` attributes name.

`data-value` is a number to print, `data-open` how far a valve is open, and `data-flow` the factors whose product runs
through a pipe. A factor is a signal or term, with "!" in front for one minus it.
"""

from seqviz.nets.anatomy import ACTIVATIONS, CellSpec, Memory, Share, Signal
from seqviz.tracing.trace import Pass

WIDTH, HEIGHT = 440, 250
LANE, NODES, H_BUS, X_BUS = 44, 156, 218, 238  # rows: the memory, the gates, and the two inputs they all read
KEEP, WRITE, ADD, SIDE, OUT = 104, 174, 244, 314, 372  # columns
LEFT, RIGHT = 14, 428


def diagram(found: Pass) -> str:
    cell = found.cell
    squash = ACTIVATIONS[found.activation].symbol
    parts = _gated(cell, cell.memory, squash) if cell.memory else _plain(cell.signals[-1], squash)
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{cell.title} cell">{"".join(parts)}</svg>'


def _plain(state: Signal, squash: str) -> list[str]:
    row, middle = 96, 190
    return [
        _pipe(f"M{LEFT} {row}H96", f"{state.name}.prev"),
        _pipe(f"M96 {row}H{middle}", f"Uh.{state.name}"),
        _pipe(f"M{middle} {X_BUS - 14}V{row}", f"Wx.{state.name}"),
        _pipe(f"M{middle} {row}H{RIGHT}", state.name),
        _exit(row),
        _box(96, row, "U"),
        _box(middle, 176, "W"),
        _plus(middle, row),
        _box(290, row, squash or "="),
        _label(LEFT, row - 16, f"old {state.symbol}", f"{state.name}.prev"),
        _label(143, row - 16, "Uh", f"Uh.{state.name}", "middle"),
        _label(middle + 14, 140, "Wx", f"Wx.{state.name}"),
        _label(RIGHT, row - 16, f"new {state.symbol}", state.name, "end"),
        f'<text x="{middle}" y="{X_BUS + 4}" text-anchor="middle">x <tspan data-token=""/></text>',
    ]


def _gated(cell: CellSpec, memory: Memory, squash: str) -> list[str]:
    assert memory.write is not None
    signal = {found.name: found for found in cell.signals}
    state, content = signal[memory.state], signal[memory.content]
    keep, write, old = _factor(memory.keep), _factor(memory.write), f"{state.name}.prev"
    column = {memory.write.gate: WRITE, memory.keep.gate: KEEP, content.name: ADD}
    parts = [
        _wire(f"M{KEEP} {NODES}V{LANE}", "control"),
        _wire(f"M{column[memory.write.gate]} {NODES}V96H{ADD}", "control"),
        _pipe(f"M{LEFT} {LANE}H{KEEP}", old),
        _pipe(f"M{KEEP} {LANE}H{ADD}", f"{keep} {old}"),
        _pipe(f"M{ADD} {NODES}V96", content.name),
        _pipe(f"M{ADD} 96V{LANE}", f"{write} {content.name}"),
        _pipe(f"M{ADD} {LANE}H{RIGHT}", state.name),
        _exit(LANE),
        _valve(KEEP, LANE, keep),
        _valve(ADD, 96, write, upright=True),
        _plus(ADD, LANE),
        _label(LEFT, LANE - 16, f"old {state.symbol}", old),
        _label((KEEP + ADD) // 2, LANE - 16, "kept", f"{keep} {old}", "middle"),
        _label(ADD - 10, 76, "written", f"{write} {content.name}", "end"),
        _label(RIGHT, LANE - 16, f"new {state.symbol}", state.name, "end"),
    ]
    for share, x, y in ((memory.keep, KEEP + 6, 82), (memory.write, WRITE, 111)):
        if share.inverted:
            parts.append(f'<text class="faint" x="{x}" y="{y}">1 − {signal[share.gate].symbol}</text>')
    for gate in cell.sources(content.name):  # a gate on the past that the candidate sees
        column[gate] = SIDE
        parts += [_wire(f"M{SIDE - 24} {NODES}V196H{ADD}", "control"), _valve(ADD - 8, 196, gate, upright=True)]
    if state.name == "hidden":
        parts.insert(0, _wire(f"M{LEFT + 6} {LANE}V{H_BUS - 20}"))
    else:
        gate = next(name for name in cell.sources("hidden") if name != state.name)
        column[gate] = SIDE
        parts += [
            _wire(f"M{SIDE} {NODES}V116H{OUT}", "control"),
            _pipe(f"M{OUT} {LANE}V116", state.name),
            _pipe(f"M{OUT} 116V{NODES}H{RIGHT}", "hidden"),
            _exit(NODES),
            _box(OUT, 78, squash or "="),
            _valve(OUT, 116, gate, upright=True),
            _label(RIGHT, NODES + 26, "new h", "hidden", "end"),
        ]
    last = max(column.values())
    wires = [_wire(f"M{x - 8} {H_BUS}V{NODES}M{x + 8} {X_BUS}V{NODES}") for x in column.values()]
    wires += [
        _wire(f"M{LEFT} {H_BUS}H{last - 8}M{LEFT} {X_BUS}H{last + 8}"),
        f'<text x="{LEFT}" y="{H_BUS - 5}">old h</text>',
        f'<text x="{LEFT}" y="{X_BUS - 5}">x <tspan data-token=""/></text>',
    ]
    return [*wires, *parts, *(_node(x, signal[name]) for name, x in column.items())]


def _factor(share: Share) -> str:
    return f"!{share.gate}" if share.inverted else share.gate


def _wire(path: str, kind: str = "") -> str:
    return f'<path class="wire {kind}" d="{path}"/>'


def _pipe(path: str, flow: str) -> str:
    return f'<path class="pipe" d="{path}"/><path class="flow" d="{path}" data-flow="{flow}"/>'


def _exit(y: int) -> str:
    return f'<path class="head" d="M{RIGHT} {y - 9}l9 9l-9 9z"/>'


def _valve(x: int, y: int, factor: str, *, upright: bool = False) -> str:
    """Two plates that slide out of the pipe as the gate opens."""
    plate = '<rect class="plate" x="-5" y="-9" width="10" height="9" rx="1.5"/>'
    turn = " rotate(90)" if upright else ""
    return (
        f'<g class="valve" data-open="{factor}" transform="translate({x} {y}){turn}">'
        f'<rect class="housing" x="-7" y="-18" width="14" height="36" rx="3"/>'
        f'{plate}<g transform="scale(1 -1)">{plate}</g></g>'
    )


def _node(x: int, signal: Signal) -> str:
    shape = f'x="{x - 32}" y="{NODES - 20}" width="64" height="40" rx="8"'
    return (
        f'<rect class="box" {shape}/><rect data-fill="{signal.name}" data-kind="{signal.kind}" {shape}/>'
        f'<text x="{x}" y="{NODES - 4}" text-anchor="middle">{signal.name}</text>'
        f'<text class="number" x="{x}" y="{NODES + 12}" text-anchor="middle" data-value="{signal.name}"/>'
    )


def _box(x: int, y: int, text: str) -> str:
    return (
        f'<rect class="box" x="{x - 20}" y="{y - 12}" width="40" height="24" rx="7"/>'
        f'<text x="{x}" y="{y + 4}" text-anchor="middle">{text}</text>'
    )


def _plus(x: int, y: int) -> str:
    return f'<circle class="box" cx="{x}" cy="{y}" r="12"/><path class="sign" d="M{x - 5} {y}h10m-5 -5v10"/>'


def _label(x: int, y: int, text: str, value: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text} <tspan class="number" data-value="{value}"/></text>'
