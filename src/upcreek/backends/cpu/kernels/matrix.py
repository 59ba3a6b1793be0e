"""A tensor seen as rows and columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.native.values import INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Size, same
from upcreek.runtime.views import Address, Axis, Dimension, View

RowFinder = Callable[[Index], Pointer]


@dataclass(frozen=True, eq=False)
class Matrix:
    """The rows may follow any pattern of a view. The columns are `step` elements apart."""

    address: Address
    rows: Axis
    step: Size

    @staticmethod
    def of(view: View) -> Matrix:
        """The last axis, which is one run, gives the columns."""
        if not view.axes:
            return Matrix(view.address, (), 0)
        return Matrix(view.address, unbounded(view.dimensions(0, -1)), view.stride(-1) if view.axes[-1] else 1)

    def row(self, k: KernelCode, index: Index) -> Pointer:
        return k.pointer(self.address) + k.offset(self.rows, index)

    @property
    def is_even(self) -> bool:
        """Whether all rows are the same distance apart."""
        return len(self.rows) <= 1

    @property
    def is_large(self) -> bool:
        """Whether no row is repeated."""
        return bool(self.rows) and not any(same(run.stride, 0) for run in self.rows)

    def finder(self, k: KernelCode, first: Index, count: Index, capacity: Index) -> RowFinder:
        """Finds any of some rows without dividing. Uneven ones are listed, in 8 bytes of scratch for each row."""
        if self.is_even:
            return partial(self.row, k)
        table, extents = k.carve(INT64, capacity), k.sizes([run.extent for run in self.rows])
        strides = [stride * self.address.dtype.itemsize for stride in k.sizes([run.stride for run in self.rows])]
        place = [k.variable(coordinate) for coordinate in k.coordinates(first, extents)]
        byte = k.variable(self.row(k, first).address())

        def step(level: int) -> None:
            place[level].value += 1
            byte.value += strides[level]
            if level:
                with k.when(place[level].value.equals(extents[level])):
                    place[level].value = 0
                    byte.value -= extents[level] * strides[level]
                    step(level - 1)

        for row in k.range(count):
            table[row] = byte.value
            step(len(place) - 1)
        return lambda row: k.at(table[row - first], self.address.dtype)

    def reads(self, k: KernelCode, first: Index) -> tuple[Pointer, int] | None:
        """Where the rows from `first` on lie, and the bytes between them, if they are simply one after another."""
        if len(self.rows) != 1 or not same(self.step, 1) or not isinstance(stride := self.rows[0].stride, int):
            return None
        return (self.row(k, first), stride * self.address.dtype.itemsize) if stride > 0 else None

    def consecutive_rows(self, k: KernelCode, first: Index, count: int) -> list[Pointer]:
        if len(self.rows) > 1:
            return [self.row(k, first + i) for i in range(count)]
        start = self.row(k, first)
        return [start + k.offset(self.rows, i) for i in range(count)]

    def load(self, k: KernelCode, row: Pointer, column: Index, span: TailMask) -> SimdValue:
        return (row + k.dot([column], [self.step])).load(span, k.size(self.step))

    def store(self, k: KernelCode, row: Pointer, column: Index, span: TailMask, term: SimdValue) -> None:
        (row + k.dot([column], [self.step])).store(term, span, k.size(self.step))


def unbounded(axis: Axis) -> Axis:
    """An axis without its outermost extent, which no offset depends on, so that more kernels are alike."""
    if all(same(run.stride, 0) for run in axis):
        return ()
    return (Dimension(0, axis[0].stride), *axis[1:])
