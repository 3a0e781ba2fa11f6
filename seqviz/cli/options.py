"""What the commands share: options made from a declaration, and progress."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

import typer
from rich import progress as bars
from rich.console import Console

from seqviz.data.corpus import Progress
from seqviz.errors import InputError, Spec
from seqviz.fields import controls

Command = TypeVar("Command", bound=Callable[..., None])
DataName = Annotated[str, typer.Argument(help="A corpus such as imdb or recall, or a file.", metavar="DATA")]
ModelName = Annotated[str, typer.Argument(help="A bundled or saved model, or a model file.", metavar="MODEL")]
TaskName = Annotated[str | None, typer.Option(help="What to learn from a file, if its ending does not say.")]
Columns = Annotated[list[str] | None, typer.Option("--column", help="ROLE=NAME, as in --column label=stars.")]
_TYPES = {"boolean": bool, "integer": int, "number": float}


def with_options(*declared: type[Spec], without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command that takes `**chosen` one option for each declared field. One that is not given is None."""

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        for control in {c.name: c for spec in declared for c in controls(spec) if c.name not in without}.values():
            choices = f" One of: {', '.join(control.choices)}." if control.choices else ""
            kind: Any = _TYPES.get(control.kind, str) | None
            annotation = Annotated[kind, typer.Option(help=control.help + choices)]
            own.append(
                inspect.Parameter(control.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def pairs(words: list[str] | None) -> dict[str, str]:
    for word in words or ():
        if "=" not in word:
            raise InputError(f"Expected NAME=VALUE, not {word!r}.")
    return dict(word.split("=", 1) for word in words or ())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error. What is finished as soon as it is told, such as skipped rows, is printed to stay."""
    console = Console(stderr=True, markup=False, highlight=False)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)

        def tell(message: str, done: float) -> None:
            if message != bar.tasks[0].description:
                bar.reset(task, description=message)
                if done == 1:
                    console.print(message)
            bar.update(task, completed=done)

        yield tell
