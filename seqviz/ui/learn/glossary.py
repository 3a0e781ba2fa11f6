"""Each signal's names in PyTorch, Keras and the textbooks."""

import streamlit as st

from seqviz.lessons.glossary import NAMES
from seqviz.nets.cells import CELLS
from seqviz.nets.names import TRAINABLE
from seqviz.runs.workspace import Workspace

COLUMNS = ("Here", "What it means", "PyTorch", "Keras", "Textbooks")


def draw(workspace: Workspace) -> None:
    st.container(key="prose").markdown(
        "One signal goes by many names, and one name can mean several signals. An LSTM's “update gate” is its input "
        "gate, and its “carry” is the cell state. Keras's “memory state” is the hidden state, not the cell. The names "
        "in code type are those in PyTorch's documentation and Keras's source."
    )
    for cell in TRAINABLE:
        st.subheader(CELLS[cell].title, anchor=False)
        columns = COLUMNS if cell in NAMES else COLUMNS[:2]
        elsewhere = NAMES.get(cell, {})
        rows = [(f"**{s.name}** *{s.symbol}*", s.meaning, *elsewhere.get(s.name, ())) for s in CELLS[cell].signals]
        lines = [f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows)]
        st.container(key=f"names-{cell}").markdown("\n".join(lines))
