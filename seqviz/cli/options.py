"""What the commands share: options made from a declaration, and progress."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from seqviz.errors import InputError, Spec
from seqviz.fields import controls

if TYPE_CHECKING:
    from seqviz.data.corpus import Progress

Command = TypeVar("Command", bound=Callable[..., None])
DataName = Annotated[str, typer.Argument(help="A corpus such as imdb or recall, or a file.", metavar="DATA")]
ModelName = Annotated[str, typer.Argument(help="A bundled or saved model, or a model file.", metavar="MODEL")]
TaskName = Annotated[str | None, typer.Option(help="What to learn from a file, if that cannot be told from it.")]
Columns = Annotated[list[str] | None, typer.Option("--column", help="ROLE=NAME, as in --column label=stars.")]
_TYPES = {"boolean": bool, "integer": int, "number": float}
_declarations: dict[Callable[..., None], tuple[tuple[type[Spec], ...], tuple[str, ...]]] = {}


def with_options(*declared: type[Spec], without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command that takes `**chosen` one option for each field of these classes. One left out is None."""

    def decorate(command: Command) -> Command:
        _declarations[command] = declared, without
        _set_parameters(command, [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD])
        return command

    return decorate


def add_options(command: Callable[..., None]) -> None:
    """Make the options of the command that is about to run."""
    if command not in _declarations:
        return
    declared, without = _declarations.pop(command)
    fields = {control.name: control for spec in declared for control in controls(spec)}
    parameters = list(inspect.signature(command).parameters.values())
    for name, control in fields.items():
        if name not in without:
            choices = f" One of: {', '.join(control.choices)}." if control.choices else ""
            kind: Any = _TYPES.get(control.kind, str) | None
            annotation = Annotated[kind, typer.Option(help=control.help + choices)]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
    _set_parameters(command, parameters)


def _set_parameters(command: Callable[..., None], parameters: list[inspect.Parameter]) -> None:
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}


def specified(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def pairs(words: list[str] | None) -> dict[str, str]:
    for word in words or ():
        if "=" not in word:
            raise InputError(f"Expected NAME=VALUE, not {word!r}.")
    return dict(word.split("=", 1) for word in words or ())


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A bar on standard error. What is finished as soon as it is told, such as skipped rows, is printed to stay."""
    from rich import progress as bars
    from rich.console import Console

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
