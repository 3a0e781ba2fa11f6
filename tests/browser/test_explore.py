import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import seqviz
from tests.browser.driver import pick, settled, type_text
from tests.builders import classifier
from tests.player.traces import checks

TEXT = "the movie was not bad at all"


def number(text):
    return float(re.findall(r"[−\d.]+", text)[-1].replace("−", "-"))


def at_step(page, step, steps=7):
    expect(page.locator(".player .count")).to_have_text(f"step {step} of {steps}")


def test_every_control_moves_one_cursor_with_no_rerun(visit):
    page = visit()
    at_step(page, 7)
    settled(page)
    trace = seqviz.trace("sentiment-lstm", TEXT)
    page.evaluate("() => { window.sent = 0; WebSocket.prototype.send = () => sent++; }")
    for name, step in [("First", 1), ("Next", 2), ("Last", 7), ("Back", 6)]:
        page.get_by_role("button", name=name, exact=True).click()
        at_step(page, step)
    page.keyboard.press("ArrowLeft")
    at_step(page, 5)
    page.get_by_role("slider", name="Step").fill("1")
    at_step(page, 2)
    page.locator(".column .token", has_text="not").click()
    expect(page.locator(".transport .verdict")).to_have_text(trace.readout.verdicts[3])
    expect(page.locator(".column.unread .token")).to_have_text(["bad", "at", "all"])
    for plot in page.locator(".plot").all():
        frame, cursor = (
            plot.locator(part).first.bounding_box() for part in (".root > g > path.background", ".cursor_marks path")
        )
        assert (cursor["x"] + cursor["width"] / 2 - frame["x"]) / frame["width"] == pytest.approx(3.5 / 7, abs=0.02)
    page.keyboard.press("Space")
    at_step(page, 7)
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    assert page.evaluate("sent") == 0


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_what_is_shown_is_what_the_model_computed(visit, cell):
    page, trace = visit(f"/?model=sentiment-{cell}"), seqviz.trace(f"sentiment-{cell}", TEXT)
    page.get_by_role("combobox", name="Order of units").select_option("number")
    plot = page.locator('[data-signal="hidden"] .root > g > path.background')
    expect(page.locator(".heatmap image")).to_have_count(len(trace.at().signals))
    settled(page)
    box = plot.bounding_box()
    page.mouse.click(box["x"] + box["width"] * 4.5 / 7, box["y"] + box["height"] * 20.5 / 64)
    page.mouse.move(box["x"] + box["width"] * 4.6 / 7, box["y"] + box["height"] * 20.5 / 64)
    tip = page.locator(".tooltip").inner_text()
    unit = int(re.search(r"“bad” · step 5 · unit (\d+)", tip)[1])
    assert abs(unit - 20) <= 1
    assert number(tip) == pytest.approx(trace.signal("hidden")[4, unit], abs=2e-6)
    expect(page.locator(".cell h3")).to_contain_text(f"unit {unit} ")
    expect(page.locator(".lines.state h3")).to_have_text(f"Unit {unit}: states")
    for name, values in trace.at().signals.items():
        _, filled, result = page.locator(f'.equations [title="{name}"] > *').all_inner_texts()
        assert number(result) == pytest.approx(values[4, unit], abs=0.00501)
        assert checks(filled, result)


def test_a_copied_link_reopens_the_same_view(visit, server):
    page = visit()
    pick(page, "Model", "sentiment-gru")
    type_text(page, "so so & 100% #1")
    at_step(page, 7)
    expect(page.locator(".column .token").first).to_have_text("so")
    page.locator(".column .token", has_text="100").click()
    page.keyboard.press("ArrowDown")
    page.get_by_role("combobox", name="Order of units").select_option("peak step")
    page.wait_for_url(re.compile("(?=.*step=3)(?=.*unit=)(?=.*order=peak)"))
    copy = visit(page.url.removeprefix(server.url))
    at_step(copy, 4)
    expect(copy.get_by_role("combobox", name="Order of units")).to_have_value("peak step")
    assert copy.locator(".cell").inner_text() == page.locator(".cell").inner_text()


def test_a_mangled_link_opens_with_a_notice(visit):
    page = visit("/?model=**gone**&step=999&unit=x&layer=7")
    at_step(page, 7)
    expect(page.get_by_test_id("stToast").filter(has_text="not here (**gone**)")).to_have_count(1)


def test_odd_input_shows_as_typed_or_gets_a_message(visit):
    page = visit()
    at_step(page, 7)
    for text in ["<img src=x onerror=alert(1)> **b** $x$ :smile:", "🙂👍🏽 שלום مرحبا", "zzqx qqzz"]:
        type_text(page, text)
        expect(page.locator(".column .token")).to_have_text(seqviz.trace("sentiment-lstm", text).tokens)
    expect(page.locator(".token.unknown")).to_have_count(2)
    for text, message in [(" ", "nothing to read"), ("a " * 5001, "5,001 tokens; the limit is 5,000")]:
        type_text(page, text)
        expect(page.get_by_test_id("stAlert")).to_contain_text(message)
    type_text(page, "good and bad . " * 500)
    at_step(page, 2000, 2000)
    expect(page.locator(".column.now")).to_be_in_viewport()
    page.get_by_role("button", name="First").click()  # which lies outside the part that is sent first
    expect(page.locator(".equations")).to_be_visible()
    unit = int(re.search(r"unit (\d+)", page.locator(".cell h3").inner_text())[1])
    first = seqviz.trace("sentiment-lstm", "good").signal("input")[0, unit]
    assert number(page.locator('.equations [title="input"] b').inner_text()) == pytest.approx(first, abs=0.007)


def test_the_backward_pass_plays_from_the_right(visit, server):
    classifier(layers=2, bidirectional=True).save(server.home / "models" / "both-ways.safetensors")
    page = visit("/?model=both-ways&text=the+film+was+good&step=2")
    page.get_by_role("button", name="layer 1 ←").click()
    expect(page.locator(".column.unread .token")).to_have_text(["the", "film"])
    page.get_by_role("button", name="Play").click()
    at_step(page, 1, 4)


def test_a_direction_does_not_carry_into_another_task(visit):
    page = visit("/?model=translate-gru")
    page.get_by_role("button", name="encoder ←").click()
    page.wait_for_url(re.compile("direction=backward"))
    pick(page, "Task", "Classify")
    page.wait_for_url(lambda url: "direction" not in url and "translate" not in url)


def test_models_side_by_side_share_the_cursor(visit):
    page = visit("/compare")
    traces = [seqviz.trace(f"sentiment-{cell}", TEXT) for cell in ("rnn", "gru", "lstm")]
    page.locator(".column .token", has_text="bad").first.click()
    expect(page.locator(".model .verdict")).to_have_text([trace.readout.verdicts[4] for trace in traces])
    expect(page.locator(".prediction .mark-line path")).to_have_count(3)
    expect(page.locator(".heatmap image")).to_have_count(1 + 4 + 6)
    expect(page.get_by_test_id("stDataFrame")).to_contain_text("imdb test accuracy")


def test_after_enter_the_keys_step_and_save_keeps_what_is_on_screen(visit):
    page = visit()
    at_step(page, 7)
    box = page.locator(".st-key-ask input")
    box.fill("not good at all")
    box.press("Enter")
    at_step(page, 4, 4)
    page.keyboard.press("ArrowLeft")
    at_step(page, 3, 4)
    page.keyboard.press("ArrowDown")
    results = page.locator(".equations b").all_inner_texts()
    page.get_by_role("button", name="Save").click()
    pick(page, "A picture", "equations")
    with page.expect_download() as download:
        page.get_by_role("button", name=".svg").click()
    texts = ["".join(text.itertext()) for text in ElementTree.parse(download.value.path()).iterfind(".//{*}text")]
    assert "at step 3" in texts[0] and texts[3::3] == results


def test_a_first_visit_plays_once_and_offers_a_tour_that_ends_at_learn(visit):
    page = visit(reduced_motion="no-preference")
    page.get_by_role("button", name="Pause").wait_for()
    at_step(page, 7)
    page.get_by_role("button", name="Take the tour").click()
    for _ in range(4):
        page.get_by_role("button", name="Go on").click()
    page.get_by_role("link", name="Start the lessons in Learn").click()
    page.wait_for_url(re.compile("/learn"))
    page.go_back()
    at_step(page, 7)
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    expect(page.get_by_role("button", name="Take the tour")).to_be_hidden()
