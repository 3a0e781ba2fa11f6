"""`seqviz.explore`, from a process of the person's own."""

import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser.driver import ROOT, pick, settled, type_text
from tests.browser.test_serving import handshake

pytestmark = pytest.mark.browser
SCRIPT = """
import pickle, sys, torch, seqviz

class Net(torch.nn.Module):
    def __init__(self, first):
        super().__init__()
        self.first, self.gru, self.head = first, torch.nn.GRU(4, 5, batch_first=True), torch.nn.Linear(5, 2)

    def forward(self, x):
        return self.head(self.gru(self.first(x))[0][:, -1]).softmax(-1)

def encode(text):
    return torch.tensor([[len(word) for word in text.split()]])

torch.manual_seed(0)
words = Net(torch.nn.Embedding(20, 4))
seqviz.explore(Net(torch.nn.Identity()), torch.randn(3, 9, 4))
seqviz.explore(words, ["a fine day", "so very dull today"], encode, labels=["calm", "stormy"])
print(f"{words(encode('one two three four five')).max():.2f}", flush=True)
sys.stdin.readline()
pickle.dumps(words)  # which needs __main__ to be the person's still
"""


def test_a_live_module_is_explored_and_explained_while_its_process_goes_on(visit):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=ROOT, **pipes) as process:
        _, url, chance = (process.stdout.readline().split()[-1] for _ in range(3))
        root, link = url.rsplit("/", 1)
        page = visit(f"/{link}", at=SimpleNamespace(url=root))
        expect(page.get_by_test_id("stTopNavLink")).to_have_text(["Explore", "Explain"])
        type_text(page, "one two three four five")
        expect(page.locator(".player .count")).to_have_text("step 5 of 5")
        expect(page.locator(".transport .verdict")).to_contain_text(chance)
        page.get_by_role("link", name="Explain").click()
        page.get_by_role("button", name="Open in Explore").click()
        expect(page.locator(".explore")).to_be_visible()
        settled(page)
        pick(page, "Module", "Net")
        expect(page.locator(".player .count")).to_have_text("step 9 of 9")

        [listening] = [each.laddr for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]
        assert listening.ip == "127.0.0.1" and handshake(listening, "rebound.invalid") == 403
        page.goto("about:blank")
        process.communicate("\n", timeout=60)
    assert process.returncode == 0
