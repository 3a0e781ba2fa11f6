import io

import pytest
import torch
from playwright.sync_api import expect

from tests.browser.driver import pick, settled
from tests.formats.foreign import IDS, Net, close

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.browser


WORDS = ["<pad>", "<unk>", "the", "film", "was", "not", "bad", "good", "at", "all", "a", "b"]


def drop(page, name, content, box=0):
    page.locator("input[type=file]").nth(box).set_input_files({"name": name, "mimeType": "", "buffer": content})
    settled(page)


def saved(state):
    torch.save(state, file := io.BytesIO())
    return file.getvalue()


def open_import(visit, **options):
    page = visit("/models?section=import", **options)
    expect(page.get_by_text("Vocabulary, if it reads text")).to_be_visible()
    settled(page)
    return page


def test_a_file_is_answered_added_once_changed_and_exported(visit, server):
    net, page = Net(both=True, readout="mean"), open_import(visit)
    drop(page, "notes.h5", b"hello")
    expect(page.get_by_test_id("stAlert")).to_contain_text("notes.h5 is not a PyTorch")
    drop(page, "theirs.pt", saved({name.replace("fc", "**fc**"): value for name, value in net.state_dict().items()}))
    expect(page.get_by_text("**fc**.0: dense, 10 → 3.")).to_be_visible()
    expect(page.get_by_text("It shows its gates, and has no prediction.")).to_be_visible()
    pick(page, "Readout", "max")
    for section in ("All models", "Import"):
        page.get_by_text(section, exact=True).click()
        settled(page)
    expect(page.get_by_text("Your answer.")).to_be_visible()
    pick(page, "Predicts", "classes")
    page.get_by_role("button", name="Add and explore").dblclick()
    expect(page.get_by_text("step 12 of 12")).to_be_visible()
    [stored] = (server.home / "models").glob("theirs*.safetensors")

    card = f"{server.url}/models?model={stored.stem}"
    page.goto(card)
    page.get_by_role("button", name="Change the answers").click()
    expect(page.get_by_text("The answers for theirs")).to_be_visible()
    settled(page)
    pick(page, "Readout", "mean")
    page.get_by_role("button", name="Save and explore").click()
    expect(page.get_by_text("step 12 of 12")).to_be_visible()
    page.goto(card)
    expect(page.get_by_text("Corrected: readout = mean.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="ONNX").click()
    session = onnxruntime.InferenceSession(download.value.path().read_bytes())
    close(session.run(None, {"inputs": IDS[None]})[0], net(net.batch()))


def test_examples_answer_the_questions_and_the_tokens_are_shown(visit):
    net, page = Net("RNN", nonlinearity="relu", readout="mean", outputs=2), open_import(visit)
    drop(page, "relu.pt", saved(net.state_dict()))
    drop(page, "words.txt", "\n".join(WORDS).encode(), box=1)
    expect(page.get_by_text("Needed for the gates")).to_be_visible()
    expect(page.get_by_role("button", name="Add and explore")).to_have_count(0)
    box = page.get_by_role("textbox", name="Examples")
    for outputs, said in {
        "0 1": "The nearest came",
        net(torch.tensor([[5, 6, 1, 0, 0, 0]])).softmax(-1): "Verified",
    }.items():
        box.fill(f"not bad zebra => {outputs if isinstance(outputs, str) else outputs.tolist()}")
        box.press("Control+Enter")
        expect(page.get_by_test_id("stAlert").first).to_contain_text(said)
    expect(page.get_by_text("zebra 1", exact=True)).to_be_visible()
    expect(page.get_by_test_id("stDataFrame")).to_be_visible()
