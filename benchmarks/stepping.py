"""A step and a new sentence in Chromium, against a page with `st.slider` and `mark_rect` heatmaps."""

import random
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import median, quantiles
from typing import Any
from urllib.parse import urlencode

import seqviz
from benchmarks.timing import heading, row
from tests.browser.driver import ROOT, Server, chromium, open_page, settled

# From the key or Enter to the first frame that is painted with the new state.
_UNTIL_DRAWN = """async ([selector, count, wanted]) => {
  const all = () => [document, ...[...document.querySelectorAll(".stBidiComponent *")].map((node) => node.shadowRoot)]
    .flatMap((root) => [...(root?.querySelectorAll(selector) ?? [])]);
  window.drawn = new Promise((done) => addEventListener("keydown", async ({ timeStamp }) => {
    do await new Promise(requestAnimationFrame);
    while (all().filter((node) => node.textContent.includes(wanted)).length < count);
    setTimeout(() => done(performance.now() - timeStamp));
  }, { once: true, capture: true }));
}"""


@cache
def _words() -> list[str]:
    tokenizer = seqviz.load("sentiment-lstm").task.tokenizer
    assert tokenizer is not None
    known = [word for word in tokenizer.vocabulary[:3000] if word.isalpha() and len(word) < 8 and word.isascii()]
    return [word for word in known if len(tokenizer.split(word)) == 1]


def sentence(words: int, seed: int = 0) -> str:
    return " ".join(random.Random(seed).choices(_words(), k=words))


def timed(page: Any, key: str, selector: str, count: int, wanted: str) -> float:
    page.evaluate(_UNTIL_DRAWN, [selector, count, wanted])
    page.keyboard.press(key)
    return float(page.evaluate("window.drawn"))


def streamlit_command(script: Path) -> tuple[str, ...]:
    return sys.executable, "-m", "streamlit", "run", str(script), "--server.port={port}"


def measure(home: Path) -> None:
    for units in (64, 128):
        seqviz.train("reviews", hidden=units, epochs=1).save(home / "models" / f"lstm{units}.safetensors")
    plain = streamlit_command(ROOT / "benchmarks/pages_to_beat/slider.py")
    heading(
        "Tokens × units",
        "A step, ms (95% within)",
        "`st.slider` page, ms",
        "Times as fast",
        "A new sentence, ms (all its steps)",
    )
    with chromium() as browser, Server(home) as ours, Server(home, command=plain) as theirs:
        for tokens, units in ((20, 64), (200, 128), (2000, 128)):
            query = urlencode({"model": f"lstm{units}", "text": sentence(min(tokens, 200))})
            page = open_page(browser, f"{ours.url}/?{query}")
            page.locator(".heatmap image").first.wait_for()
            page.wait_for_timeout(6000)  # the training worker warms up once, after the first page
            new, whole = [], []
            for seed in range(1, 6):
                page.locator(".st-key-ask input").fill(sentence(tokens - seed % 2, seed))
                new.append(timed(page, "Enter", ".player:has(.heatmap image) .count", 1, f"of {tokens - seed % 2}"))
                drawn = time.perf_counter()
                page.locator('.player[aria-busy="false"]').wait_for()  # a long input's far steps follow
                whole.append(new[-1] + 1000 * (time.perf_counter() - drawn))
                settled(page)
            page.get_by_role("button", name="First").click()
            steps = [timed(page, "ArrowRight", ".count", 1, f"step {n} of") for n in range(2, min(tokens, 120))]
            page.context.close()
            peer: object = "–"
            if tokens == 20:
                page = open_page(browser, f"{theirs.url}/?{query}")
                page.get_by_text("output at 0").wait_for()
                settled(page)
                page.get_by_role("slider").focus()
                peer = median(timed(page, "ArrowRight", ".role-title-text", 6, f" at {n}") for n in range(1, 6))
                page.context.close()
            ratio = peer / median(steps) if isinstance(peer, float) else "–"
            shown = f"{median(steps):.0f} ({quantiles(steps, n=20)[-1]:.0f})"
            row(
                f"{tokens} × {units}",
                shown,
                round(peer) if isinstance(peer, float) else peer,
                ratio,
                f"{median(new):.0f} ({median(whole):.0f})",
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
