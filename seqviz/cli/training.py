"""`seqviz train`, `seqviz evaluate` and `seqviz compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import seqviz
from seqviz import paths
from seqviz.cli import app
from seqviz.cli.options import Columns, DataName, ModelName, TaskName, pairs, progress_bar, specified, with_options
from seqviz.outputs import checked_output
from seqviz.runs.lifetime import preload
from seqviz.settings import Settings
from seqviz.training.presets import PRESETS

if TYPE_CHECKING:
    from seqviz.tasks.base import Task

SheetName = Annotated[str | None, typer.Option(help="The sheet of a workbook that has several.")]
Header = Annotated[bool | None, typer.Option(help="Whether a file's first row names its columns, if that is unclear.")]


@app.command()
@with_options(Settings)
def train(
    data: Annotated[str | None, typer.Argument(help="A corpus such as imdb or recall, or a file.")] = None,
    preset: Annotated[str | None, typer.Option(help=f"One of: {', '.join(PRESETS)}.")] = None,
    task: TaskName = None,
    columns: Columns = None,
    sheet: SheetName = None,
    header: Header = None,
    name: Annotated[str | None, typer.Option(help="Its name in your model list.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the model to this file.")] = None,
    **chosen: Any,
) -> None:
    """Train a model and add it to your list. Settings that are left out suit the data."""
    preload()
    from seqviz.runs.workspace import Workspace

    output = output and checked_output(output, "model", [data])
    workspace = Workspace()
    workspace.lock()  # fails now, not after training, if the folder cannot be written
    reading: dict[str, Any] = {"task": task, "columns": pairs(columns), "sheet": sheet, "header": header}
    with progress_bar() as progress:
        model = seqviz.train(data, preset=preset, progress=progress, **reading, **specified(chosen))
    print(f"Saved as {workspace.add(model, name)}: {model.network.size:,} parameters.")
    for scores in model.card.scores.values():
        _print_scores(type(model.task), scores)
    if output:
        model.save(output)


@app.command()
def evaluate(
    model: ModelName, data: DataName, columns: Columns = None, sheet: SheetName = None, header: Header = None
) -> None:
    """Score a model on a corpus's test part, or on every row of a file."""
    preload()
    loaded = seqviz.load(model)
    with progress_bar() as progress:
        scores = seqviz.evaluate(loaded, data, columns=pairs(columns), sheet=sheet, header=header, progress=progress)
    scores.pop("rows_skipped", None)  # the report has said so, with the reasons
    _print_scores(type(loaded.task), scores)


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
    sheet: SheetName = None,
    header: Header = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the table as CSV.")] = None,
    **chosen: Any,
) -> None:
    """Race cells on the same batches over several seeds."""
    output = output and checked_output(output, "comparison", data)
    preload()
    reading = {"task": task, "columns": pairs(columns), "sheet": sheet, "header": header}
    options = specified(chosen | reading | {"match": match, "cluster": cluster})
    swept = {name.replace("-", "_"): values.split(",") for name, values in pairs(vary).items()}
    with progress_bar() as progress:
        results = seqviz.compare(
            [*data], cells.replace(",", " ").split(), seeds, vary=swept, progress=progress, **options
        )
    overall = results[[name for name in results if ": " not in name]]
    print(overall.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    print(results.attrs.get("verdict", ""))
    if output:
        paths.write_whole(output, results.to_csv(index=False).encode())


def _print_scores(task: type["Task"], scores: Mapping[str, float]) -> None:
    """A line for each measure, with its baselines; then a table by class or by step; then any warning."""
    from seqviz.tasks.scores import score_table, shortfall

    table = score_table(task, scores)
    for _, row in table[table["part"] == ""].iterrows():
        others = [f"{name}: {value:.4f}" for name, value in row.drop(["measure", "part", "score"]).dropna().items()]
        print(f"{row['measure']}: {row['score']:.4f}" + (f"  ({'; '.join(others)})" if others else ""))
    if len(parts := table[table["part"] != ""].dropna(axis=1, how="all")):
        if parts["measure"].nunique() > 1:
            parts = parts.pivot_table("score", "part", "measure", sort=False).reset_index()
        print(parts.rename(columns={"part": ""}).to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    if warning := shortfall(task, scores):
        print(warning)
