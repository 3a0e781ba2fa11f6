"""Each feature of the API on a small and a large input, to show where a person would wait."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

import seqviz
from benchmarks.stepping import sentence
from benchmarks.timing import by_turns, heading, row, seconds
from seqviz import analysis

SIZES = {"small": (20, 32), "large": (2_000, 128)}  # steps, units


class HandWritten(nn.Module):
    def __init__(self, units: int) -> None:
        super().__init__()
        self.gates, self.head = nn.Linear(8 + units, 2 * units), nn.Linear(units, 3)

    def forward(self, x: Tensor) -> Tensor:
        h = x.new_zeros(len(x), self.head.in_features)
        for step in x.unbind(1):
            keep, content = self.gates(torch.cat([step, h], 1)).chunk(2, 1)
            keep = torch.sigmoid(keep)
            h = keep * h + (1 - keep) * torch.tanh(content)
        return self.head(h)


class Standard(nn.Module):
    def __init__(self, units: int) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(8, units, batch_first=True), nn.Linear(units, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0][:, -1])


def work(steps: int, units: int, folder: Path) -> dict[str, Callable[[], Any]]:
    torch.manual_seed(0)
    x, text, model = torch.randn(4, steps, 8), sentence(steps), seqviz.load("sentiment-lstm")
    trace, edited = model.trace(text), model.trace(text, [seqviz.Clamp("forget", 0.0, steps=[3])])
    exported = seqviz.load("sentiment-lstm" if units < 100 else "translate-attention")
    examples = pd.DataFrame({"text": [f"{sentence(5 + n % 9)} {n}" for n in range(steps // 10)], "label": "positive"})
    tasks: dict[str, Callable[[], Any]] = {}
    for kind, module in {"nn.LSTM": Standard(units), "a hand-written cell": HandWritten(units)}.items():
        for function in (analysis.gradients, analysis.attribution, analysis.health):
            tasks[f"{function.__name__} of {kind}"] = partial(function, module, x)
    return tasks | {
        "side_by_side to HTML": lambda: seqviz.side_by_side(trace, edited).save(folder / "both.html"),
        "A panel to PDF": lambda: trace.save(folder / "slide.pdf", panel="forget"),
        "Export to ONNX": lambda: exported.export(folder / "model.onnx"),
        "Export to PyTorch": lambda: exported.export(folder / "model.zip"),
        "Opening that export": lambda: seqviz.load(folder / "model.zip"),
        "Translating with attention": lambda: seqviz.load("translate-attention").predict([sentence(9)] * steps),
        "fine_tune": lambda: seqviz.fine_tune(model, examples),
    }


def clamped() -> None:
    heading("A trace of 2,200 tokens", "Plain, ms", "With one Clamp, ms", "Ratio")
    model, text = seqviz.load("sentiment-lstm"), sentence(2_200)
    edits = [seqviz.Clamp("forget", 0.0, units=[7], steps=[3])]
    plain, edited = by_turns(partial(model.trace, text), partial(model.trace, text, edits))
    row(model.name, 1000 * plain, 1000 * edited, edited / plain)


if __name__ == "__main__":
    clamped()
    with tempfile.TemporaryDirectory() as folder:
        small, large = (work(*size, Path(folder)) for size in SIZES.values())
        heading("Feature", "Small: the first call, s", "Again", "Large")
        for name in small:
            row(name, seconds(small[name]), seconds(small[name]), seconds(large[name]))
