import io

import onnxruntime
import pytest
import torch
from playwright.sync_api import expect

from tests.browser.driver import pick, settled
from tests.formats.foreign import IDS, Net, close

pytestmark = pytest.mark.browser


def drop(page, name, content):
    page.locator("input[type=file]").first.set_input_files({"name": name, "mimeType": "", "buffer": content})


def test_a_file_is_read_corrected_explored_and_exported(visit):
    net, file = Net(both=True, readout="mean"), io.BytesIO()
    torch.save({name.replace("fc", "**fc**"): value for name, value in net.state_dict().items()}, file)
    page = visit("/models?section=import")
    expect(page.get_by_text("Vocabulary, if it reads text")).to_be_visible()
    settled(page)
    drop(page, "notes.h5", b"hello")
    expect(page.get_by_test_id("stAlert")).to_contain_text("notes.h5 is not a PyTorch")
    drop(page, "theirs.pt", file.getvalue())
    expect(page.get_by_text("**fc**.0: dense, 10 → 3.")).to_be_visible()
    settled(page)
    pick(page, "Readout", "mean")
    expect(page.get_by_text("Corrected by you.")).to_be_visible()
    page.get_by_role("button", name="Add and explore").click()
    expect(page.get_by_text("step 12 of 12")).to_be_visible()

    page.goto(page.url.split("?")[0].rsplit("/", 1)[0] + "/models?model=theirs")
    expect(page.get_by_text("Corrected: readout = mean.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="ONNX").click()
    session = onnxruntime.InferenceSession(download.value.path().read_bytes())
    close(session.run(None, {"inputs": IDS[None]})[0], net(net.batch()))
