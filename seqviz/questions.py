"""What is asked in place of a guess, wherever a guess could change a result."""

from typing import NamedTuple

from seqviz.errors import InputError


class Question(NamedTuple):
    key: str  # what takes the answer: a keyword such as "sheet", or a column role such as "label"
    text: str  # "Which sheet holds the data?"
    choices: tuple[str, ...]
    default: str | None = None  # what is usual. It is shown, never taken.
    how: str = ""  # how to answer in Python or on the command line; a page draws a chooser instead

    def __str__(self) -> str:
        choices = [f"{choice!r} (the default)" if choice == self.default else repr(choice) for choice in self.choices]
        listed = f"Choose from: {', '.join(choices)}." if choices else ""
        return " ".join(filter(None, [self.text, listed, self.how]))


class Ambiguous(InputError):
    """The input can be read in more than one way. `Ambiguous(question, …)` asks everything at once."""

    @property
    def questions(self) -> tuple[Question, ...]:
        return self.args

    def __str__(self) -> str:
        return "\n".join(map(str, self.questions))
