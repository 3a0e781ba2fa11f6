"""The two views of one output: how far back it looks, and which words decided it."""

import numpy as np
import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.analysis.target import answering_steps, output_names, per_step
from seqviz.charts import explain as charts
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.ui import caches, selection
from seqviz.ui.explain.scene import Scene, chart, quoted, row
from seqviz.ui.text import plain, progress_bar

MOST_OUTPUTS, MOST_OVERLAID = 20, 4
SHORT = 12  # steps, over which no gradient has time to vanish


def _target(scene: Scene) -> tuple[range, int, int]:
    """The steps that have an output, the chosen one, and a choice among its largest outputs."""
    steps, tokens = answering_steps(scene.reading), scene.reading.tokens
    # What a full stop is tagged or followed by is seldom the question.
    skip = per_step(scene.model) and not scene.reading.given and tokens[-1] in ".!?"
    step = scene.step(steps, len(tokens) - 2 if skip else None)
    table = analysis.outputs(scene.model, scene.reading, step=step)[:MOST_OUTPUTS]
    names = {f"{charts.visible(name)}  ({value:.2f})": number for number, name, value in table.itertuples()}
    return steps, step, names[st.selectbox("Output", list(names), width=230)]


def _when(scene: Scene, step: int) -> str:
    token = quoted(scene.reading.tokens[step])
    return f"at {token}" if per_step(scene.model) else f"after {token}"


def reach(scene: Scene) -> None:
    model = scene.model
    with row():
        steps, step, output = _target(scene)
        others = _overlaid(scene)
        scene.link(step=step)
    table = analysis.influence(model, scene.reading, step=step, output=output)
    scene.strip(step, steps, table["share"], active=range(len(table)))
    hint = "Click a token to ask about another step." + " A longer input shows more." * (len(table) < SHORT)
    st.markdown(
        f"Nine tenths of the influence on {quoted(table.attrs['output'])} {_when(scene, step)} comes from the nearest "
        f"**{analysis.reach(table)} of {len(table)}** steps. :gray[{hint}]"
    )
    with st.spinner("Following the gradient back…"):
        tables = {model.name: analysis.gradients(model, scene.reading, step=step, output=output)}
        tables |= {other.name: _gradients(scene, other, step, table.attrs["output"]) for other in others}
    cells = {each.name: each.network.architecture.recurrent[-1].cell for each in (model, *others)}
    chart(charts.gradient_lines(tables, cells, scene.reading.tokens))


def _gradients(scene: Scene, other: Model, step: int, output: str) -> pd.DataFrame:
    """Another model's gradients, at the same place in the input and for the same output if it has it."""
    alike = other.task.tokenizer is not None and other.task == scene.model.task  # then it reads what the first wrote
    reading = scene.reading if alike else other.read(scene.text, **scene.options)
    steps, same = answering_steps(reading), int(np.searchsorted(reading.positions, scene.reading.positions[step]))
    wanted = output if output in output_names(other) else None
    return analysis.gradients(other, reading, step=min(max(same, steps[0]), steps[-1]), output=wanted)


def _overlaid(scene: Scene) -> list[Model]:
    """Other models for the same task; at first, those trained on the same data with another cell."""
    model, cell = scene.model, scene.model.network.architecture.layers[0].cell
    entries = selection.entries(scene.workspace).values()
    others = [entry for entry in entries if entry.task == model.task.name and entry.name != model.name]
    if not others:
        return []
    family = model.name.rpartition("-")[0]
    kin = [e.name for e in others if e.name == f"{family}-{e.architecture.layers[0].cell}" != f"{family}-{cell}"]
    names = st.multiselect(
        "Compare with",
        [entry.name for entry in others],
        kin[:MOST_OVERLAID],
        max_selections=MOST_OVERLAID,
        key=f"explain-overlaid-{model.name}",
    )
    return [caches.model(scene.workspace, name) for name in names]


def words(scene: Scene) -> None:
    if not scene.model.network.architecture.outputs:
        raise InputError("This model has no head, so it decides nothing. Reach shows what its units respond to.")
    with row():
        steps, step, output = _target(scene)
        scene.link(step=step)
    with progress_bar() as progress:
        table = analysis.attribution(scene.model, scene.reading, step=step, output=output, progress=progress)
    facts, best = table.attrs, table.loc[table["integrated"].abs().idxmax()]
    scene.strip(step, steps, table["integrated"], signed=True, active=range(len(table)))
    st.markdown(
        f"The input takes {quoted(facts['output'])} from {facts['blank']:.2f}, for blanks, to **{facts['value']:.2f}** "
        f"{_when(scene, step)}. **{quoted(best['token'])}** counts most ({best['integrated']:+.2f}). "
        ":gray[Blue raises it and orange lowers it.]"
    )
    chart(charts.attribution_bars(table))
    if disputed := table.loc[table["disagree"], "token"].tolist():
        st.info(
            f"The two methods disagree on {', '.join(map(quoted, disputed[:6]))}{' and more' * (len(disputed) > 6)}. "
            "That happens when a token acts together with others, or when another can stand in for it.",
            icon=":material/compare_arrows:",
        )
    notes = [f"Only the {table['left_out'].count()} nearest tokens were left out."] * table["left_out"].hasnans
    if facts["gap"] > 0.01 + 0.05 * abs(facts["value"] - facts["blank"]):
        notes.append(f"The integrated gradients miss the whole change by {facts['gap']:.2f}, so read them as rough.")
    if notes:
        st.caption(plain(" ".join(notes)))
