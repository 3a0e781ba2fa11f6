"""The choices of one import. Each is settled by the file, answered by its owner, or asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar, cast

from seqviz.formats.foreign.corrections import Corrections
from seqviz.questions import Question

T = TypeVar("T")
Stake = Literal["gates", "text", "prediction"]
"""What must wait for an answer: everything; a text whose ids depend on it; or only the prediction."""

_URGENCY = ("gates", "prediction", "text", None)
_HOW = (
    "Answer by name when you import the model, as in {example}. Or give examples, a few inputs with your own "
    "code's outputs, and seqviz finds the answers."
)


def shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value[:12]) + (", …" if value[12:] else "")
    return ("no", "yes")[value] if isinstance(value, bool) else str(value)


class Fact(NamedTuple):
    kind: Literal["Verified", "Read", "Inferred", "Corrected", "Found", "Default", "Open", "Left out"]
    text: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


class Choice(NamedTuple):
    value: Any  # in use; only a stand-in while the choice is open
    source: Literal["file", "Corrected", "Found", "Default", "Open"]
    default: Any
    usual: tuple[Any, ...]  # what is offered
    rare: tuple[Any, ...]  # what else is tried on examples
    stake: Stake | None = None  # None if the file settles it
    question: str = ""


@dataclass
class Ledger:
    corrections: Corrections
    found: dict[str, tuple[Any, ...]] = field(default_factory=dict)  # the values that fit the examples, best first
    choices: dict[str, Choice] = field(default_factory=dict)  # those that apply to this file
    facts: list[Fact] = field(default_factory=list)
    wants_vocabulary: bool = False  # it has none, and looks as if it reads tokens

    def read(self, text: str) -> None:
        self.facts.append(Fact("Read", text))

    def infer(self, text: str) -> None:
        self.facts.append(Fact("Inferred", text))

    def leave_out(self, text: str) -> None:
        self.facts.append(Fact("Left out", text))

    def choose(self, name: str, stated: T, rare: Sequence[T] = ()) -> T:
        """What the file settles, unless its owner or their examples say otherwise."""
        return cast(T, self._settle(name, Choice(stated, "file", stated, (stated,), tuple(rare))))

    def ask(self, name: str, stake: Stake, question: str, usual: Sequence[T], rare: Sequence[T] = ()) -> T:
        """The answer. While there is none, the first of `usual`, which is the framework's default, stands in."""
        default = usual[0] if usual else None
        return cast(T, self._settle(name, Choice(default, "Open", default, tuple(usual), tuple(rare), stake, question)))

    def _settle(self, name: str, choice: Choice) -> Any:
        if name in self.choices:
            return self.choices[name].value
        fitting = self.found.get(name, ())
        if (correction := getattr(self.corrections, name)) is not None:
            choice = choice._replace(value=correction, source="Corrected")
        elif len(fitting) > 1:
            choice = choice._replace(value=fitting[0], usual=fitting)
        elif fitting and (choice.stake or fitting[0] != choice.default):
            choice = choice._replace(value=fitting[0], source="Found")
        if choice.source == "Open" and self.corrections.defaults and choice.value is not None:
            choice = choice._replace(source="Default")
        self.choices[name] = choice
        return choice.value

    def is_open(self, *stakes: Stake) -> bool:
        return any(choice.source == "Open" and choice.stake in stakes for choice in self.choices.values())

    def questions(self) -> tuple[Question, ...]:
        """All that is open. The last one says how to answer, on a line of its own."""
        questions = [
            Question(
                name,
                f"{name}: {choice.question}",
                tuple(map(shown, choice.usual)),
                None if choice.default is None else shown(choice.default),
            )
            for name, choice in sorted(self.choices.items(), key=lambda item: _URGENCY.index(item[1].stake))
            if choice.source == "Open"
        ]
        if not questions:
            return ()
        name, value = questions[0].key, next(iter(questions[0].choices), "100")
        example = f'{name}="{value}" in Python or --{name.replace("_", "-")} on the command line'
        return (*questions[:-1], questions[-1]._replace(how="\n" + _HOW.format(example=example)))

    def notes(self) -> list[Fact]:
        """For the card: what was read, then each answer, then what is open."""
        notes = list(self.facts)
        for name, choice in self.choices.items():
            if choice.source == "Open":
                notes.append(Fact("Open", f"{name}: {choice.question}"))
            elif choice.source != "file":
                notes.append(Fact(choice.source, f"{name.replace('_', ' ')} = {shown(choice.value)}."))
        for name in self.corrections.model_dump(exclude_none=True, exclude={"defaults"}):
            if name not in self.choices:
                notes.append(Fact("Left out", f"the correction of {name}, which does not apply to this model."))
        return sorted(notes, key=lambda note: (note.kind != "Verified", note.kind == "Open"))
