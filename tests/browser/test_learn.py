import re

import pytest
from playwright.sync_api import expect

from seqviz.ui.learn import LESSONS
from tests.browser.driver import settled

pytestmark = pytest.mark.browser

VIEWS = {
    "backprop": ".katex",
    "gradients": ".stVegaLiteChart .mark-line",
    "gaps": ".stVegaLiteChart .mark-line path",
    "vectors": ".stVegaLiteChart .mark-rect",
    "today": ".stVegaLiteChart .mark-line path",
    "order": ".readers",
    "temperature": ".written",
    "mistake": ".stVegaLiteChart .mark-rect",
    "glossary": "table",
}
"""What shows that a lesson's view is drawn. The others have the player's heatmaps."""


def test_no_lesson_scrolls_sideways_on_a_phone(visit):
    page = visit("/learn?lesson=backprop&stage=3", size=(390, 800))
    for name in ("backprop", "by-hand", "order", "glossary"):
        page.goto(re.sub(r"lesson=[\w-]+", f"lesson={name}", page.url))
        expect(page.locator(VIEWS.get(name, ".heatmap")).first).to_be_attached()
        settled(page)
        assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth"), name


def test_a_weight_typed_by_hand_reaches_the_player_the_link_and_a_worksheet(visit):
    page = visit("/learn?lesson=by-hand&start=Say if there was any 1")
    expect(page.get_by_text("of 200")).to_be_visible()
    settled(page)
    page.get_by_test_id("data-grid-canvas").locator("..").click(position={"x": 150, "y": 52}, force=True)
    for _ in ("W", "U"):
        page.keyboard.press("Enter")
        page.locator("#portal input").fill("10")
        page.keyboard.press("Tab")
        settled(page)
    expect(page.get_by_text("Solved")).to_be_visible()
    expect(page.locator(".player").get_by_text("10.00").first).to_be_attached()

    classmate = visit("/learn?" + page.url.partition("?")[2])
    expect(classmate.get_by_text("Solved")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("of 200")).to_be_visible()

    classmate.get_by_role("button", name="Worksheet").click()
    with classmate.expect_download() as download:
        classmate.get_by_role("button", name="Answer key").click()
    assert "Answer key 1: RNN, 1 unit" in download.value.path().read_text("utf-8")


def test_next_leads_through_every_lesson_and_the_address_follows(visit):
    page = visit("/learn", size=(1024, 768))
    forward, back = (page.get_by_test_id("stSidebar").get_by_role("button", name=name) for name in ("Next", "Previous"))
    expect(back).to_be_disabled()
    for number, (name, lesson) in enumerate(LESSONS.items()):
        if number:
            forward.click()
            expect(page).to_have_url(re.compile(f"lesson={name}"))
        expect(page.get_by_role("heading", name=lesson.title)).to_be_visible()
        settled(page)
        expect(page.locator(VIEWS.get(name, ".heatmap")).first).to_be_attached()
        assert not page.get_by_test_id("stException").count() + page.locator(".katex-error").count()
        assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
    expect(forward).to_be_disabled()

    back.click()
    expect(page).to_have_url(re.compile("lesson=mistake"))
    page.reload()
    expect(page.get_by_role("heading", name=LESSONS["mistake"].title)).to_be_visible()
