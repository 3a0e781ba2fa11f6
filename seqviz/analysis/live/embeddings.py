"""Reading and replacing the vectors that a module looks up for its token ids, however it rearranges those first."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from seqviz.errors import InputError

_LOOKUPS = (functional.embedding, functional.one_hot)


class Embeddings(TorchFunctionMode):
    """Follows each id from `sequence`, an argument, to where it is looked up.

    Beside every tensor of those ids goes one of their `places` among `ids`, (batch, steps, …), flattened.
    With `replacements`, a (places, width) tensor for each table, the module reads those in place of its own vectors.
    """

    def __init__(self, ids: Tensor, sequence: Tensor, places: Tensor, replacements: list[Tensor] | None = None) -> None:
        super().__init__()
        self.ids, self.replacements = ids.flatten().to(sequence.device, torch.int64), replacements
        self.places = WeakTensorKeyDictionary({sequence: places})
        self.tables: dict[Any, int] = {}  # numbered in the order of first use
        self._vectors: list[Tensor] = []

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _LOOKUPS and self._follows(args[0]):
            return self._looked_up(id(args[1]) if func is functional.embedding else func, args[0], result)
        if func is Tensor.__getitem__ and self._follows(args[1]) and result.is_floating_point():
            return self._looked_up(id(args[0]), args[1], result)
        if args and self._follows(args[0]):
            self._follow(func, args, kwargs or {}, result)
        return result

    def _follows(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value in self.places

    def _follow(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any], result: Any) -> None:
        """An operation that only moves ids does the same to their places, and then those lead back to the ids."""
        results = result if isinstance(result, list | tuple) else [result]
        if not any(isinstance(each, Tensor) and each.dtype in (torch.int32, torch.int64) for each in results):
            return
        try:
            moved = func(self.places[args[0]].clone(), *args[1:], **kwargs)
        except (RuntimeError, IndexError, TypeError):
            return
        for ids, places in zip(results, moved if isinstance(moved, list | tuple) else [moved], strict=False):
            if not (isinstance(ids, Tensor) and ids.shape == places.shape and not ids.is_floating_point()):
                continue
            if torch.equal(
                self.ids[places.long().clamp(0, len(self.ids) - 1).to(self.ids.device)].cpu(), ids.long().cpu()
            ):
                self.places[ids] = places.long()

    def _looked_up(self, table: Any, ids: Tensor, vectors: Tensor) -> Tensor:
        number, places = self.tables.setdefault(table, len(self.tables)), self.places[ids].cpu()
        if self.replacements is not None:
            replaced = self.replacements[number][places].reshape(vectors.shape)
            return replaced.to(vectors) if vectors.is_floating_point() else replaced.to(vectors.device)
        rows = vectors.detach().cpu().reshape(places.numel(), -1)
        if number == len(self._vectors):
            dtype = rows.dtype if rows.is_floating_point() else torch.float32
            self._vectors.append(torch.zeros(len(self.ids), rows.shape[1], dtype=dtype))
        self._vectors[number][places.flatten()] = rows.to(self._vectors[number])
        return vectors

    def vectors(self) -> list[Tensor]:
        """What was looked up: (places, width) for each table, zero for an id that was not."""
        if not self._vectors:
            raise InputError(
                "These ids were not seen to reach an embedding, so there is nothing to differentiate. Give the numbers "
                "as floats, or give a function that takes the tokens' vectors."
            )
        return self._vectors
