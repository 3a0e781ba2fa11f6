"""The view: its address, and what it keeps from move to move."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqviz
from seqviz.runs.workspace import Limits, Workspace
from seqviz.ui.address import Edit, View
from tests.builders import classifier
from tests.ui.app import drawn, labelled, sound, told, view_of, visit

words, indices = st.text(max_size=20), st.none() | st.integers(0, 999)
clamps = st.builds(
    seqviz.Clamp, words, st.floats(-9, 9) | st.lists(st.floats(-9, 9)), steps=st.none() | st.lists(st.integers(0, 9))
)
views = st.builds(
    View,
    page=st.sampled_from(["explore", "explain", "learn"]),
    section=st.none() | words,
    model=st.none() | words,
    compared=st.none() | st.lists(st.from_regex(r"[a-z.-]{1,9}", fullmatch=True), unique=True),
    text=st.none() | words,
    options=st.dictionaries(words, st.integers() | words, max_size=2),
    step=indices,
    unit=indices,
    direction=st.sampled_from([None, "backward"]),
    order=st.none() | words,
    edit=st.none() | st.builds(Edit.of, st.lists(clamps, max_size=2), words, st.none() | words),
    values=st.dictionaries(st.sampled_from(["heat", "data"]), words),
)


@given(views)
def test_a_view_comes_back_whole_from_its_address(view):
    assert View.at(view.page, view.address()) == (view, [])


def test_a_link_of_the_first_release_opens_on_the_same_view():
    classifier(layers=2, bidirectional=True).save(Workspace().models_folder / "mine.safetensors")
    link = {"model": "mine", "text": "not bad", "step": "1", "unit": "2", "layer": "0", "direction": "backward"}
    view = view_of(visit("explore", **link))
    assert (view.model, view.text, *view.cursor.values()) == ("mine", "not bad", 1, 2, 0, "backward", None)
    compare = visit("compare", model="sentiment-gru", models="sentiment-gru,mine")
    assert [model["name"] for model in drawn(compare)] == ["sentiment-gru", "mine"]
    assert view_of(visit("explain", view="words")).section == "words"


@pytest.mark.parametrize(
    "link",
    [
        {"step": "-1"},
        {"edit": "[" * 5000},
        {"edit": '{"held":3}'},
        {"options": '{"self":1}'},
        {"model": "../x"},
        {"run": "../x"},
        {"text-held": "0"},
    ],
    ids=lambda link: next(iter(link)),
)
def test_what_is_wrong_in_a_link_is_told_and_the_page_still_opens(link):
    app = visit("explore", **link)
    assert app.toast and drawn(app)[0]["name"] == "sentiment-lstm"


@pytest.mark.parametrize(
    ("page", "link"),
    [
        ("train", {"settings": '{"cell":"x","rate":"y","layers":[],"seed":1e99}', "data": "z", "preset": "z"}),
        ("compare", {"section": "race", "cells": "[3]", "seeds": "x", "match": "y", "holding": "7"}),
    ],
)
def test_a_pages_own_values_that_make_no_sense_give_way_to_the_usual_ones(page, link):
    assert labelled(visit(page, **link).main.selectbox, "Data").value in ("reviews", "recall")


def test_an_input_too_long_for_a_link_survives_a_reload_and_both_ends_are_told(tmp_path):
    sender, text = visit("explore"), "so good " * 300
    sender.main.text_input[0].set_value(text).run()
    assert "too long for a link" in told(sender) and len(str(sender.query_params)) < 200
    assert view_of(visit("explore", **sender.query_params)).text == text
    receiver = visit("explore", Workspace(tmp_path / "other", limits=Limits()), **sender.query_params)
    assert "too long to travel" in told(receiver) and view_of(receiver).text is None


def test_an_edit_shows_in_the_explorer_marked_and_one_click_undoes_it():
    model, text, clamp = seqviz.load("sentiment-lstm"), "not good at all", seqviz.Clamp("forget", 0.0, steps=[2])
    app = visit("explore", **View(text=text, edit=Edit.of([clamp], "forget held at 0")).address())
    assert "Edited" in told(app) and "forget held at 0" in told(app)
    edited = drawn(app)[0]["readout"]["verdicts"]
    plain = drawn(labelled(app.button, "Undo").click().run())[0]["readout"]["verdicts"]
    assert edited[:2] == plain[:2] and edited[2:] != plain[2:] and "edit" not in app.query_params
    assert f"{np.max(model.predict(text).select_dtypes('number').to_numpy()):.2f}" in plain[-1]


def test_each_task_keeps_what_was_typed_and_an_example_gives_way():
    app = visit("explore", text="my own words", direction="backward")
    labelled(app.selectbox, "Task").set_value("tag").run()
    assert app.main.text_input[0].value == seqviz.load("tagging-lstm").card.samples[0] and not view_of(app).direction
    labelled(app.selectbox, "Task").set_value("classify").run()
    assert app.main.text_input[0].value == "my own words"


@pytest.mark.parametrize(("task", "name"), [("window", "hamlet-gru"), ("generate", "shakespeare-lstm")])
def test_a_task_opens_on_a_model_that_can_write_and_has_siblings(task, name):
    assert view_of(labelled(visit("explore").selectbox, "Task").set_value(task).run()).model == name


def test_a_visitor_lands_on_the_offered_model_and_the_list_leads_with_their_own(tmp_path):
    classifier().save(offered := tmp_path / "teachers.safetensors")
    workspace = Workspace(offered=(offered,), limits=Limits(spare_megabytes=0))
    workspace.add(classifier(), "mine")
    assert drawn(visit("explore", workspace, text="good"))[0]["name"] == "teachers"
    listed = visit("models", workspace, section="all-models").dataframe[0].value
    assert listed["model"].tolist()[:2] == ["mine", "teachers"] and listed["task"].notna().all()


def test_a_page_opens_as_it_was_left():
    app = visit("compare", section="race", seeds="5")
    for page in ("models", "compare"):
        app.query_params.clear()
        sound(app.switch_page(f"pages/{page}.py").run())
    assert labelled(app.number_input, "Seeds").value == 5
