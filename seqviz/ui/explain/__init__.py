"""The Explain page's views, one for each question."""

from collections.abc import Callable
from typing import NamedTuple

from seqviz.ui.explain import answer, faults, inside, units, whatif
from seqviz.ui.explain.scene import Scene


class View(NamedTuple):
    tab: str
    question: str
    draw: Callable[[Scene], None]
    reads_input: bool = True  # False: it is about the corpus alone


VIEWS = {
    "reach": View("Reach", "How far back does it look?", answer.reach),
    "memory": View("Memory", "What is in memory now?", inside.memory),
    "words": View("Words", "Which words decided it?", answer.words),
    "what-if": View("What if", "What if?", whatif.draw),
    "unit": View("Unit", "What does this unit do?", units.unit),
    "search": View("Search", "Is there a unit for this?", units.search, reads_input=False),
    "path": View("Path", "Where does the state travel?", inside.path),
    "mistakes": View("Mistakes", "Where is it wrong?", faults.mistakes, reads_input=False),
    "health": View("Health", "Is it healthy?", faults.health, reads_input=False),
}
