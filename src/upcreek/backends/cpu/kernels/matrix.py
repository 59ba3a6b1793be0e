"""A tensor seen as rows and columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.native.values import INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Size, same
from upcreek.runtime.views import Address, Axis, Dimension, View

RowLocator = Callable[[Index], Pointer]


@dataclass(frozen=True, eq=False)
class Matrix:
    """The rows are an axis of a view, so they may have several strides. The columns are `step` elements apart."""

    address: Address
    rows: Axis
    step: Size

    @staticmethod
    def of(view: View) -> Matrix:
        """The last axis, which has one stride, gives the columns."""
        if not view.axes:
            return Matrix(view.address, (), 0)
        return Matrix(
            view.address, without_outer_extent(view.dimensions(0, -1)), view.stride(-1) if view.axes[-1] else 1
        )

    def row(self, k: KernelCode, index: Index) -> Pointer:
        return k.pointer(self.address) + k.offset(self.rows, index)

    @property
    def has_uniform_rows(self) -> bool:
        """Whether all rows are the same distance apart."""
        return len(self.rows) <= 1

    @property
    def has_distinct_rows(self) -> bool:
        """Whether no row is repeated."""
        return bool(self.rows) and not any(same(dim.stride, 0) for dim in self.rows)

    def row_locator(self, k: KernelCode, first: Index, count: Index, capacity: Index) -> RowLocator:
        """Gives the address of any of `count` rows from `first` on, without dividing.

        Rows that are not uniform go in an indirection buffer, which takes `capacity` pointers of scratch memory.
        """
        if self.has_uniform_rows:
            return partial(self.row, k)
        table = k.allocate_scratch(INT64, capacity)
        extents = k.sizes([dim.extent for dim in self.rows])
        strides = [stride * self.address.dtype.itemsize for stride in k.sizes([dim.stride for dim in self.rows])]
        coordinates = [k.variable(coordinate) for coordinate in k.coordinates(first, extents)]
        byte = k.variable(self.row(k, first).address())

        def increment(level: int) -> None:
            coordinates[level].value += 1
            byte.value += strides[level]
            if level:
                with k.when(coordinates[level].value.equals(extents[level])):
                    coordinates[level].value = 0
                    byte.value -= extents[level] * strides[level]
                    increment(level - 1)

        for row in k.range(count):
            table[row] = byte.value
            increment(len(coordinates) - 1)
        return lambda row: k.at(table[row - first], self.address.dtype)

    def prefetch_range(self, k: KernelCode, first: Index) -> tuple[Pointer, int] | None:
        """The address of row `first` and the bytes between rows, if the rows are contiguous and equally spaced."""
        if len(self.rows) != 1 or not same(self.step, 1) or not isinstance(stride := self.rows[0].stride, int):
            return None
        return (self.row(k, first), stride * self.address.dtype.itemsize) if stride > 0 else None

    def consecutive_rows(self, k: KernelCode, first: Index, count: int) -> list[Pointer]:
        if len(self.rows) > 1:
            return [self.row(k, first + i) for i in range(count)]
        start = self.row(k, first)
        return [start + k.offset(self.rows, i) for i in range(count)]

    def load(self, k: KernelCode, row: Pointer, column: Index, mask: TailMask) -> SimdValue:
        return (row + k.dot([column], [self.step])).load(mask, k.size(self.step))

    def store(self, k: KernelCode, row: Pointer, column: Index, mask: TailMask, value: SimdValue) -> None:
        (row + k.dot([column], [self.step])).store(value, mask, k.size(self.step))


def without_outer_extent(axis: Axis) -> Axis:
    """No offset depends on the outermost extent of an axis, so dropping it lets more kernels share their code."""
    if all(same(dim.stride, 0) for dim in axis):
        return ()
    return (Dimension(0, axis[0].stride), *axis[1:])
