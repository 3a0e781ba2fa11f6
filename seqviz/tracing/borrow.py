"""Running somebody's module and giving it back as it was."""

import copy
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


@contextmanager
def borrowed(module: nn.Module) -> Iterator[None]:
    """Inside, `module` is in evaluation mode and uncompiled. Whatever it notes on itself or draws at random is undone.

    Each submodule works on a scratch copy of its attributes, so there is nothing to put back but the originals.
    """
    with ExitStack() as undo:
        for part in list(module.modules()):
            undo.callback(object.__setattr__, part, "__dict__", vars(part))
            object.__setattr__(part, "__dict__", _scratch(part))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        devices = {weight.device for weight in module.parameters() if weight.device.type not in ("cpu", "meta")}
        undo.enter_context(torch.random.fork_rng(devices=[]))
        for device in devices:
            undo.enter_context(torch.random.fork_rng(devices=[device], device_type=device.type))
        undo.enter_context(torch.no_grad())
        yield


def _scratch(part: nn.Module) -> dict[str, Any]:
    def spare(value: Any) -> Any:
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            return value.detach().clone()
        return copy.copy(value) if isinstance(value, list | dict | set) else value

    scratch = {name: spare(value) for name, value in vars(part).items()}
    scratch |= {"training": False, "_compiled_call_impl": None}
    if isinstance(part._buffers, dict):
        scratch["_buffers"] = {name: spare(value) for name, value in part._buffers.items()}
    if isinstance(part, nn.Embedding) and part.max_norm is not None:  # looking a row up rescales it in place
        scratch["_parameters"] = copy.deepcopy(part._parameters)
    if "_orig_mod" in part._modules:  # the wrapper that torch.compile returns
        scratch["forward"] = part._modules["_orig_mod"]
    return scratch
