"""`seqviz trace`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import seqviz
from seqviz import trace_options
from seqviz.cli import app
from seqviz.cli.options import ModelName, specified, with_options
from seqviz.outputs import checked_output
from seqviz.runs.lifetime import preload

if TYPE_CHECKING:
    from seqviz.tracing.trace import Trace


@app.command()
@with_options(*trace_options.ALL)
def trace(
    model: ModelName,
    text: Annotated[str, typer.Argument(help="The input: text, token ids or numbers.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="Save every value (.csv, .parquet, .npz), the view (.html) or the heatmaps (.svg, .pdf, .png).",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Read one input, and print each step's mean gates and prediction."""
    output = output and checked_output(output, "trace", [model])
    preload()
    traced = seqviz.trace(model, text, **specified(options))
    if output:
        traced.save(output)
    else:
        print(_overview(traced))


def _overview(traced: "Trace") -> str:
    import pandas as pd

    top = traced.at()
    table = pd.DataFrame({"token": map(repr, traced.tokens)})
    for signal in top.cell.signals:
        if signal.kind == "gate":
            means = top.signals[signal.name].reshape(top.steps, -1).mean(1)
            table[signal.name] = pd.Series(means, range(top.start, top.start + top.steps))
    if traced.readout:
        table["prediction"] = traced.readout.verdicts
    summary = traced.readout.summary if traced.readout else ""
    return "\n".join([table.to_string(float_format="{:.3f}".format, na_rep=""), summary, *traced.notes])
