"""Who can reach the app, and what each of them sees."""

import http.client
import sys

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser.driver import SEQVIZ, Server, settled, type_text
from tests.builders import classifier

pytestmark = pytest.mark.browser
STREAMLIT = (sys.executable, "-m", "streamlit", "run", "app.py", "--server.port={port}")
PAGES = {"compare": ".compare", "explore": ".explore"}


def handshake(server, host):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    connection.request(
        "GET", "/_stcore/stream", headers={"Host": host, "Sec-WebSocket-Key": "A" * 22 + "==", **upgrade}
    )
    status = connection.getresponse().status
    connection.close()
    return status


@pytest.mark.parametrize(
    ("command", "name"), [(SEQVIZ, "compare"), (STREAMLIT, "explore")], ids=["seqviz", "streamlit"]
)
def test_by_default_it_is_local_and_a_link_to_a_page_works_on_a_cold_server(visit, tmp_path, command, name):
    with Server(tmp_path, command=command) as server:
        page = visit(f"/{name}", at=server)
        expect(page.locator(PAGES[name])).to_be_visible()
        expect(page.get_by_test_id("stTopNavLink")).to_have_text(
            ["Explore", "Compare", "Explain", "Train", "Models", "Learn"]
        )
        expect(page.get_by_role("dialog")).to_have_count(0)
        listening = [c.laddr.ip for c in psutil.Process(server.process.pid).net_connections() if c.status == "LISTEN"]
        assert listening == ["127.0.0.1"]
        assert (handshake(server, f"localhost:{server.port}"), handshake(server, "rebound.invalid")) == (101, 403)
        page.goto("about:blank")


def model_names(page):
    page.get_by_role("combobox", name="Model").click()
    names = page.get_by_role("option").all_inner_texts()
    page.keyboard.press("Escape")
    return {name for name in names if not name.startswith(("sentiment-", "Units by"))}


def test_on_a_class_server_each_visitor_has_their_own_models(visit, tmp_path):
    for name in ("teachers-own", "for-everyone"):
        classifier().save(tmp_path / "models" / f"{name}.safetensors")
    command = (SEQVIZ[0], "class", "--port={port}", "--address=127.0.0.1", "--offer=for-everyone")
    with Server(tmp_path, command=command) as server:
        ada = visit(at=server)
        type_text(ada, "a private thought")
        settled(ada)
        ada.get_by_role("button", name="Train", exact=True).click()
        expect(ada.get_by_text("Saved as reviews-lstm")).to_be_visible()
        settled(ada)
        ada.reload()
        expect(ada.locator(".column .token")).to_have_text(["a", "private", "thought"])
        assert model_names(ada) == {"for-everyone", "reviews-lstm"}

        ada.context.clear_cookies()
        tabs = [ada.context.new_page() for _ in range(2)]  # a first visit, twice at once
        for tab in tabs:
            tab.goto(server.url, wait_until="commit")
        for tab in tabs:
            expect(tab.get_by_text("came with no examples")).to_be_visible()
        for tab, name in zip(tabs, ["reviews-lstm", "reviews-lstm-2"], strict=True):
            settled(tab)
            tab.get_by_role("button", name="Train", exact=True).click()
            expect(tab.get_by_text(f"Saved as {name},")).to_be_visible()
            tab.close()

        other = visit(ada.url.removeprefix(server.url), at=server)
        expect(other.get_by_test_id("stToast")).to_contain_text("not here")
        assert model_names(other) == {"for-everyone"}
        other.goto(f"{server.url}/models?model=for-everyone")
        expect(other.locator(".layers")).to_be_visible()
        expect(other.get_by_role("button", name="Delete")).to_have_count(0)
        other.goto(f"{server.url}/train?section=your-data")
        expect(other.get_by_text("What to learn")).to_be_visible()
        settled(other)
        expect(other.get_by_text("path of a file")).to_have_count(0)
        for page in (ada, other):
            page.goto("about:blank")


SLOW_FIRST_RUN = """
import os, time
from seqviz.cli import main
from seqviz.ui import shell

def wait_once(module):
    shell.preload = lambda module: None
    while not os.path.exists(os.environ["GATE"]):
        time.sleep(0.01)

shell.preload = wait_once
main()
"""


def test_training_that_starts_while_the_first_page_still_loads_is_followed_to_its_end(visit, tmp_path):
    gate = tmp_path / "gate"
    with Server(tmp_path, command=(sys.executable, "-c", SLOW_FIRST_RUN, "--port={port}"), GATE=str(gate)) as server:
        page = visit(at=server)
        expect(page.locator(".column .token").first).to_be_visible()
        page.get_by_role("button", name="Train", exact=True).click()
        expect(page.get_by_role("combobox", name="Model")).to_have_value("reviews-lstm (learning)")
        settled(page)
        gate.touch()
        expect(page.get_by_text("Saved as reviews-lstm")).to_be_visible()
        page.goto("about:blank")
