"""`seqviz train`, `seqviz evaluate` and `seqviz compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import seqviz
from seqviz import paths
from seqviz.cli import app
from seqviz.cli.options import Columns, DataName, ModelName, TaskName, given, pairs, progress_bar, with_options
from seqviz.runs.workspace import Workspace
from seqviz.settings import Settings
from seqviz.training.presets import PRESETS


@app.command()
@with_options(Settings)
def train(
    data: Annotated[str | None, typer.Argument(help="A corpus such as imdb or recall, or a file.")] = None,
    preset: Annotated[str | None, typer.Option(help=f"One of: {', '.join(PRESETS)}.")] = None,
    task: TaskName = None,
    columns: Columns = None,
    name: Annotated[str | None, typer.Option(help="Its name in your model list.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the model to this file.")] = None,
    **chosen: Any,
) -> None:
    """Train a model and add it to your list. Settings that are left out suit the data."""
    workspace = Workspace()
    workspace.lock()  # fails now, not after training, if the folder cannot be written
    with progress_bar() as progress:
        model = seqviz.train(data, preset=preset, task=task, columns=pairs(columns), progress=progress, **given(chosen))
    print(f"Saved as {workspace.add(model, name)}: {model.network.size:,} parameters.")
    for scores in model.card.scores.values():
        _print_scores(scores)
    if output:
        model.save(output)


@app.command()
def evaluate(model: ModelName, data: DataName, columns: Columns = None) -> None:
    """Score a model on a corpus's test part, or on every row of a file."""
    _print_scores(seqviz.evaluate(model, data, columns=pairs(columns)))


@app.command()
@with_options(Settings, without=("cell", "seed"))
def compare(
    data: Annotated[list[str], typer.Argument(help="One or more corpora or files.")],
    cells: Annotated[str, typer.Option(help="With commas between.")] = "rnn,gru,lstm",
    seeds: int = 3,
    match: Annotated[str, typer.Option(help="parameters or units.")] = "parameters",
    vary: Annotated[list[str] | None, typer.Option(help="Sweep a setting: --vary gate_bias=default,chrono.")] = None,
    cluster: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    task: TaskName = None,
    columns: Columns = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the table as CSV.")] = None,
    **chosen: Any,
) -> None:
    """Race cells on the same batches over several seeds."""
    options: dict[str, Any] = given(chosen) | {
        "match": match,
        "cluster": cluster,
        "task": task,
        "columns": pairs(columns),
    }
    swept = {name.replace("-", "_"): values.split(",") for name, values in pairs(vary).items()}
    with progress_bar() as progress:
        results = seqviz.compare(
            [*data], cells.replace(",", " ").split(), seeds, vary=swept, progress=progress, **options
        )
    print(results.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    print(results.attrs.get("verdict", ""))
    if output:
        paths.write_whole(output, results.to_csv(index=False).encode())


def _print_scores(scores: Mapping[str, float]) -> None:
    for metric, value in scores.items():
        print(f"{metric}: {value:.4f}")
