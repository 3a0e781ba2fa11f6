"""`seqviz import` and `seqviz export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import seqviz
from seqviz.cli import app
from seqviz.cli.options import ModelName, specified, with_options
from seqviz.errors import InputError
from seqviz.formats.foreign.corrections import Corrections
from seqviz.outputs import checked_output
from seqviz.runs.lifetime import preload


@app.command("import")
@with_options(Corrections)
def import_(
    file: Annotated[Path, typer.Argument(help="A PyTorch, safetensors, Keras or ONNX file.")],
    vocabulary: Annotated[Path | None, typer.Option(help="The model's tokens: text, JSON or a pickle.")] = None,
    examples: Annotated[
        Path | None, typer.Option(help="A file of inputs with your own code's outputs, to find the settings from.")
    ] = None,
    example: Annotated[list[str] | None, typer.Option(help="One such example: 'not bad => 0.04 0.96'.")] = None,
    name: Annotated[str | None, typer.Option(help="What to call it among your models.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write a .safetensors file instead.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only say what is read and what is open.")] = False,
    **corrections: Any,
) -> None:
    """Add a model that was trained elsewhere. What its file leaves open is asked, or found from examples."""
    preload()
    from seqviz.questions import Ambiguous
    from seqviz.runs.workspace import Workspace
    from seqviz.tasks.bare import open_questions

    if examples and example:
        raise InputError("Give either --examples or --example.")
    output = output and checked_output(output, "model", [file, vocabulary, examples])
    typed = "\n".join(example) if example else None
    model = seqviz.load(file, vocabulary, examples=examples or typed, **specified(corrections))
    notes = [note for note in model.card.notes if not note.startswith("Open")]
    for line in notes + str(Ambiguous(*open_questions(model.task))).splitlines():
        print("".join(letter if letter.isprintable() else " " for letter in line))  # a file's names are not trusted
    if check:
        return
    if output is None:
        print(f"Added as {Workspace().add(model, name)}.")
    else:
        model.save(output)
        print(f"Saved to {output}.")


@app.command()
def export(
    model: ModelName,
    output: Annotated[Path, typer.Argument(help="FILE.onnx, or FILE.zip for a PyTorch state dict and its script.")],
) -> None:
    """Write a model for use without seqviz."""
    output = checked_output(output, "export", [model])
    preload()
    seqviz.load(model).export(output)
    print(f"Saved to {output}.")
