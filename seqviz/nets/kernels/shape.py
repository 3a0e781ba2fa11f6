"""What a layer's passes are compiled for, and the arguments that they then take."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from seqviz.nets.kernels.machine import LINE, Processor
from seqviz.nets.kernels.signature import Array, Signature, floats, integers, numbers
from seqviz.nets.kernels.symbolic import Equations

BLOCK = 96  # tape rows whose weight gradients are summed in one product
BIASES = {"W": "bx", "U": "bh"}

Source = Literal["steps", "table"]
"""Whether `x` has a row for each step of each sequence, or one for each id."""

Outputs = Literal["steps", "final", "steps and states"]
"""The hidden state at every step, or only after each sequence's last; or at every step, with all the last states."""


@dataclass(frozen=True)
class Shape:
    """`inputs` and `units` are whole numbers of vectors. With no `inputs`, a row of `x` is W·x + b already."""

    equations: Equations
    inputs: int
    units: int
    processor: Processor
    source: Source
    outputs: Outputs

    @property
    def final(self) -> bool:
        return self.outputs == "final"

    @property
    def hands_over(self) -> bool:
        return self.outputs == "steps and states"

    @cached_property
    def gates(self) -> int:
        """Floats in a row of W·x + b, with the cell's other products after it."""
        shared = self.equations.shared
        return self.equations.blocks * self.units + shared + -shared % self.processor.lanes

    @cached_property
    def fed_back(self) -> int:
        """The width of what U multiplies."""
        return self.units if self.equations.cell.has_u else 0

    @cached_property
    def midway(self) -> int:
        """The width of what V, the matrix of `Equations.midway`, multiplies."""
        return self.units if self.equations.midway else 0

    @cached_property
    def matrices(self) -> dict[str, tuple[int, int]]:
        """The shapes of those that the passes multiply by."""
        shapes = {"W": (self.gates, self.inputs), "U": (self.gates, self.fed_back), "V": (self.units, self.midway)}
        return {name: shape for name, shape in shapes.items() if shape[1]}

    @cached_property
    def packed(self) -> int:
        """Floats for those, in the two layouts of `packing`."""
        return 2 * sum(rows * width for rows, width in self.matrices.values())

    @cached_property
    def stride(self) -> int:
        """Of a row of gates: a cache line longer than it, so that rows do not compete for places in a cache."""
        return self.gates + LINE

    @cached_property
    def tape_width(self) -> int:
        return self.inputs + self.fed_back + self.midway + len(self.equations.saved) * self.units + LINE

    @cached_property
    def sums(self) -> dict[str, int]:
        """The sizes of the gradients that each part adds up."""
        planes = self.equations.parameter_planes
        sizes = {"parameters": planes * self.units} if planes else {}
        for name, (rows, width) in self.matrices.items():
            sizes |= {name: rows * width} | ({BIASES[name]: rows} if name in BIASES else {})
        return sizes

    @property
    def sums_table(self) -> bool:
        """Whether the gradient of `x` is added up by id. Otherwise it has a row for each step."""
        return self.source == "table" and not self.inputs

    def scratch(self, rows: Any) -> Any:
        """Floats for one part."""
        carried = (1 + len(self.equations.after)) * self.units + self.inputs + self.midway
        return rows * carried + (rows + BLOCK) * (2 * self.stride + self.midway)

    def packing_signature(self) -> Signature:
        weights = {name: floats(*shape) for name, shape in self.matrices.items()}
        return numbers("parts", "keeping") | weights | {"packed": floats(self.packed)}

    def forward_signature(self) -> Signature:
        signature = self._common() | {
            "states": self._states(),
            "output": self._output(),
        }
        if self.hands_over:
            signature["last"] = self._states()
        return signature | {bias: floats(self.gates) for bias in BIASES.values() if bias in self.sums}

    def backward_signature(self, with_inputs: bool) -> Signature:
        signature = self._common()
        signature |= {"d_output": self._output(), "d_states": self._states()}
        signature["sums"] = floats("parts", sum(self.sums.values()))
        if self.hands_over:
            signature["d_last"] = self._states()
        if with_inputs:
            rows = ("parts", "table_rows") if self.sums_table else ("batch", "steps")
            signature["d_x"] = floats(*rows, self.inputs or self.gates)
        return signature

    def _common(self) -> dict[str, Array | None]:
        by_id = self.source == "table"
        signature = numbers("parts", "rows", "batch", "steps", "table_rows", "share", "keeping") | {
            "order": integers("parts", "rows"),  # see `layout.Partition`
            "lengths": integers("parts", "rows"),
            "memory": floats("parts", "share"),  # scratch, then a tape, which each step writes over unless `keeping`
            "packed": floats(self.packed),
            "x": floats(*(("table_rows",) if by_id else ("batch", "steps")), self.inputs or self.gates),
        }
        if "parameters" in self.sums:
            signature["parameters"] = floats(self.sums["parameters"])
        if by_id:
            signature["ids"] = integers("batch", "steps")
        if by_id and self.inputs:
            signature["input_mask"] = floats("batch", self.inputs)
        if self.fed_back:
            signature["mask"] = floats("batch", self.units)
        return signature

    def _states(self) -> Array:
        return floats(len(self.equations.after), "batch", self.units)

    def _output(self) -> Array:
        return floats("batch", 1 if self.final else "steps", self.units)
