"""The two views of the state: what it holds, and where it travels."""

import numpy as np
import streamlit as st

from seqviz import analysis
from seqviz.charts import explain as charts
from seqviz.charts.explain_corpus import state_map
from seqviz.ui import forms, view
from seqviz.ui.explain import corpus, sources
from seqviz.ui.explain.scene import Scene, chart, quoted, row

ALL = -1
PATH = 30  # steps


def memory(scene: Scene) -> None:
    with row():
        place = scene.place()
        steps = scene.read_at(place)[1]
        lives = analysis.half_lives(scene.trace, **place._asdict())
        step = scene.step(steps, steps[0] if place.direction == "backward" else steps[-1])
        units = range(ALL, lives["unit"].max() + 1)
        unit = next((unit for unit in units if unit == view.current().unit), ALL)
        st.selectbox(
            "Unit",
            format_func=lambda unit: "all" if unit == ALL else str(unit),
            width=130,
            **forms.bound_choice(
                "explain-memory-unit", unit, lambda unit: view.change(unit=None if unit == ALL else unit), units
            ),
        )
        scene.link(place, step=step, unit=None if unit == ALL else unit)
    parts = analysis.memory(scene.trace, step=step, **place._asdict())
    if unit == ALL:
        table = analysis.memory_by_token(parts)
    else:  # a unit of a matrix is a row, whose values are summed
        its_parts = parts[parts["unit"] == unit].rename(columns={"part": "left"})
        table = its_parts.groupby(["step", "token"], as_index=False)[["written", "left"]].sum()
    left = table.set_index("step")["left"].reindex(range(len(scene.trace.tokens)), fill_value=0)
    read = range(max(table["step"].min(), 0), table["step"].max() + 1)
    scene.strip(step, steps, left, signed=unit != ALL, active=read)

    most, name = table.loc[table["left"].abs().idxmax()], quoted(parts.attrs["signal"])
    source = "the state it was handed" if most["step"] not in steps else quoted(most["token"])
    if unit == ALL:
        share = most["left"] / (table["left"].sum() or 1)
        told = f"the largest part of {name}, **{share:.0%}**, is from **{source}**."
    else:
        whole = charts.figure(table["left"].sum(), 3)
        told = f"the parts of {name} in unit {unit} sum to **{whole}**. The largest is from **{source}**."
    st.markdown(f"After {quoted(scene.trace.tokens[step])}, {told} :gray[Click a token to stop there.]")
    wide, narrow = st.columns([3, 2], gap="medium")
    with wide:
        chart(charts.memory_bars(table))
    with narrow:
        chart(charts.half_life_dots(lives, unit))


def path(scene: Scene) -> None:
    with row():
        choice, place = sources.pick(scene), scene.place()
        steps = scene.read_at(place)[1]
        step = scene.step(steps, steps[0] if place.direction == "backward" else None) if len(steps) > PATH else None
        scene.link(place, step=step)
    if step is not None:  # a long path is a tangle, so a stretch of it is drawn
        first = step if place.direction == "backward" else step + 1 - PATH
        drawn = range(max(first, steps[0]), min(first + PATH, steps.stop))
        scene.strip(step, steps, active=drawn)
    if (scan := corpus.load(scene, choice)) is None:
        return
    space = scan.run(analysis.state_space, **place._asdict())
    told = ["The solid line is your input, among the states of the corpus."]
    if not space.evidence.empty:
        against, towards = map(quoted, scene.subject.output_names)
        told.append(f"Evidence adds up along the dashed line, from {against} (orange) to {towards} (blue).")
    if count := len(space.slow_points):
        constant = float(np.median(space.slow_points["time_constant"]))
        lasts = f"about **{constant:,.{int(constant < 10)}f} steps**" if constant < 1e5 else "**without end**"
        points = "The diamonds are slow points" if count > 1 else "The diamond is a slow point"
        told.append(f"{points}, where the state nearly rests; a nudge there lasts {lasts}.")
    elif space.searched:
        told.append("No slow point was found: under its average input the state keeps moving.")
    if step is not None:
        told.append(":gray[Click a token to follow the steps that lead to it.]")
    st.markdown(" ".join(told))
    travelled = space.path(scene.trace)
    chart(state_map(space, travelled if step is None else travelled[travelled["step"].isin(drawn)]))
    scan.credit()
