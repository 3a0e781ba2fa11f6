"""The stepping view in saved pages, which need no server."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import seqviz
from seqviz.nets.names import TRAINABLE
from seqviz.player.equations import worked
from seqviz.tasks.reading import Forecasts
from tests.browser.driver import open_page
from tests.builders import classifier, randomise
from tests.player.traces import TEXT, checks, hand_written

_ROWS = (
    """(selector) => [...document.querySelectorAll(selector)].map((row) => [...row.children].map((n) => n.innerText))"""
)


@pytest.fixture
def opened(browser, tmp_path):
    pages = []

    def opened(trace, size=(1200, 820), browsing=None, **choices):
        trace.save(file := tmp_path / f"{len(pages)}.html", **choices)
        pages.append(open_page(browser, file.as_uri(), size, offline=True, **(browsing or {})))
        pages[-1].locator(".canvas svg").first.wait_for(state="attached")
        return pages[-1]

    yield opened
    problems = [page.problems for page in pages]
    for page in pages:
        page.context.close()
    assert not any(problems), problems


def at_step(page, step):
    expect(page.locator(".count")).to_contain_text(f"step {step} of")


@pytest.mark.parametrize("cell", TRAINABLE)
def test_the_screen_prints_the_sums_that_python_does_and_they_check(opened, cell):
    model = classifier(cell=cell, hidden=2)
    randomise(model.network, spread=1.5)
    trace = model.trace(TEXT)
    page = opened(trace, step=0, unit=1)
    for step in range(5):
        rows = [[f"= {row.numbers}", f"= {row.result}"] for row in worked(trace.at(), step, 1, products=True)]
        assert [row[1:] for row in page.evaluate(_ROWS, ".equations > div")] == rows
        assert all(checks(numbers, result) for _, numbers, result in page.evaluate(_ROWS, ".products > div"))
        assert "NaN" not in page.locator(".drawing").text_content()
        page.keyboard.press("ArrowRight")
    expect(page.locator("[data-matrix]")).to_have_count(3 if cell == "mamba" else 0)


def test_sums_check_where_a_long_input_has_its_terms_rounded(opened):
    page = opened(seqviz.trace("sentiment-lstm", "not bad , a good film . " * 60), step=0)
    rows = page.evaluate(
        f"""() => Array.from({{ length: 100 }}, (_, step) => {{
            document.body.player.go({{ step }});
            return ({_ROWS})(".equations > div");
        }}).flat()"""
    )
    assert len(rows) == 600 and all(checks(numbers, result) for _, numbers, result in rows)


def test_a_saved_page_opens_on_its_view_and_a_notebook_shows_several(opened):
    trace = seqviz.trace("sentiment-gru", "not </script><b>bad")
    page = opened(trace, step=1, unit=7, order="number")
    at_step(page, 2)
    expect(page.locator("h1")).to_have_text("sentiment-gru")
    expect(page.locator(".cell h3")).to_contain_text("unit 7 ")
    expect(page.get_by_role("combobox")).to_have_value("number")
    page.set_content(trace._repr_html_() + seqviz.side_by_side(trace, trace)._repr_html_())
    for frame, models in zip(page.locator("iframe").all(), (1, 3), strict=True):
        frame.scroll_into_view_if_needed()
        expect(frame.content_frame.locator(".heatmap image")).to_have_count(4 * models)
        frame.content_frame.get_by_role("button", name="First").click()
        expect(frame.content_frame.locator(".verdict:visible").first).to_have_text(trace.readout.verdicts[0])
        expect(frame.content_frame.locator(".strip").first.locator(".token")).to_have_text(trace.tokens)
        assert frame.bounding_box()["height"] >= frame.content_frame.locator("body").bounding_box()["height"]


def test_a_hand_written_cell_shows_its_code_its_reset_and_its_notes(opened):
    page = opened(replace(hand_written(), notes=("One <b>loop</b> was left out.",)), step=3, unit=1)
    expect(page.locator(".equations code").last).to_have_text("h = keep * h + new")
    expect(page.locator(".drawing")).to_contain_text("previous h0.00")
    expect(page.locator(".note")).to_have_text("One <b>loop</b> was left out.")
    expect(page.locator(".link.reset")).to_have_count(1)
    expect(page.locator(".reset_marks path")).to_have_count(3)


def test_an_edit_is_named_marked_and_not_passed_off_as_a_sum(opened):
    page = opened(classifier().trace(TEXT, [seqviz.Clamp("forget", 0.0, steps=[2])]), step=2)
    expect(page.locator(".notes")).to_have_text("Edited: forget held at 0 at step 3")
    expect(page.locator(".edit_marks path")).to_have_count(1)
    expect(page.locator('.equations [title="forget"]')).to_contain_text("held by an edit")
    page.keyboard.press("ArrowRight")
    expect(page.locator('.equations [title="forget"]')).not_to_contain_text("edit")


def test_channels_and_the_forecast_follow_the_cursor(opened):
    trace, load = classifier().trace(TEXT), np.array([1238.45, np.nan, 1300, 1250, 1280])
    forecasts = Forecasts("load", np.arange(10.0).reshape(5, 2) + 1200, np.append(load, [1290, np.nan]))
    page = opened(replace(trace, channels={"load": load}, readout=replace(trace.readout, forecasts=forecasts)), step=0)
    for value in ("1238.45", "gap"):
        expect(page.locator(".names b")).to_have_text(value)
        page.keyboard.press("ArrowRight")
    plot = page.locator(".prediction .plot")
    expect(plot).to_contain_text("1,250")
    plot.hover(position={"x": plot.bounding_box()["width"] * 4.7 / 7, "y": 40})
    expect(page.locator(".tooltip")).to_contain_text("what happened1280.00forecast made here1205.00")


def test_attention_is_under_the_cursor_and_the_encoder_can_be_played_backward(opened):
    trace = seqviz.trace("translate-attention", "I like the red house")
    page, sources = opened(trace), trace.attention.shape[1]
    shown = page.locator(".column").evaluate_all("all => all.map((n) => +n.style.getPropertyValue('--attention'))")
    assert shown[:sources] == pytest.approx(trace.attention[-1].tolist())
    page.get_by_role("button", name="encoder ←").click()
    at_step(page, sources)
    page.get_by_role("button", name="First").click()
    page.get_by_role("button", name="Play").click()
    at_step(page, sources - 1)


def test_presenting_shows_one_large_panel_at_a_time_and_follows_a_clicker(opened):
    page = opened(classifier().trace(TEXT), (1280, 720), step=3)
    page.keyboard.press("p")
    for key, panel, step in [("PageDown", "cell", 5), ("PageDown", "equations", 1), (".", "prediction", 1)]:
        page.keyboard.press(key)
        at_step(page, step)
        expect(page.locator("[data-panel]:visible")).to_have_attribute("data-panel", panel)
        box = page.locator("[data-panel]:visible").bounding_box()
        assert box["height"] > 400 and box["y"] + box["height"] <= 720
    page.keyboard.press("Escape")
    expect(page.locator(".heatmap:visible")).to_have_count(6)


def test_on_a_phone_nothing_scrolls_sideways_and_only_a_tap_moves_the_cursor(opened):
    traces = [seqviz.trace("translate-gru", text) for text in ("I like the red house", "I like the old house")]
    for shown in (seqviz.side_by_side(*traces), traces[0]):
        page = opened(shown, (390, 800), {"has_touch": True}, step=0)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator(".heatmap").first.bounding_box()["width"] > 300
    plot = page.locator(".heatmap .plot").first
    plot.dispatch_event("pointerdown", {"pointerType": "touch", "clientX": 300})
    at_step(page, 1)
    plot.tap()
    at_step(page, 3)
