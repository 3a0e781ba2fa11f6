import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from seqviz.runs.run import Run
from seqviz.runs.workspace import Workspace
from seqviz.training.race import CLASSIC
from tests.browser.driver import Server, pick, settled

pytestmark = pytest.mark.browser


@pytest.fixture
def own(browser, tmp_path):
    with Server(tmp_path / "home") as running:
        yield running


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def test_retraining_changes_the_gates_under_the_cursor_and_survives_a_restart(own, visit):
    page = visit("/?step=3", at=own)
    pick(page, "Cell", "GRU")
    pick(page, "Units", "128")
    press(page, "Train")
    gates = page.locator('[data-signal="update"] image')
    expect(gates).to_be_visible()
    early = gates.evaluate("image => image.href.baseVal")
    expect(page.get_by_test_id("stSidebar").locator(".mark-line path")).to_be_visible()
    expect(page.get_by_text("Saved as reviews-gru")).to_be_visible()
    settled(page)
    assert gates.evaluate("image => image.href.baseVal") != early
    expect(page.locator(".player .count")).to_have_text("step 4 of 7")
    page.wait_for_url(re.compile("model=reviews-gru"))
    page.get_by_role("link", name="Compare").click()
    expect(page.locator(".model header .swatch").last).to_have_text("reviews-gru")

    page.goto("about:blank")
    own.kill()
    own.start()
    expect(visit("/?model=reviews-gru", at=own).locator(".cell h3")).to_contain_text("of 128")


def test_a_run_goes_on_through_a_reload_a_download_and_a_killed_server_and_stop_keeps_its_model(own, visit):
    page = visit("/train", at=own)
    pick(page, "Data", "Parity")
    page.get_by_role("spinbutton", name="Epochs").fill("5000")
    page.keyboard.press("Enter")
    settled(page)
    press(page, "Train")
    expect(page.get_by_text("Gradient norm, before clipping")).to_be_visible()
    [run] = Run.all(Workspace(own.home))
    page.get_by_role("link", name="Explore").click()
    expect(page.locator(".explore")).to_be_visible()
    page.wait_for_url(re.compile(f"run={run.id}"))
    page.reload()
    page.get_by_role("button", name="Save").click()
    with page.expect_download() as saved:
        press(page, ".html")
    assert "parity-lstm-learning" in saved.value.suggested_filename and saved.value.path().stat().st_size > 10_000
    while not run.checkpoint_file.exists():
        page.wait_for_timeout(100)
    page.goto("about:blank")
    own.kill()
    reached = run.status.history[-1]["update"]
    own.start()

    page = visit("/", at=own)
    expect(page.get_by_role("button", name="Stop")).to_be_enabled()
    while run.status.history[-1]["update"] <= reached:
        page.wait_for_timeout(100)
    press(page, "Stop")
    expect(page.get_by_text("Saved as parity-lstm")).to_be_visible()
    assert run.status.state == "stopped" and run.status.history[0]["update"] < reached


def test_an_uploaded_file_is_previewed_trained_on_and_scrubbed_through(own, visit):
    rows = [(f"{word} number {n}", label) for n in range(40) for word, label in [("café", "*Drink* "), ("pie", "food")]]
    content = "My list;\n" + pd.DataFrame([*rows, ("", "food")], columns=["what", "kind"]).to_csv(sep=";", index=False)
    page = visit("/train?section=your-data", at=own)
    page.locator("input[type=file]").set_input_files(
        {"name": "menu.csv", "mimeType": "text/csv", "buffer": content.encode("cp1252")}
    )
    expect(page.get_by_text("2 classes: *drink* (32), food (32).")).to_be_visible()
    expect(page.get_by_text("Skipped 1 of the rows: no text.")).to_be_visible()
    press(page, "Use this data")
    expect(page.locator(".layers")).to_contain_text("LSTM 32")
    press(page, "Train")
    expect(page.get_by_text("Saved as menu-lstm, test accuracy 100.0%")).to_be_visible()
    page.get_by_text("Snapshots", exact=True).click()
    verdict = page.locator(".transport .verdict")
    expect(verdict).to_contain_text(re.compile(r"(0\.9\d|1\.00)"))
    page.get_by_role("slider", name="Update").press("Home")
    expect(verdict).to_contain_text("0.5")


def test_a_race_ends_with_a_verdict_and_its_models_side_by_side(own, visit):
    page = visit("/compare?section=race", at=own)
    page.locator(".st-key-race-start button").click()
    expect(page.get_by_text("No winner: the seeds of")).to_be_visible(timeout=240_000)
    expect(page.get_by_text("bag of words (test)")).to_be_visible()
    page.reload()
    press(page, "Open the models side by side")
    expect(page.locator(".model header .swatch")).to_have_text([f"recall-{cell}-seed0" for cell in CLASSIC])


def test_fine_tuning_on_a_typed_sentence_shows_before_and_after(own, visit):
    page = visit("/train?section=fine-tune&text=this+film+is+sick", at=own)
    page.get_by_role("textbox", name="One to a line").fill("this film is sick | Positive")
    page.keyboard.press("Control+Enter")
    settled(page)
    page.locator(".st-key-tune button").click()
    expect(page.locator(".model header")).to_have_text(
        [re.compile(r"before\s*negative"), re.compile(r"after\s*positive")]
    )
    expect(page.get_by_text("Saved as sentiment-lstm-tuned")).to_be_visible()
