"""Calling somebody's module or function, and leaving everything as it was."""

import copy
import functools
import inspect
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_map

from seqviz.errors import InputError
from seqviz.tracing.backends import exact_cudnn, forked_generators
from seqviz.tracing.bytecode import bytecode_of

Function = Callable[..., Any]
"""A module, a method, a function or any other callable."""

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def name_of(function: Function) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    if inspect.ismethod(function):
        return f"{type(function.__self__).__name__}.{function.__name__}"
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def modules_of(function: Function) -> dict[nn.Module, str]:
    """Every module that `function` is, belongs to or refers to, with its name there."""
    modules: dict[nn.Module, str] = {}
    for prefix, root in _reachable(function):
        if isinstance(root, nn.Module):
            for name, module in root.named_modules(prefix=prefix):
                modules.setdefault(module, name.replace("_orig_mod.", ""))
    return modules


def devices_of(modules: Iterable[nn.Module]) -> set[torch.device]:
    return {weight.device for module in modules for weight in module.parameters(recurse=False)}


def _reachable(value: Any, name: str = "", depth: int = 3) -> Iterator[tuple[str, Any]]:
    """`value`, and what it holds: a method's object, a function's variables, an object's attributes."""
    yield name, value
    if isinstance(value, nn.Module | Tensor | type) or inspect.ismodule(value) or not depth:
        return
    held: Mapping[str, Any]
    if inspect.ismethod(value):
        held = {"": value.__self__}
    elif isinstance(value, functools.partial):
        held = {"": value.func, **{str(index): item for index, item in enumerate(value.args)}, **value.keywords}
    elif inspect.isfunction(value):
        held = dict(_variables(value))
    elif isinstance(value, list | tuple):
        held = {f"{name}.{index}": item for index, item in enumerate(value) if isinstance(item, nn.Module)}
    elif isinstance(value, dict):
        held = {f"{name}.{key}": item for key, item in value.items() if isinstance(item, nn.Module)}
    else:
        held = getattr(value, "__dict__", {})
    for key, item in list(held.items()):
        yield from _reachable(item, key, depth - 1)


def _variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals that it or a function inside it names, its closure, and its defaults."""
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if inspect.iscode(constant)]
        yield from ((name, function.__globals__[name]) for name in code.co_names if name in function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            yield name, cell.cell_contents
    yield from ((str(index), default) for index, default in enumerate(function.__defaults__ or ()))


@contextmanager
def isolated(function: Function, grad: bool = False) -> Iterator[None]:
    """Inside, its modules are in evaluation mode and uncompiled. What they note or draw at random is undone.

    Each works on a scratch copy of its attributes, so there is nothing to put back but the originals.
    """
    modules = modules_of(function)
    agent = function.__self__ if inspect.ismethod(function) else function
    has_attributes = hasattr(agent, "__dict__") and not isinstance(agent, nn.Module | type | functools.partial)
    with ExitStack() as undo:
        for owner in [*modules, *[agent] * has_attributes]:
            undo.callback(object.__setattr__, owner, "__dict__", vars(owner))
            object.__setattr__(owner, "__dict__", _scratch(owner))
        undo.enter_context(forked_generators(devices_of(modules)))
        if torch.cuda.is_initialized():
            undo.enter_context(exact_cudnn(grad))
        if "torch._dynamo" in sys.modules:  # or nothing has been compiled, and importing it takes seconds
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        undo.enter_context(torch.set_grad_enabled(grad))
        yield


def _scratch(owner: Any) -> dict[str, Any]:
    scratch = {name: _spare(value) for name, value in vars(owner).items()}
    if not isinstance(owner, nn.Module):
        return scratch
    scratch |= {"training": False, "_compiled_call_impl": None}
    if isinstance(owner._buffers, dict):
        scratch["_buffers"] = {name: _spare(value) for name, value in owner._buffers.items()}
    if isinstance(owner, nn.Embedding) and owner.max_norm is not None:  # looking a row up rescales it in place
        scratch["_parameters"] = copy.deepcopy(owner._parameters)
    if "_orig_mod" in owner._modules:  # the wrapper that torch.compile returns
        scratch["forward"] = owner._modules["_orig_mod"]
    return scratch


def _spare(value: Any) -> Any:
    if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
        return value.detach().clone()
    if type(value) in (list, tuple) and len(value) <= 16:  # such as (h, c); a longer one is a log or a data set
        return type(value)(map(_spare, value))
    if type(value) is OrderedDict and not value:  # each module has a dozen, for hooks, and `copy` is slow on them
        return OrderedDict()
    return copy.copy(value) if isinstance(value, list | dict | set) else value


def as_arguments(inputs: Any, function: Function) -> Arguments:
    """From one input, a tuple of arguments or a dict of keyword arguments. Arrays become tensors that suit it."""
    like = next((weight for module in modules_of(function) for weight in module.parameters()), torch.zeros(()))

    def as_tensor(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        tensor = torch.tensor(value.copy())
        if tensor.is_floating_point():
            return tensor.to(like)
        return tensor.to(like.device, torch.bool if tensor.dtype == torch.bool else torch.int64)

    if isinstance(inputs, Mapping):
        return copies((), {name: as_tensor(value) for name, value in inputs.items()})
    several = isinstance(inputs, tuple) and not isinstance(inputs, PackedSequence)
    return copies(tuple(map(as_tensor, inputs if several else [inputs])), {})


def copies(args: tuple[Any, ...], kwargs: Mapping[str, Any], grad: bool = False) -> Arguments:
    """The arguments with their tensors copied, in case the function writes to them."""

    def copied(value: Any) -> Any:
        if not isinstance(value, Tensor) or isinstance(value, nn.Parameter):
            return value
        if not grad:
            return value.detach().clone()
        return (value if value.requires_grad else value.detach().requires_grad_(value.is_floating_point())).clone()

    arguments: Arguments = tree_map(copied, (args, dict(kwargs)))
    return arguments


def call(function: Function, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """What `function` returns. A cell on its own reads a sequence, steps first, as its layer would."""
    if isinstance(function, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise InputError("TorchScript hides its layers. Trace the original module, or give seqviz.load the saved file.")
    try:
        if isinstance(function, nn.Module) and _is_cell(function, args, kwargs):
            return _read_sequence(function, *args)
        return function(*args, **kwargs)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{name_of(function)} failed on this input ({type(error).__name__}: {error}). "
            "Give what it takes: a tensor, a tuple of its arguments or a dict of its keyword arguments."
        ) from error


def _is_cell(function: nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    """One of PyTorch's, or a module that is called a cell and takes an input and an optional state, as those do."""
    if not (args and getattr(args[0], "ndim", 0) > 1):
        return False
    if isinstance(function, nn.RNNCellBase):
        return True
    if not type(function).__name__.endswith("Cell") or kwargs or len(args) > 2:
        return False
    parameters = list(inspect.signature(function.forward).parameters.values())
    loops = bytecode_of(code := inspect.unwrap(type(function).forward).__code__, code.co_filename).loops
    return len(parameters) > 1 and (len(args) == 2 or parameters[1].default is None) and not loops


def _read_sequence(cell: nn.Module, sequence: Tensor, state: Any = None) -> Any:
    declared = str(list(inspect.signature(cell.forward).parameters.values())[1].annotation).lower()
    takes_one = "tensor" in declared and "tuple" not in declared
    result, outputs = None, []
    for x in sequence:
        state = result = cell(x, state)
        if isinstance(result, tuple) and (takes_one or isinstance(result[-1], tuple)):  # its output, and its state
            outputs.append(result[0])
            state = result[-1]
    return (torch.stack(outputs), state) if outputs else result
