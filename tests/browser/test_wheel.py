import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.browser.driver import ROOT, Server


def test_the_installed_wheel_is_the_same_app(visit, tmp_path):
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "-t", site, wheel], check=True
    )
    where = [sys.executable, "-c", "from seqviz import paths; print(paths.APP)"]
    located = subprocess.run(
        where, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, capture_output=True, text=True
    )
    assert located.stdout.strip() == str(site / "seqviz" / "_app")

    command = (str(site / "bin" / "seqviz"), "--port={port}")
    with Server(tmp_path / "home", command=command, cwd=tmp_path, PYTHONPATH=str(site)) as server:
        page = visit("/compare", at=server, theme="dark")
        expect(page.locator(".model header .swatch")).to_have_text(["sentiment-rnn", "sentiment-gru", "sentiment-lstm"])
        expect(page.get_by_test_id("stApp")).to_have_css("background-color", "rgb(16, 20, 27)")
        page.get_by_role("button", name="Train", exact=True).click()
        expect(page.get_by_text("Saved as reviews-lstm")).to_be_visible()
        page.goto("about:blank")
