"""A thin layer over llvmlite: integers, pointers, vectors and loops that emit machine code as Python runs over them."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from llvmlite import binding, ir

from seqviz.nets.kernels.signature import Signature, pack
from seqviz.nets.kernels.threads import openmp, run_on_all

I64, I32, F32 = ir.IntType(64), ir.IntType(32), ir.FloatType()
LINE = 16  # floats in a cache line


@dataclass(frozen=True)
class Processor:
    lanes: int  # floats in a vector register
    registers: int

    @staticmethod
    @cache
    def here() -> "Processor":
        features = binding.get_host_cpu_features()
        if features.get("avx512f"):
            return Processor(16, 32)
        return Processor(
            8 if features.get("avx2") else 4, 32 if platform.machine().lower() in ("arm64", "aarch64") else 16
        )


@dataclass(frozen=True)
class Int:
    code: "Code"
    value: Any

    def _apply(self, operation: str, other: "Int | int") -> "Int":
        return Int(self.code, getattr(self.code.builder, operation)(self.value, self.code.int(other).value))

    def __add__(self, other: "Int | int") -> "Int":
        return self._apply("add", other)

    def __sub__(self, other: "Int | int") -> "Int":
        return self._apply("sub", other)

    def __mul__(self, other: "Int | int") -> "Int":
        return self._apply("mul", other)

    def __floordiv__(self, other: "Int | int") -> "Int":
        return self._apply("udiv", other)

    def __lt__(self, other: "Int | int") -> "Int":
        """1 or 0."""
        builder = self.code.builder
        return Int(self.code, builder.zext(builder.icmp_signed("<", self.value, self.code.int(other).value), I64))

    def at_most(self, limit: "Int | int") -> "Int":
        return (self - limit) * (self < limit) + limit

    def spread(self) -> Any:
        """As a float, in every lane."""
        return self.code.spread(self.code.builder.sitofp(self.value, F32))

    def floats(self) -> "Pointer":
        """The floats at this address."""
        return Pointer(self.code, self.code.builder.inttoptr(self.value, F32.as_pointer()))

    def int_at(self, index: "Int | int") -> "Int":
        """One of the 64-bit integers at this address."""
        builder = self.code.builder
        return Int(self.code, builder.load(builder.inttoptr((self + self.code.int(index) * 8).value, I64.as_pointer())))


@dataclass(frozen=True)
class Pointer:
    """To floats. Indexing reads or writes a whole vector."""

    code: "Code"
    value: Any

    def __add__(self, offset: Int | int) -> "Pointer":
        return Pointer(self.code, self.code.builder.gep(self.value, [self.code.int(offset).value]))

    def _vector(self, offset: Int | int) -> Any:
        return self.code.builder.bitcast((self + offset).value, self.code.vector.as_pointer())

    def __getitem__(self, offset: Int | int) -> Any:
        return self.code.builder.load(self._vector(offset), align=4)

    def __setitem__(self, offset: Int | int, vector: Any) -> None:
        self.code.builder.store(vector, self._vector(offset), align=4)

    def put(self, vector: Any) -> None:
        """Write the first lane alone."""
        self.code.builder.store(self.code.builder.extract_element(vector, I32(0)), self.value)

    def prefetch(self, count: int) -> None:
        """Ask for the next `count` floats to be brought near, for writing. The address need not be valid."""
        for offset in range(0, count, LINE):
            self.code.call("llvm.prefetch.p0", ir.VoidType(), (self + offset).value, I32(1), I32(2), I32(1))

    def spread(self) -> Any:
        """The one float here, in every lane."""
        return self.code.spread(self.code.builder.load(self.value))


class Variable:
    def __init__(self, code: "Code", start: Any) -> None:
        self.code, self.is_int = code, isinstance(start, Int | int)
        self.slot = code.entry.alloca(I64 if self.is_int else code.vector)
        self.set(start)

    def get(self) -> Any:
        value = self.code.builder.load(self.slot)
        return Int(self.code, value) if self.is_int else value

    def set(self, value: Any) -> None:
        self.code.builder.store(self.code.int(value).value if self.is_int else value, self.slot)


class Code:
    """One function. Its `arguments` are a Pointer for each array of floats, and an Int for a number or an address."""

    def __init__(self, processor: Processor, signature: Signature) -> None:
        self.processor, self.lanes, self.signature = processor, processor.lanes, signature
        self.vector = ir.VectorType(F32, self.lanes)
        self.module = ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [I64.as_pointer()]), "run")
        self.entry = ir.IRBuilder(self.function.append_basic_block())
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        packed = Int(self, self.builder.ptrtoint(self.function.args[0], I64))
        self.arguments: dict[str, Any] = {}
        for index, (name, array) in enumerate(signature.items()):
            value = packed.int_at(index)
            self.arguments[name] = value.floats() if array and array.dtype == torch.float32 else value

    def int(self, value: "Int | int") -> Int:
        return value if isinstance(value, Int) else Int(self, I64(value))

    def constant(self, value: float) -> Any:
        return self.vector([value] * self.lanes)

    def spread(self, value: Any) -> Any:
        first = self.builder.insert_element(self.vector(None), value, I32(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(I32, self.lanes)(None))

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.call(f"llvm.fmuladd.v{self.lanes}f32", self.vector, a, b, c)

    def call(self, name: str, result: Any, *operands: Any) -> Any:
        """One of LLVM's own functions."""
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        return self.builder.call(self.module.globals.get(name) or ir.Function(self.module, kind, name), operands)

    def fill(self, target: Pointer, source: Pointer | None, count: Any, factor: Pointer | None = None) -> None:
        """target = source × factor, over `count` floats. No source is zeros."""
        with self.for_(count, self.lanes) as at:
            value = source[at] if source else self.constant(0)
            target[at] = self.builder.fmul(value, factor[at]) if factor else value

    def add_to(self, target: Pointer, source: Pointer, count: Any) -> None:
        with self.for_(count, self.lanes) as at:
            target[at] = self.builder.fadd(target[at], source[at])

    def larger(self, a: Any, b: Any) -> Any:
        return self.where(a, ">", b, a, b)

    def across(self, vector: Any, join: Callable[[Any, Any], Any]) -> Any:
        """All the lanes joined into one value, in every lane."""
        for bit in range(self.lanes.bit_length() - 1):
            partners = ir.VectorType(I32, self.lanes)([lane ^ 1 << bit for lane in range(self.lanes)])
            vector = join(vector, self.builder.shuffle_vector(vector, vector, partners))
        return vector

    def transpose(self, vectors: list[Any]) -> list[Any]:
        """Of a square of lanes. Each round interleaves the vectors of its upper half with those of its lower."""
        half, indices = self.lanes // 2, ir.VectorType(I32, self.lanes)
        zips = [
            indices([start + lane // 2 + lane % 2 * self.lanes for lane in range(self.lanes)]) for start in (0, half)
        ]
        for _ in range(self.lanes.bit_length() - 1):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [self.builder.shuffle_vector(upper, lower, order) for upper, lower in pairs for order in zips]
        return vectors

    def power_of_two(self, rounded: Any) -> Any:
        """2ⁿ, from a float whose lowest bits hold n + 127."""
        whole = ir.VectorType(I32, self.lanes)
        shifted = self.builder.shl(self.builder.bitcast(rounded, whole), whole([23] * self.lanes))
        return self.builder.bitcast(shifted, self.vector)

    def where(self, a: Any, comparison: str, b: Any, then: Any, otherwise: Any) -> Any:
        """`b` is a vector or a number. A NaN fails every comparison, so it takes `otherwise`."""
        b = self.constant(b) if isinstance(b, int | float) else b
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), then, otherwise)

    @contextmanager
    def while_(self, condition: Callable[[], Int]) -> Iterator[None]:
        test, body, after = (self.function.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(self.builder.icmp_signed("!=", condition().value, I64(0)), body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    @contextmanager
    def if_(self, condition: Int) -> Iterator[None]:
        with self.builder.if_then(self.builder.icmp_signed("!=", condition.value, I64(0))):
            yield

    @contextmanager
    def for_(self, stop: Any, step: Any = 1, start: Any = 0) -> Iterator[Int]:
        index = Variable(self, start)
        with self.while_(lambda: index.get() < stop):
            yield index.get()
            index.set(index.get() + step)

    @contextmanager
    def each_part(self) -> Iterator[Int]:
        """This thread's share of the parts, whose number is the argument "parts".

        The shares are the runs that PyTorch's own loops give each thread, so that a core goes on with its own data.
        """
        parts, thread, threads = self.arguments["parts"], self.int(0), self.int(1)
        if library := openmp():
            thread, threads = (self._ask(getattr(library, f"omp_get_{name}")) for name in ("thread_num", "num_threads"))
        with self.for_((thread + 1) * parts // threads, 1, thread * parts // threads) as part:
            yield part

    def _ask(self, function: Any) -> Int:
        address = I64(ctypes.cast(function, ctypes.c_void_p).value)
        callee = self.builder.inttoptr(address, ir.FunctionType(I32, []).as_pointer())
        return Int(self, self.builder.sext(self.builder.call(callee, []), I64))

    def compile(self) -> "Compiled":
        self.builder.ret_void()
        self.entry.branch(self.function.blocks[1])
        legacy = binding.llvm_version_info < (16,)  # llvmlite 0.44, which Colab has
        if legacy:
            binding.initialize()
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
            binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=2, jit=True
        )
        module = binding.parse_assembly(str(self.module))
        passes = binding.create_module_pass_manager() if legacy else binding.create_new_module_pass_manager()
        passes.add_sroa_pass()  # variables become registers; the code is already as it should run
        if legacy:
            passes.run(module)
        else:
            passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
        engine = binding.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("run"))
        return Compiled(engine, run, self.signature)


@dataclass(frozen=True)
class Compiled:
    engine: Any  # owns the machine code
    run: Any
    signature: Signature

    def __call__(self, **arguments: Any) -> None:
        packed = pack(self.signature, arguments)
        if arguments.get("parts", 1) > 1:
            run_on_all(self.run, packed)
        else:
            self.run(packed)
