"""A network as a list of its layers, with shapes and parameter counts."""

from typing import NamedTuple

from torch import nn

from seqviz.nets.architecture import Architecture
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Network

_READOUTS = {"final": "Final state", "last": "Last step", "mean": "Mean over steps", "max": "Maximum over steps"}


class Stage(NamedTuple):
    name: str
    shape: str  # of what it puts out, for one sequence
    parameters: int = 0
    cell: str | None = None


def summary(architecture: Architecture) -> list[Stage]:
    """Nothing is built, so it costs no memory however large the network is."""
    a, network = architecture, Network.outline(architecture)
    kinds = " + ".join(
        f"{table.rows:,} × {table.width}" if table.width else f"one-hot {table.rows:,}" for table in a.tables
    )
    first = (
        "Numbers" if not a.tables else f"Embedding {kinds}" if any(t.width for t in a.tables) else kinds.capitalize()
    )
    stages = [Stage(first, f"steps × {a.input_width:,}", _count(network.tables))]
    for name, layer, module in zip(a.layer_names, a.recurrent, network.layers, strict=True):
        title = f"{'Bidirectional ' * (len(layer.directions) > 1)}{CELLS[layer.cell].title} {layer.units}"
        stages.append(
            Stage(f"{title} ({name})" if a.decoder else title, f"steps × {layer.width}", _count(module), layer.cell)
        )
    if a.attention:
        stages.append(Stage("Attention", f"steps × {a.top_width}", _count(network.attention)))
    steps = "steps × " * (a.readout == "steps")
    if a.outputs and not steps:
        stages.append(Stage(_READOUTS[a.readout], str(a.recurrent[-1].width)))
    for dense, module in zip(a.dense, network.dense, strict=True):
        stages.append(Stage(f"Dense {dense.units}, {dense.activation}", f"{steps}{dense.units}", _count(module)))
    if a.outputs:
        name = "Output, tied to the embedding" if a.tied else "Output"
        stages.append(Stage(name, f"{steps}{a.outputs:,}", _count(network.output)))
    if a.window and a.window.skip:
        stages.append(Stage(f"Linear skip over {a.window.steps} steps", f"steps × {a.outputs:,}", _count(network.skip)))
    return stages


def _count(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
