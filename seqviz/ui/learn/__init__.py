"""The Learn page's lessons, in order."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from seqviz.runs.workspace import Workspace
from seqviz.ui.learn import (
    backprop,
    bottleneck,
    by_hand,
    cells,
    gaps,
    glossary,
    gradients,
    sentences,
    today,
    vectors,
    writing,
)

STYLE = Path(__file__).with_name("learn.css")


class Lesson(NamedTuple):
    entry: str  # in the sidebar
    title: str
    draw: Callable[[Workspace], None]


LESSONS = {
    "state": Lesson("**1** The hidden state", "What a hidden state is", cells.state),
    "backprop": Lesson("**2** Backpropagation", "Backpropagation through time", backprop.draw),
    "gradients": Lesson("**3** Vanishing gradients", "Why gradients vanish and explode", gradients.draw),
    "lstm": Lesson("**4** The LSTM's gates", "The LSTM's gates", cells.lstm),
    "gru": Lesson("**5** The GRU's gates", "The GRU's gates", cells.gru),
    "by-hand": Lesson("**6** By hand", "Set the weights by hand", by_hand.draw),
    "gaps": Lesson("**7** Long gaps", "Long gaps, and why the start matters", gaps.draw),
    "vectors": Lesson("**8** Word vectors", "Word vectors", vectors.draw),
    "order": Lesson("**9** Word order", "Word order against a bag of words", sentences.word_order),
    "directions": Lesson("**10** Two directions", "Looking ahead with two directions", sentences.directions),
    "temperature": Lesson("**11** Temperature", "Sampling and temperature", writing.draw),
    "bottleneck": Lesson("**12** Attention", "The bottleneck, and attention", bottleneck.draw),
    "today": Lesson("**13** Gates today", "Gates today", today.draw),
    "mistake": Lesson("A mistake, and why", "A mistake, and why", sentences.mistake),
    "glossary": Lesson("Glossary", "Glossary", glossary.draw),
}
