"""Why gradients vanish and explode."""

import streamlit as st

from seqviz.charts import lessons as charts
from seqviz.lessons import scaling
from seqviz.runs.workspace import Workspace
from seqviz.ui import forms
from seqviz.ui.explain.scene import chart
from seqviz.ui.learn.parts import opening

NOTABLE = 20  # a gradient this many times shorter or longer has vanished or exploded


def draw(workspace: Workspace) -> None:
    card = opening(
        "Every step back multiplies the gradient by *U* and by the slope of tanh. Repeated multiplying is unforgiving: "
        f"over {scaling.STEPS} steps, a factor of 0.8 leaves {0.8**scaling.STEPS:.4f}, and a factor of 1.2 makes "
        f"{1.2**scaling.STEPS:,.0f}.",
        "When the gradient **vanishes**, early words have no say in the update, so the network does not learn to use "
        "them. When it **explodes**, one update can wreck the weights. **Clipping** its length cures the explosion, "
        "but cannot bring back what has vanished. That is what gates are for.",
        f"Below, an untrained RNN of {scaling.UNITS} units reads noise. Its *U* turns the state and stretches it by "
        "the factor that you choose. The slope of tanh is at most 1, so the real gradient never rises above the grey "
        "line.",
        attempt="Make the gradient explode. Then find a factor that brings it back whole.",
    )
    with card:
        stretch = st.slider(
            "How much *U* stretches", 0.5, 3.0, step=0.05, **forms.linked("stretch", 0.8, within=(0.5, 3))
        )
        table = scaling.gradient_sizes(stretch)
        left = float(table["measured"].iloc[-1])
        fate = "vanished" if left < 1 / NOTABLE else "exploded" if left > NOTABLE else "survived"
        ratio = max(left, 1 / left)
        size = f"{ratio:.1f}" if ratio < 100 else f"{float(f'{ratio:.2g}'):,.0f}"
        st.markdown(
            f"After {scaling.STEPS} steps the gradient is **{size} times {'shorter' if left < 1 else 'longer'}** "
            f"than it set out. It has {fate}."
        )
    chart(charts.gradient_sizes(table))
