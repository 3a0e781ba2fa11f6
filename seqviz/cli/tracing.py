"""`seqviz trace`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import seqviz
from seqviz.cli import app
from seqviz.cli.options import ModelName, given, with_options
from seqviz.tasks import tasks
from seqviz.tracing.trace import Trace


@app.command()
@with_options(*(task.Options for task in tasks().values()))
def trace(
    model: ModelName,
    text: Annotated[str, typer.Argument(help="The input: text, token ids or numbers.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="Save every value (.csv, .parquet, .npz), the view (.html) or the heatmaps (.png, .svg).",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Read one input, and print each step's mean gates and prediction."""
    found = seqviz.trace(model, text, **given(options))
    if output:
        found.save(output)
    else:
        print(_overview(found))


def _overview(found: Trace) -> str:
    import pandas as pd

    top = found.at()
    table = pd.DataFrame({"token": map(repr, found.tokens)})
    for signal in top.cell.signals:
        if signal.kind == "gate":
            table[signal.name] = pd.Series(top.signals[signal.name].mean(1), range(top.start, top.start + top.steps))
    if found.readout:
        table["prediction"] = found.readout.verdicts
    return (
        f"{table.to_string(float_format='{:.3f}'.format, na_rep='')}\n{found.readout.summary if found.readout else ''}"
    )
