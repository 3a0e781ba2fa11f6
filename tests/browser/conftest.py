import pytest
from playwright.sync_api import expect

from tests.browser.driver import CHROMIUM, Server, chromium, open_page

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    """One server for all tests that need no restart. It has no corpora."""
    with Server(tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture
def visit(browser, server):
    """`visit("/compare")` opens a page. It must end with no traceback, console error or outside request."""
    pages = []

    def visit(path="/", at=server, **options):
        pages.append(open_page(browser, at.url + path, **options))
        return pages[-1]

    yield visit
    troubles = [(page.problems, page.get_by_test_id("stException").all_inner_texts()) for page in pages]
    for page in pages:
        page.context.close()
    assert troubles == [([], [])] * len(pages)
