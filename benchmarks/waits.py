"""How long a person waits: for the app to start, for each page, and for each command on small and large inputs."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import seqviz
from benchmarks.stepping import sentence, streamlit_command
from benchmarks.timing import heading, row, seconds
from seqviz import paths
from seqviz.data.corpora import source
from tests.browser.driver import ROOT, SEQVIZ, Server, chromium, open_page, settled

PAGES = {
    "Compare": ".compare image",
    "Explain": ".st-key-ask",
    "Train": ".layers",
    "Models": ".layers",
    "Learn": ".heatmap image",
}
_FIRST_UPDATE = """
import sys, time, seqviz
def progress(message, done):
    global began
    began = began or time.perf_counter()
    if message.startswith("Training"):
        sys.exit(print(time.perf_counter() - began))
began = None
if sys.argv[1:]:
    import contextlib, seqviz.cli.training
    seqviz.cli.training.progress_bar = lambda: contextlib.nullcontext(progress)
    seqviz.cli.main()
seqviz.train("imdb", progress=progress)
"""


def appears(locator: Any) -> None:
    """Playwright's own waits look only twice a second."""
    for _ in range(4000):
        if locator.count():
            return
        time.sleep(0.03)
    raise TimeoutError(locator)


def start_up(browser: Any, home: Path) -> None:
    def until(command: tuple[str, ...], selector: str) -> float:
        began = time.perf_counter()
        with Server(home, command=command) as server:
            page = open_page(browser, server.url)
            appears(page.locator(selector))
            took = time.perf_counter() - began
            page.context.close()
        return took

    bare = streamlit_command(ROOT / "benchmarks/pages_to_beat/bare.py")
    times = [(until(SEQVIZ, ".heatmap image"), until(bare, ".mark-rect path")) for _ in range(5)]
    ours, theirs = (median(column) for column in zip(*times, strict=True))
    heading("From the command to the first chart", "seqviz, s", "A bare page, s", "Ratio")
    row("Median of 5", ours, theirs, ours / theirs)


def pages(browser: Any, home: Path) -> None:
    heading("In the app", "Seconds")
    with Server(home, paths.data()) as server:
        page = open_page(browser, server.url)
        page.locator(".heatmap image").first.wait_for()
        page.wait_for_timeout(6000)

        def after(button: Any, shown: Any) -> float:
            settled(page)
            return seconds(button.click) + seconds(lambda: appears(shown))

        loss = page.get_by_test_id("stSidebar").locator(".mark-line path")
        took = after(page.get_by_role("button", name="Train", exact=True), loss)
        row("Train in the sidebar, to the loss curve", took)
        row("…and to the saved model", took + seconds(lambda: appears(page.get_by_text("Saved as"))))
        for name, selector in PAGES.items():
            row(
                f"First visit to {name}", after(page.get_by_role("link", name=name, exact=True), page.locator(selector))
            )
        page.goto(f"{server.url}/compare?section=race")
        page.wait_for_timeout(4000)
        row(
            "The default race",
            after(
                page.locator(".st-key-race-start button"),
                page.get_by_text("side by side", exact=False).filter(has_text="Open"),
            ),
        )
        page.context.close()


def commands(home: Path) -> None:
    environment = os.environ | {"SEQVIZ_HOME": str(home), "SEQVIZ_CACHE": str(home / "cache")}
    run = partial(subprocess.run, env=environment, check=True, capture_output=True, text=True, cwd=home)
    source("imdb").downloads[0].fetch(paths.data())
    heading("IMDB, to the first update", "Seconds", "Of which data work")
    for how, *words in [("`seqviz train imdb`", "train", "imdb"), ('`seqviz.train("imdb")`',)]:
        shutil.rmtree(home / "cache", ignore_errors=True)
        for when in ("from the archive", "later"):
            began = time.perf_counter()
            data_work = float(run([sys.executable, "-c", _FIRST_UPDATE, *words]).stdout)
            row(f"{how}, {when}", time.perf_counter() - began, data_work)

    rows = source("imdb").load(paths.data()).test.sample(frac=1, random_state=0)
    rows[:200].to_csv(home / "small.csv", index=False)
    rows.to_csv(home / "large.csv", index=False)
    seqviz.load("sentiment-gru").export(home / "model.onnx")
    heading("Command", "Seconds")
    row("`import torch`, to compare", seconds(partial(run, [sys.executable, "-c", "import torch"])))
    row("A mistyped option", seconds(partial(run, [SEQVIZ[0], "train", "imdb", "--hiden", "8"], check=False)))
    for shown, *words in [
        ("--help", "--help"),
        ("trace, 7 tokens", "trace", "sentiment-lstm", sentence(7)),
        ("trace, 4,000 tokens, to Parquet", "trace", "sentiment-lstm", sentence(4000), "-o", "t.parquet"),
        ("trace, 4,000 tokens, to CSV", "trace", "sentiment-lstm", sentence(4000), "-o", "t.csv"),
        ("trace, writing 500 characters", "trace", "shakespeare-lstm", "ROMEO:", "--length", "500"),
        ("train, a file of 200 reviews", "train", "small.csv"),
        ("train, a file of 25,000 reviews", "train", "large.csv"),
        ("evaluate, IMDB", "evaluate", "sentiment-gru", "imdb"),
        ("compare recall", "compare", "recall"),
        ("import, ONNX", "import", "model.onnx"),
    ]:
        row(shown, seconds(partial(run, [SEQVIZ[0], *words])))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with chromium() as found:
            start_up(found, Path(folder))
            pages(found, Path(folder))
        commands(Path(folder))
