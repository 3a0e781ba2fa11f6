"""With nothing downloaded: a corpus comes from a server of the test's own, is checked, and is used."""

import hashlib
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.browser.driver import Server, settled

pytestmark = pytest.mark.browser
SENTENCE = "1\tDogs\t_\tNOUN\t_\t_\t0\t_\t_\t_\n2\tbark\t_\tSYM\t_\t_\t1\t_\t_\t_\n\n"
APP = """
import dataclasses, sys
from seqviz import cli
from seqviz.data.corpora import treebank

url, checksum = sys.argv.pop(1), sys.argv.pop(1)
files = tuple(dataclasses.replace(each, url=url, checksum=checksum) for each in treebank.EWT.downloads)
treebank.SOURCES = (dataclasses.replace(treebank.EWT, downloads=files),)
cli.main()
"""


@pytest.fixture
def mirror(tmp_path):
    """The address of a file on loopback, and the file."""
    (folder := tmp_path / "mirror").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/treebank", folder / "treebank"
        server.shutdown()


def test_a_corpus_is_downloaded_checked_and_then_explained(visit, mirror, tmp_path):
    (url, file), content = mirror, (SENTENCE * 20).encode()
    command = (sys.executable, "-c", APP, url, f"sha256:{hashlib.sha256(content).hexdigest()}", "--port={port}")
    with Server(tmp_path / "home", command=command, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1") as server:
        page = visit("/train?model=tagging-lstm", at=server)
        file.write_bytes(content[:-9])
        page.get_by_role("button", name="Download the data to see it").click()
        expect(page.get_by_text("does not match its checksum")).to_be_visible()
        assert not list(server.home.glob("corpora/*.conllu"))
        file.write_bytes(content)
        settled(page)
        page.get_by_role("button", name="Download the data to see it").click()
        expect(page.locator(".layers")).to_contain_text("parameters")
        page.get_by_role("link", name="Explain").click()
        page.get_by_text("Mistakes", exact=True).click()
        expect(page.get_by_test_id("stMain")).to_contain_text("SYM")
        page.goto("about:blank")
