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


def test_next_leads_through_every_lesson_and_the_address_follows(visit):
    page = visit("/learn", size=(1024, 768))
    forward, back = (page.get_by_test_id("stSidebar").get_by_role("button", name=name) for name in ("Next", "Previous"))
    expect(back).to_be_disabled()
    for number, (name, lesson) in enumerate(LESSONS.items()):
        if number:
            forward.click()
        expect(page.get_by_role("heading", name=lesson.title)).to_be_visible()
        expect(page).to_have_url(re.compile(f"lesson={name}"))
        settled(page)
        expect(page.locator(VIEWS.get(name, ".heatmap")).first).to_be_attached()
        assert not page.get_by_test_id("stException").count() + page.locator(".katex-error").count()
        assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
    expect(forward).to_be_disabled()

    back.click()
    expect(page).to_have_url(re.compile("lesson=mistake"))
    page.reload()
    expect(page.get_by_role("heading", name=LESSONS["mistake"].title)).to_be_visible()
