"""`seqviz import` and `seqviz export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import seqviz
from seqviz.cli import app
from seqviz.cli.options import ModelName, specified, with_options
from seqviz.errors import InputError, Spec


def _corrections() -> list[type[Spec]]:
    from seqviz.formats.foreign.corrections import Corrections

    return [Corrections]


@app.command("import")
@with_options(_corrections)
def import_(
    file: Annotated[Path, typer.Argument(help="A PyTorch, safetensors, Keras or ONNX file.")],
    vocabulary: Annotated[Path | None, typer.Option(help="A text or JSON file of the model's tokens.")] = None,
    name: Annotated[str | None, typer.Option(help="What to call it among your models.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write a .safetensors file instead.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only say what is read and assumed.")] = False,
    **corrections: Any,
) -> None:
    """Add a model that was trained elsewhere, and say what was read and what was assumed."""
    from seqviz.runs.workspace import Workspace

    model = seqviz.load(file, vocabulary, **specified(corrections))
    for note in model.card.notes:
        print("".join(letter if letter.isprintable() else " " for letter in note))  # a file's names are not trusted
    if any(note.startswith("Assumed") for note in model.card.notes):
        print("An assumption such as readout = final is corrected with --readout mean; see --help.")
    if check:
        return
    if output is None:
        print(f"Added as {Workspace().add(model, name)}.")
    elif output.resolve() == file.resolve():
        raise InputError(f"That would write over {file}. Choose another output.")
    else:
        model.save(output)
        print(f"Saved to {output}.")


@app.command()
def export(
    model: ModelName,
    output: Annotated[Path, typer.Argument(help="FILE.onnx, or FILE.zip for a PyTorch state dict and its script.")],
) -> None:
    """Write a model for use without seqviz."""
    seqviz.load(model).export(output)
    print(f"Saved to {output}.")
