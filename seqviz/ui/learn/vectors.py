"""Word vectors."""

import streamlit as st

from seqviz.charts import lessons as charts
from seqviz.lessons import vectors
from seqviz.runs.workspace import Workspace
from seqviz.ui import caches
from seqviz.ui.explain.scene import chart, quoted
from seqviz.ui.learn.parts import choice, opening, typed

TEACHERS = {
    "Trained to judge reviews": ("sentiment-lstm", "awful"),
    "Trained to predict the next word": ("words-lstm", "monday"),
}


def draw(workspace: Workspace) -> None:
    card = opening(
        "A network reads numbers, so each word needs some. The plainest way is **one-hot**: a slot for every word, all "
        "0 but the word's own. Any two words are then equally unlike, so what is learned about “awful” does nothing "
        "for “terrible”.",
        "A **word vector**, or embedding, is a short list of numbers that is trained like any other weight. It starts "
        "out random. Words that the task needs treated alike are pushed the same way, and end up near each other.",
        "Nearness is the **cosine** of the angle between two vectors: 1 for the same direction, 0 for a right angle.",
        attempt="Look up “good” in both models. Which of them has “bad” nearby, and why?",
    )
    with card:
        name, example = TEACHERS[choice("Model", list(TEACHERS), "teacher")]
        model = caches.model(workspace, name)
        word, table = vectors.word_id(model, typed("A word", example, "word")), model.network.tables[0]
        before, after = (vectors.neighbours(model, each, word) for each in (vectors.untrained(model), table))
        assert model.task.tokenizer is not None
        spelled = model.task.tokenizer.vocabulary[word]
        st.markdown(
            f"One-hot, {quoted(spelled)} takes **{len(table):,}** numbers, and its cosine with every other word is 0. "
            f"Its vector takes **{table.shape[1]}**. The nearest word was {quoted(before['word'].iloc[0])} before "
            f"training, and is **{quoted(after['word'].iloc[0])}** now."
        )
    left, right = st.columns(2, gap="medium")
    with left:
        chart(charts.neighbour_bars(before, "Nearest before training: chance", trained=False))
    with right:
        chart(charts.neighbour_bars(after, "Nearest after training", trained=True))
