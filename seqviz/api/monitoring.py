"""`seqviz.monitor`."""

import math
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import pandas as pd
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.hooks import RemovableHandle

from seqviz.analysis.vitals import MEASURES, Vitals, vitals
from seqviz.errors import InputError
from seqviz.tracing.isolation import Arguments, copies
from seqviz.tracing.recording import record_module

if TYPE_CHECKING:
    import altair as alt

MOST_KEPT = 500  # measurements; past that, every other one is dropped


class _Batch(NamedTuple):
    """What a module was last called on, and under which autocast."""

    arguments: Arguments
    autocast: torch.autocast


class Monitor:
    """Measures a module's gates at its first update and at every `every`th, on that update's batch."""

    def __init__(self, module: nn.Module, every: int, log: Callable[[dict[str, float]], object] | None) -> None:
        self.module, self.every, self.log = module, every, log
        self.updates = 0
        self._weights = {id(weight) for weight in module.parameters()}
        self._watched = {module: ""}  # or its parts by name, if the loop calls those and never the whole
        self._batches: dict[nn.Module, _Batch] = {}
        self._hook: RemovableHandle | None = None
        self._history: list[tuple[int, dict[str, Vitals]]] = []
        self._kept_every = every

    def __enter__(self) -> Self:
        self._step_hook = register_optimizer_step_post_hook(self._after_step)
        self._listen()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._step_hook.remove()
        self._stop_listening()
        if not self.updates and error is None:
            warnings.warn("The monitor saw no optimiser step. Without torch.optim, call its `update()`.", stacklevel=2)

    def update(self) -> None:
        """Count one update. An optimiser of torch.optim does this by itself; any other calls it before `zero_grad`."""
        self.updates += 1
        if self._hook:
            batches = self._stop_listening()
            if batches:
                self._measure(batches)
            elif self.module in self._watched and not self._history:
                self._watched = {part: name for name, part in self.module.named_children()}
                self._listen()
        if (self.updates + 1) % self.every == 0 and not self._hook:
            self._listen()

    def to_frame(self) -> pd.DataFrame:
        """For each `update`, `layer` and `signal`: `mean`, `saturation`, `half_life`, `dead` and `gradient`."""
        rows = [
            {"update": update, "layer": layer, "signal": signal, **measures}
            for update, layers in self._history
            for layer, signals in layers.items()
            for signal, measures in signals.items()
        ]
        return pd.DataFrame(rows, columns=["update", "layer", "signal", *MEASURES]).astype(
            dict.fromkeys(MEASURES, float)
        )

    def chart(self) -> "alt.ConcatChart":
        from seqviz.charts.monitoring import monitor_chart

        return monitor_chart(self.to_frame())

    def _repr_svg_(self) -> str | None:
        """Drawn here, since a notebook would fetch the chart's scripts from the network."""
        import vl_convert

        return vl_convert.vegalite_to_svg(self.chart().to_dict()) if self._history else None

    def _after_step(self, optimiser: torch.optim.Optimizer, *_: Any) -> None:
        if any(id(weight) in self._weights for group in optimiser.param_groups for weight in group["params"]):
            self.update()

    def _listen(self) -> None:
        """Only for the update that is due, so that the others run with no hook at all.

        A hook on the module itself would be saved and copied with it. A global one would have it compiled again.
        """
        is_compiled = hasattr(self.module, "_orig_mod") or self.module._compiled_call_impl is not None
        register = self.module.register_forward_hook if is_compiled else register_module_forward_hook
        self._hook = register(self._note, with_kwargs=True)

    def _stop_listening(self) -> dict[nn.Module, _Batch]:
        if self._hook:
            self._hook.remove()
        batches, self._batches, self._hook = self._batches, {}, None
        return batches

    def _note(self, part: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], _: Any) -> None:
        if torch.is_grad_enabled() and part in self._watched:  # not validation
            device = next(self.module.parameters()).device.type
            autocast = torch.autocast(device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device))
            self._batches[part] = _Batch(copies(args, kwargs), autocast)

    def _measure(self, batches: dict[nn.Module, _Batch]) -> None:
        layers: dict[str, Vitals] = {}
        reason = ""
        for part, (arguments, autocast) in batches.items():
            alone = part.module if isinstance(part, nn.parallel.DistributedDataParallel) else part
            try:
                with autocast:
                    recording = record_module(partial(alone), *arguments)  # a cell is then called just as it was
            except InputError as error:
                reason = str(error)
            else:
                layers |= {f"{self._watched[part]} {name}".strip(): signals for name, signals in vitals(recording)}
        if not layers:  # a person's training matters more than its measurement
            warnings.warn(f"The monitor has nothing to measure. {reason}", stacklevel=2)
            return
        self._remember(layers)
        if self.log:
            self.log({"update": self.updates, **_flat(layers)})

    def _remember(self, layers: dict[str, Vitals]) -> None:
        """The first and the latest measurement, and evenly spaced ones between."""
        if len(self._history) > 1 and self._history[-1][0] % self._kept_every:
            self._history.pop()
        if len(self._history) >= MOST_KEPT:
            self._kept_every *= 2
            self._history[1:] = [entry for entry in self._history[1:] if entry[0] % self._kept_every == 0]
        self._history.append((self.updates, layers))


def _flat(layers: dict[str, Vitals]) -> dict[str, float]:
    """Under keys such as "rnn/forget/mean", in the characters that every tracker takes."""
    return {
        re.sub(r"[^\w./]+", "_", f"{layer}/{signal}/{measure}"): value
        for layer, signals in layers.items()
        for signal, measures in signals.items()
        for measure, value in measures.items()
        if not (measure == "half_life" and math.isinf(value))
    }


def monitor(module: nn.Module, every: int = 100, log: Callable[[dict[str, float]], object] | None = None) -> Monitor:
    """Watch the gates of `module` through your own training loop, which runs inside `with`.

    `log` is called with a flat dict of numbers at each measurement. Training is not changed in any way.
    """
    if not isinstance(module, nn.Module) or not any(weight.requires_grad for weight in module.parameters()):
        raise InputError(
            f"Cannot monitor a {type(module).__name__}. Give the PyTorch module whose weights are trained."
        )
    if not isinstance(every, int) or every < 1:
        raise InputError(f"`every` counts updates, so it cannot be {every!r}. Give 1 or more.")
    return Monitor(module, every, log)
