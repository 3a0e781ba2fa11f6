"""What an exported network needs beside its weights."""

from typing import Any, Literal

import torch
from torch.nn.functional import pad

from seqviz.formats.modelfile import KEY, Header
from seqviz.nets.network import Network
from seqviz.tasks.base import Task
from seqviz.tasks.numeric import NumericTask


def about(network: Network, task: Task) -> dict[str, Any]:
    """The vocabulary, the names of the outputs, and whatever else the task learned, such as scales.

    Under `KEY` is what seqviz needs to open the export again.
    """
    facts = {"task": task.name} | task.model_dump(mode="json", exclude={"tokenizer"})
    if task.tokenizer:
        facts |= task.tokenizer.model_dump(mode="json", exclude_none=True)
    if isinstance(task, NumericTask):
        facts["inputs"] = task.export_columns
    if network.architecture.outputs:
        facts["outputs"] = list(task.output_names(network))
    header = Header(task=task.name, fitted=task.model_dump(mode="json"), architecture=network.architecture)
    return facts | {KEY: header.model_dump(mode="json")}


def chances(network: Network, task: Task) -> Literal["softmax", "log-odds", "sigmoid"] | None:
    """How the task turns raw outputs into probabilities, if it does. One "log-odds" stands for two classes."""
    raw = torch.linspace(-2, 1, network.architecture.outputs)[None]
    if not raw.numel():
        return None
    values = task.values(raw)
    if values.shape != raw.shape:
        return "log-odds" if torch.equal(values, pad(raw, (1, 0)).softmax(-1)) else None
    return (
        "softmax" if torch.equal(values, raw.softmax(-1)) else "sigmoid" if torch.equal(values, raw.sigmoid()) else None
    )
