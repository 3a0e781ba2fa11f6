"""Reload, Back and Forward."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.driver import settled, type_text

pytestmark = pytest.mark.browser


def test_each_move_is_one_history_entry_and_the_cursor_goes_along(visit):
    page = visit("/")
    count, entries = page.locator(".player .count"), lambda: page.evaluate("history.length")
    expect(count).to_be_visible()
    settled(page)
    before = entries()
    type_text(page, "not a good film at all")
    expect(count).to_have_text("step 6 of 6")
    page.locator(".column .token", has_text="good").click()
    page.wait_for_url(re.compile("step=2"))
    page.get_by_role("link", name="Compare").click()
    expect(page.locator(".compare")).to_be_visible()
    expect(count).to_have_text("step 3 of 6")
    page.get_by_role("link", name="Explain").click()
    expect(page.get_by_text("after “good”")).to_be_visible()
    page.get_by_role("button", name="Open in Explore").click()
    expect(page.locator(".explore")).to_be_visible()
    settled(page)
    assert entries() == before + 4

    for shown in (page.get_by_text("after “good”"), page.locator(".compare"), page.locator(".explore")):
        page.go_back()
        expect(shown).to_be_visible()
        settled(page)
    expect(count).to_have_text("step 3 of 6")
    page.go_back()
    expect(count).to_have_text("step 7 of 7")
    page.go_forward()
    expect(count).to_have_text("step 3 of 6")
    page.reload()
    expect(count).to_have_text("step 3 of 6")
    assert entries() == before + 4


def test_a_row_of_all_models_opens_its_card(visit):
    page = visit("/models?section=all-models")
    grid = page.get_by_test_id("stDataFrame")
    first = grid.locator('td[id^="glide-cell-"][id$="-0"]').first  # other tests add models, which lead the list
    expect(first).not_to_be_empty()
    settled(page)
    name = first.text_content()
    grid.click(position={"x": 40, "y": 50})
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()


def test_no_page_scrolls_sideways_on_a_phone(visit):
    page = visit("/", size=(390, 800))
    root = page.url.split("?")[0]
    for path in ("", "compare?section=race", "train", "models", "models?section=all-models"):
        page.goto(root + path)
        expect(page.locator(".player, [data-testid=stButtonGroup]").first).to_be_visible()
        settled(page)
        assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth"), path
