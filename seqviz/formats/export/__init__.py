"""A model for use without seqviz. Each export is run as it is written, and refused unless it gives the same numbers."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from seqviz.errors import InputError
from seqviz.formats.export.program import Untraceable, sample_inputs, scaled, unscaled
from seqviz.nets.network import Batch, Network
from seqviz.nets.unroll import unroll
from seqviz.tasks.base import Task

TOLERANCE = 1e-4  # of the largest output


@torch.no_grad()
def _export(suffix: str, network: Network, task: Task) -> bytes:
    if suffix == ".zip":
        from seqviz.formats.export.to_pytorch import run, write
    else:
        from seqviz.formats.export.to_onnx import run, write
    inputs = sample_inputs(network.architecture, task, batch=3, steps=6)  # of another size than `write` works with
    try:
        content = write(network, task)
    except Untraceable as error:
        raise _refusal(suffix, str(error)) from None
    expected = _outputs(network, task, inputs)
    tolerance = TOLERANCE * max(float(expected.abs().max()), 1.0)
    try:
        torch.testing.assert_close(run(content, inputs), expected, rtol=0, atol=tolerance)
    except Exception as error:
        raise _refusal(suffix, "the file would not give the model's own outputs") from error
    return content


def _outputs(network: Network, task: Task, inputs: dict[str, Tensor]) -> Tensor:
    """By the cells' own equations, step by step."""
    timeline = scaled(task, torch.cat(list(inputs.values()), 1))
    batch, steps = timeline.shape[:2]
    first = inputs["inputs"].shape[1] if "targets" in inputs else 0
    handover = torch.full((batch,), first) if first else None
    outputs = network(
        Batch(timeline, torch.full((batch,), steps), handover=handover),
        engine=lambda _, w, x, state: unroll(w, x, state),
    )
    answers: Tensor = unscaled(network, task, inputs["inputs"], outputs[:, first:])
    return answers


def _refusal(suffix: str, cause: str) -> InputError:
    return InputError(f"This model cannot be exported as {suffix}: {cause}. Keep it as a seqviz model (.safetensors).")


EXPORTERS: dict[str, Callable[[Network, Task], bytes]] = {
    suffix: partial(_export, suffix) for suffix in (".onnx", ".zip")
}
"""By the file's ending. The zip holds a plain PyTorch state dict and a script that runs it."""
