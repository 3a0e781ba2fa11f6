"""A real server on loopback and a real Chromium, for tests, benchmarks and the README's pictures."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
SEQVIZ = (str(Path(sys.executable).with_name("seqviz")), "--port={port}")


class Server:
    def __init__(self, home, data=None, command=SEQVIZ, cwd=ROOT, **environment):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.home, self.url = Path(home), f"http://127.0.0.1:{self.port}"
        self.command, self.cwd = [part.format(port=self.port) for part in command], cwd
        folders = {"SEQVIZ_HOME": str(home), "SEQVIZ_DATA": str(data or self.home / "corpora")}
        self.environment = os.environ | folders | {"STREAMLIT_SERVER_HEADLESS": "true"} | environment

    def start(self):
        self.process = subprocess.Popen(self.command, cwd=self.cwd, env=self.environment, stdout=subprocess.DEVNULL)
        for _ in range(6000):
            assert self.process.poll() is None, "the server ended"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.02)
        raise TimeoutError("the server did not start")

    def kill(self):
        """Without warning. Its workers must notice and end by themselves."""
        workers = psutil.Process(self.process.pid).children()
        self.process.kill()
        self.process.wait()
        for _ in range(600):
            if not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers):
                return
            time.sleep(0.1)
        raise TimeoutError("a worker outlived its server")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


def open_page(browser, url, size=(1440, 900), theme="light", **options):
    """A page in a browser profile of its own. `page.problems` collects console errors and outside requests."""
    options.setdefault("reduced_motion", "reduce")  # or a first visit plays its sentence
    context = browser.new_context(viewport={"width": size[0], "height": size[1]}, color_scheme=theme, **options)
    page = context.new_page()
    page.set_default_timeout(90_000)
    page.problems = problems = []
    local = (url.split("?")[0].rsplit("/", 1)[0] if url.count("/") > 2 else url, "data:", "blob:")
    page.on("pageerror", lambda error: problems.append(str(error)))

    def logged(line):
        # On a link to a page, Streamlit finds its own base path by also asking for /<page>/_stcore/health.
        if line.type == "error" and not re.search(r"/[a-z]+/_stcore/(health|host-config)$", line.location["url"]):
            problems.append(f"{line.text} {line.location['url']}")

    page.on("console", logged)
    page.on("request", lambda request: request.url.startswith(local) or problems.append(request.url))
    page.goto(url)
    return page


def settled(page):
    """Wait until the script has run to its end."""
    page.wait_for_timeout(250)
    page.wait_for_selector('[data-testid="stApp"][data-test-script-state="notRunning"]')
    page.wait_for_timeout(250)


def type_text(page, text):
    box = page.locator(".st-key-ask").locator("input, textarea").first
    box.fill(text)
    box.press("Control+Enter" if box.evaluate("box => box.tagName") == "TEXTAREA" else "Enter")
    box.blur()


def pick(page, label, option):
    """Choose from a select box."""
    page.get_by_role("combobox", name=label).first.click()
    page.get_by_role("option", name=option, exact=True).click()
    settled(page)
