"""The plain way to step in Streamlit: a slider that reruns the script, and a `mark_rect` heatmap for each signal."""

import altair as alt
import streamlit as st

import seqviz

frame = st.cache_data(lambda name, text: seqviz.trace(name, text).to_frame())(
    st.query_params["model"], st.query_params["text"]
)
step = st.slider("Step", 0, int(frame["step"].max()))
for column, (name, rows) in zip([*st.columns(3), *st.columns(3)], frame.groupby("signal"), strict=True):
    dimmed = alt.condition(alt.datum.step <= step, alt.value(1), alt.value(0.3))
    chart = alt.Chart(rows[["step", "unit", "value"]], title=f"{name} at {step}", height=200).mark_rect()
    column.altair_chart(chart.encode(x="step:O", y=alt.Y("unit:O", axis=None), color="value:Q", opacity=dimmed))
