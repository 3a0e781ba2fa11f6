"""Long gaps, and why the starting weights matter."""

import pandas as pd
import streamlit as st

from seqviz.charts import lessons as charts
from seqviz.lessons import gaps
from seqviz.nets.cells import CELLS
from seqviz.runs.workspace import Workspace
from seqviz.training.race import listed
from seqviz.ui.explain.scene import chart
from seqviz.ui.learn.parts import choice, opening
from seqviz.ui.text import plain, progress_bar

# There are only so many puzzles, cells and starts, and no one's own text. Streamlit computes each once, while everyone
# else who asks for it waits.
_attempt = st.cache_data(show_spinner=False)(gaps.attempt)


def draw(workspace: Workspace) -> None:
    card = opening(
        "In “the keys near the old door **are** lost”, the verb answers to a noun well behind it. In “I grew up in "
        "France … I speak **French**”, the clue can be a whole paragraph back.",
        "Gates *can* carry a clue that far, but they have to learn to. With PyTorch's default weights each gate starts "
        "near one half, so half the memory is lost at every step, and hardly any gradient gets back to the clue. "
        "A **long-memory start** (“chrono”) sets the biases so that units begin by keeping most of what they hold. "
        "A plain RNN has no gates, so there it is *U* that starts out keeping the state.",
        attempt="Shorten the gap, then try the verb. When does the start stop mattering?",
    )
    with card:
        puzzle = choice("Puzzle", list(gaps.PUZZLES), "puzzle")
        text, answer = gaps.example(puzzle)
        st.caption(f"{plain(text)} … **{plain(answer)}**")
        runs = [(start, cell) for start in gaps.STARTS for cell in gaps.CONTENDERS]
        results = {}
        with progress_bar() as progress:
            for number, (start, cell) in enumerate(runs):
                progress(f"Training network {number + 1} of {len(runs)}", number / len(runs))
                results[start, cell] = _attempt(puzzle, cell, start)

    for column, (start, title) in zip(st.columns(2, gap="medium"), gaps.STARTS.items(), strict=True):
        attempts = {CELLS[cell].title: results[start, cell] for cell in gaps.CONTENDERS}
        solved = [name for name, attempt in attempts.items() if attempt.accuracy >= gaps.SOLVED]
        scores = ", ".join(f"{name} {attempt.accuracy:.0%}" for name, attempt in attempts.items())
        with column:
            chart(
                charts.learning_curves(pd.concat(each.checks for each in attempts.values()), title, gaps.chance(puzzle))
            )
            st.markdown(
                f"**{f'The {listed(solved)}' if solved else 'None of them'} learned it**: {scores}. Before training, "
                f"a typical LSTM unit lost half its memory in {attempts['LSTM'].half_life:.1f} steps."
            )
    st.caption(
        f"Each line is one short run of a network of {gaps.UNITS} units, and all see the same batches. Another seed "
        "or learning rate can change a result, the plain RNN's most of all. The Compare page races several seeds."
    )
