"""What to call a node of a tape, and where its author wrote it."""

from pathlib import Path

from seqviz.nets.anatomy import SourceLine
from seqviz.tracing.operations import Kind
from seqviz.tracing.ops import Op
from seqviz.tracing.tape import Tape


def looks_like_gate(op: Op) -> bool:
    """A squashed value that is never negative. A ReLU's is a feature."""
    return op.range[0] >= 0 and op.range[1] > 0 and op.name != "relu" and (op.learned or op.reads_data)


def label(tape: Tape, node: int, prefer: tuple[object, ...] = ()) -> tuple[str, SourceLine | None] | None:
    """The author's name for a node and its line. A helper's own variable gives way to that of a `prefer`red scope."""
    op, names = tape.ops[node], tape.names(node)
    if op.kind is Kind.TAP:
        source = tape.parents[node][0]
        return tape.arguments[node][0][0], line_of(tape.ops[source]) or line_of(op)
    name = next((name for name in names if name.direct and name.position.scope in prefer), names[0] if names else None)
    if name is None:
        return None
    return name.text, None if op.kind is Kind.LEAF else name.line if name.direct else line_of(op)


def line_of(op: Op) -> SourceLine | None:
    positions = [each for each in op.position.path() if not each.scope.bytecode.is_library] if op.position else []
    return positions[-1].scope.bytecode.line(positions[-1].offset) if positions else None


def place_of(line: SourceLine) -> str:
    in_notebook = "ipykernel" in line.file or line.file.startswith("<ipython-input")
    return f"a notebook cell, line {line.number}" if in_notebook else f"{Path(line.file).name}:{line.number}"
