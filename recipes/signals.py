"""`shapes-gru`: whether a noisy signal holds a cylinder, a bell or a funnel."""

from recipes import fit, publish
from seqviz import paths
from seqviz.data.corpora.shapes import CORPUS

NOTES = (
    "A cylinder jumps up, stays and drops; a bell climbs and drops; a funnel jumps up and sinks.",
    "It answers from its final state, so its gates must hold the shape through the noise that follows.",
    "It learned 64 steps with one shape about 6 high. Any other signal is still given one of the three names.",
)


def shapes() -> None:
    corpus = CORPUS.load(paths.data())
    publish("shapes-gru", fit(corpus, hidden=8, epochs=40), [corpus], notes=NOTES)


RECIPES = {"shapes-gru": shapes}
