"""`seqviz list`, `rename` and `delete`: a person's models, runs and data sets."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from seqviz.cli import app
from seqviz.runs.lifetime import preload

if TYPE_CHECKING:
    from seqviz.runs.inventory import Item

Which = Annotated[str, typer.Argument(metavar="NAME_OR_ID", help="As `seqviz list` shows it.")]
Kind = Annotated[
    Literal["model", "run", "data"] | None,
    typer.Option(help="Which of several with that name. Default: the model, if there is one."),
]


@app.command("list")
def list_() -> None:
    """List your models, runs and data sets."""
    preload()
    from seqviz.runs.inventory import inventory
    from seqviz.runs.workspace import Workspace

    items = inventory(Workspace())
    width = max((len(item.name) for item in items), default=0)
    for item in items:
        print(f"{item.kind:5}  {item.name:{width}}  {item.id}")
    if not items:
        print("You have no models, runs or data sets yet.")


@app.command()
def rename(which: Which, name: Annotated[str, typer.Argument(help="The new name.")], kind: Kind = None) -> None:
    """Rename a model, run or data set. Links to it go on working."""
    item = _find(which, kind)
    item.rename(name)
    print(f"Renamed the {item.kind} {item.name} to {name}.")


@app.command()
def delete(
    which: Which, kind: Kind = None, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False
) -> None:
    """Delete a model, run or data set for good."""
    item = _find(which, kind)
    if not yes:
        typer.confirm(f"Delete the {item.kind} {item.name} for good?", abort=True)
    item.delete()
    print(f"Deleted the {item.kind} {item.name}.")


def _find(which: str, kind: str | None) -> "Item":
    preload()
    from seqviz.runs.inventory import find
    from seqviz.runs.workspace import Workspace

    return find(Workspace(), which, kind)
