import re

import pytest
from playwright.sync_api import expect

from seqviz.ui.explain import VIEWS
from tests.browser.driver import pick, settled, type_text

pytestmark = pytest.mark.browser


def open_view(visit, view):
    page = visit("/")
    settled(page)
    page.get_by_role("link", name="Explain").click()
    page.get_by_text(VIEWS[view].tab, exact=True).click()
    expect(page.get_by_role("heading", name=VIEWS[view].question)).to_be_visible()
    settled(page)
    return page


def test_a_clicked_token_is_the_step_that_the_explorer_opens_on(visit):
    page = open_view(visit, "reach")
    type_text(page, "<b>dull</b> but *fine*")
    page.locator(".strip span", has_text="dull").click()
    expect(page.get_by_text("after “dull”")).to_be_visible()
    page.locator(".strip").press("ArrowLeft")
    expect(page.get_by_text("after “>”")).to_be_visible()
    settled(page)
    page.get_by_role("button", name="Open in Explore").click()
    expect(page).to_have_url(re.compile(r"^(?!.*explain).*step=2"))


def test_a_mistake_in_a_persons_file_opens_in_the_explorer(visit):
    page = open_view(visit, "mistakes")
    pick(page, "Corpus", "Your file…")
    pairs = (("great", "positive"), ("awful", "negative"))
    rows = [f"the film was{' really' * n} {word},{label}" for word, label in pairs for n in range(6)]
    content = "\n".join(["text,label", *rows, "a wonderful delight,negative"]).encode()
    page.locator("input[type=file]").set_input_files({"name": "mine.csv", "mimeType": "text/csv", "buffer": content})
    expect(page.get_by_text("of 13 answers")).to_be_visible()
    settled(page)
    page.locator(".st-key-passages-mistakes").get_by_role("button").first.click()
    expect(page.locator(".st-key-ask input")).to_have_value("a wonderful delight")


def test_an_edit_survives_back_and_a_reload_and_shows_in_the_explorer(visit):
    page = open_view(visit, "what-if")
    pick(page, "Gate", "input")
    page.get_by_role("button", name="Open in Explore").click()
    expect(page.get_by_text("input held at 0 in every unit at “bad”")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="What if?")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Undo").click()
    expect(page).not_to_have_url(re.compile("edit="))


def test_each_chart_is_drawn(visit):
    page = open_view(visit, "reach")
    for view in ("reach", "memory", "words", "what-if", "search", "path", "mistakes"):
        page.get_by_text(VIEWS[view].tab, exact=True).click()
        expect(page.locator(f".st-key-view-{view} .vega-embed .role-mark path").first).to_be_attached()
