"""The random generators and cuDNN's settings, which a whole process shares, changed for a while and put back."""

import random
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch


@contextmanager
def forked_generators(devices: Iterable[torch.device]) -> Iterator[None]:
    """Whatever is drawn inside, by Python, NumPy or PyTorch on the CPU, CUDA and `devices`, is drawn again after."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.enter_context(torch.random.fork_rng(devices=[]))
        for generator in torch.cuda.default_generators:  # not `fork_rng`, after which cuDNN reseeds its dropout
            undo.callback(generator.graphsafe_set_state, generator.graphsafe_get_state())
            generator.graphsafe_set_state(generator.clone_state())
        for device in devices:
            if device.type not in ("cpu", "cuda", "meta"):
                undo.enter_context(torch.random.fork_rng(devices=[device], device_type=device.type))
        yield


@contextmanager
def exact_cudnn(grad: bool) -> Iterator[None]:
    """Without TF32, which costs about 1e-3. With `grad`, without cuDNN, whose layers refuse it in evaluation mode."""
    cudnn: Any = torch.backends.cudnn
    # `cudnn.flags` reads `allow_tf32`, which raises once a program has set either precision by itself.
    enabled, recurrent, convolutional = cudnn.enabled, cudnn.rnn.fp32_precision, cudnn.conv.fp32_precision
    cudnn.enabled, cudnn.allow_tf32 = enabled and not grad, False
    try:
        yield
    finally:
        cudnn.enabled, cudnn.allow_tf32 = enabled, recurrent == "tf32"
        cudnn.rnn.fp32_precision, cudnn.conv.fp32_precision = recurrent, convolutional
