"""What a kernel is: a description of some work, from which code is generated.

A kernel is a frozen dataclass. The plain numbers in its fields are compiled in, and the symbolic sizes (addresses
among them) become arguments. So kernels that differ only in symbolic sizes share one compiled function.

A kernel's methods call the `KernelCode` that they write to `k`. The sizes of a GEMM are `dim_m`, `dim_n` and `dim_k`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from upcreek.backends.cpu.native.code import Code
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.native.values import FLOAT32, INT32, INT64, UINT8, Index, Pointer, SimdValue
from upcreek.ir import DType, Size
from upcreek.ir.sizes import Expression
from upcreek.runtime.views import Address, Axis

MAX_ARGUMENTS = 510
_FLUSH_TO_ZERO = 1 << 15


@dataclass(frozen=True)
class Work:
    """How much a kernel has to do."""

    items: Size
    """Work items, which any thread may do, in any order. No result may depend on which thread does which."""
    flops: Size
    bytes: Size
    """What it must read and write at least."""
    scratch: Size = 0
    """The bytes of private memory that each thread needs."""
    serial_steps: Size = 0
    """Scalar operations, which take about a cycle each."""


@dataclass(frozen=True, eq=False)
class Kernel:
    flushes_denormals: ClassVar[bool] = False
    """Whether results below 1e-38 may be zero. Trained networks have many, and they are slow on some processors."""

    @property
    def work(self) -> Work:
        raise NotImplementedError

    def generate(self, k: KernelCode) -> None:
        """Write the code that does the work items from `k.start` to `k.stop`. It may use nothing but the fields."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        """What a profile calls it."""
        return type(self).__name__

    @cached_property
    def signature(self) -> tuple[str, tuple[Expression, ...]]:
        """Text that is the same for kernels that share their code, and the arguments that the code takes."""
        arguments: dict[Expression, int] = {}
        return _describe(self, arguments), tuple(arguments)

    def code(self, target: Target, name: str) -> Code:
        k = KernelCode(target, name, self.signature[1])
        if self.flushes_denormals and target.architecture == "x86_64":
            k.flush_denormals()
        self.generate(k)
        k.leave(0)
        return k


class KernelCode(Code):
    """The function `(arguments, start, stop, scratch, previous)`. It returns 0, or 1 from `fail`.

    Unless `previous` is negative, the scratch memory is as that work item of the same call left it.
    """

    def __init__(self, target: Target, name: str, arguments: Sequence[Expression]) -> None:
        parameters = {"arguments": "ptr", "start": "i64", "stop": "i64", "scratch": "ptr noalias", "previous": "i64"}
        super().__init__(target, name, parameters)
        self.start, self.stop, self.previous = (
            SimdValue(self, INT64, 1, f"%{n}") for n in ("start", "stop", "previous")
        )
        self.scratch = Pointer(self, FLOAT32, "%scratch")
        self._callers_mode: Pointer | None = None
        self._free_scratch = self.scratch.to(UINT8)
        self._table = Pointer(self, INT64, "%arguments")
        self._arguments = {size: self._table[position] for position, size in enumerate(arguments)}

    def size(self, size: Size) -> Index:
        """The value of a size. A symbolic one must appear, as that exact expression, in one of the kernel's fields."""
        return self._arguments[size] if isinstance(size, Expression) else size

    def sizes(self, sizes: Sequence[Size]) -> list[Index]:
        return [self.size(size) for size in sizes]

    def pointer(self, address: Address) -> Pointer:
        return self.at(self.index(self.size(address.byte)), address.dtype)

    def allocate_scratch(self, dtype: DType, count: Index) -> Pointer:
        """The next part of the scratch memory. Each may take up to 64 bytes more, to start on a cache line."""
        start = self._free_scratch
        self._free_scratch = start + ((count * dtype.itemsize + 63) & -64)
        return start.to(dtype)

    def coordinates(self, index: Index, extents: Sequence[Index]) -> list[Index]:
        """The coordinates of a row-major index. The first extent is not used."""
        found = []
        for extent in reversed(extents[1:]):
            found.append(index % extent)
            index = index // extent
        return [index, *reversed(found)] if extents else []

    def offset(self, axis: Axis, index: Index) -> Index:
        """The offset, in elements, of an index along an axis of a view."""
        coordinates = self.coordinates(index, self.sizes([dim.extent for dim in axis]))
        return self.dot(coordinates, [dim.stride for dim in axis])

    def dot(self, coordinates: Sequence[Index], strides: Sequence[Size]) -> Index:
        pairs = zip(coordinates, self.sizes(strides), strict=True)
        return sum(index * stride for index, stride in pairs if isinstance(stride, SimdValue) or stride)

    def flush_denormals(self) -> None:
        self._callers_mode, mode = self.array(INT32, 1), self.array(INT32, 1)
        self.call("x86.sse.stmxcsr", "void", [self._callers_mode])
        mode[0] = self._callers_mode[0] | _FLUSH_TO_ZERO
        self.call("x86.sse.ldmxcsr", "void", [mode])

    def leave(self, result: Index) -> None:
        if self._callers_mode:
            self.call("x86.sse.ldmxcsr", "void", [self._callers_mode])
        super().leave(result)

    def fail(self, condition: SimdValue, detail: Index = 0) -> None:
        """Stop the run where the condition holds. `detail` goes into the message that the call was given."""
        with self.when(condition):
            self._table[-1] = self.index(detail)
            self.leave(1)


def _describe(thing: Any, arguments: dict[Expression, int]) -> str:
    if thing is None or isinstance(thing, int | float | str):
        return repr(thing)
    if isinstance(thing, Expression):
        return f"${arguments.setdefault(thing, len(arguments))}"
    if isinstance(thing, tuple):
        return f"({','.join([_describe(item, arguments) for item in thing])})"
    if isinstance(thing, np.dtype):
        return thing.str
    assert is_dataclass(thing), f"a kernel cannot hold {thing!r}"
    return type(thing).__name__ + _describe(tuple([getattr(thing, item.name) for item in fields(thing)]), arguments)
