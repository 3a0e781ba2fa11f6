"""Picking a stretch of a series, and a recording."""

import pandas as pd
from playwright.sync_api import expect

from seqviz.data.corpora.demand import hourly_demand
from tests.browser.driver import settled


def test_a_stretch_is_picked_kept_in_the_link_and_replaced_by_a_file_or_pasted_rows(visit, tmp_path):
    page = visit("/?model=demand-gru")
    picker, player = page.locator(".st-key-ask"), page.locator(".player").first
    expect(player).to_contain_text("Mean error")
    expect(picker).to_contain_text("test data")
    picker.get_by_test_id("stSlider").click(position={"x": 200, "y": 45})
    page.wait_for_url("**text=row*")
    page.reload()
    expect(picker).to_contain_text("training data")

    rows = hourly_demand(400, seed=9)
    rows.assign(date=rows["date"] + pd.Timedelta(weeks=60))[::-1].to_csv(tmp_path / "own.csv", index=False)
    page.get_by_role("button", name="Your own").click()
    page.get_by_test_id("stFileUploaderDropzoneInput").set_input_files(tmp_path / "own.csv")
    expect(picker).to_contain_text("2025")
    settled(page)
    paste = page.get_by_role("textbox", name="Or paste rows")
    paste.fill("10 5\n20 6\n30 7")
    paste.press("Control+Enter")
    expect(player).to_contain_text("step 3 of 3")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Pick from the data").click()
    expect(player).to_contain_text("step 168 of 168")


def test_a_recording_is_picked_by_its_label(visit):
    page = visit("/?model=shapes-gru")
    player = page.locator(".player").first
    expect(player).to_contain_text("funnel 0.9")
    page.get_by_role("combobox", name="Recording").click()
    page.get_by_role("option", name="bell").first.click()
    expect(player).to_contain_text("bell 0.9")
