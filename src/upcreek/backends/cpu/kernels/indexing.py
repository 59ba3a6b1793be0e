"""Kernels that make, check and follow indices."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.lanes import any_lane, true_lanes
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType, Size
from upcreek.ir.sizes import ceil_divide, maximum
from upcreek.runtime.views import Address, Axis

_ELEMENTS_PER_UNIT = 4096
_SEARCHES_PER_UNIT = 256
_COLUMNS_PER_UNIT = 256
_VECTORS_ACROSS = 4
_LINE_BYTES = 64
_ROWS_AHEAD = 4
"""An embedding's rows are far apart and seldom in the cache, so they are asked for this early."""

_COMBINATIONS: dict[str, Callable[[SimdValue, SimdValue], SimdValue]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "maximum": functions.maximum,
    "minimum": functions.minimum,
}
_BOOLEAN_COMBINATIONS = {
    "add": operator.or_,
    "multiply": operator.and_,
    "maximum": operator.or_,
    "minimum": operator.and_,
}


def register_lanes(k: KernelCode, dtype: DType) -> int:
    return k.target.lanes * 4 // max(dtype.itemsize, 4)


def _own_elements(k: KernelCode, count: Size, per_unit: int) -> Iterator[Index]:
    return k.range(k.start * per_unit, k.minimum(k.stop * per_unit, k.size(count)))


@dataclass(frozen=True, eq=False)
class Indices:
    """Numbers, `step` apart, that must each lie in [0, limit)."""

    address: Address
    step: Size
    count: Size
    limit: Size

    def unchecked(self, k: KernelCode, position: Index) -> SimdValue:
        return k.pointer(self.address)[k.dot([position], [self.step])]

    def checked(self, k: KernelCode, position: Index) -> SimdValue:
        """A failure tells of the first bad index, whichever one this thread met."""
        index, limit = self.unchecked(k, position), k.size(self.limit)
        with k.when(~index.within(limit)):
            for earlier in k.range(position):
                other = self.unchecked(k, earlier)
                k.fail(~other.within(limit), other)
            k.fail(~index.within(limit), index)
        return index


@dataclass(frozen=True, eq=False)
class GatherRows(Kernel):
    """For each of `tables`, copies the rows of `width` adjacent elements that the indices name.

    A unit is a stretch of indices. With no tables there are still units, since the indices must be checked.
    """

    source: Address
    tables: Size
    table_places: Axis
    row_places: Axis
    width: Size
    indices: Indices
    output: Address

    title = "gather"

    @property
    def _stretch(self) -> int:
        return max(_ELEMENTS_PER_UNIT // max(self.width, 4), 1) if isinstance(self.width, int) else 16

    @property
    def work(self) -> Work:
        rows = self.tables * self.indices.count
        units = maximum(self.tables, 1) * ceil_divide(self.indices.count, self._stretch)
        return Work(units, 0, rows * (2 * self.width * self.output.dtype.itemsize + 8), serial_steps=2 * rows)

    def generate(self, k: KernelCode) -> None:
        count, width, stretch = k.size(self.indices.count), k.size(self.width), self._stretch
        for unit in k.range(k.start, k.stop):
            table, number = k.coordinates(unit, [0, k.maximum((count + (stretch - 1)) // stretch, 1)])
            for position in k.range(number * stretch, k.minimum(number * stretch + stretch, count)):
                index = self.indices.checked(k, position)
                with k.when(k.size(self.tables) > 0):
                    source = k.pointer(self.source) + k.offset(self.table_places, table)
                    row = source + k.offset(self.row_places, index)
                    later = self.indices.unchecked(k, k.minimum(position + _ROWS_AHEAD, count - 1))
                    ahead = source + k.offset(self.row_places, later)
                    output = k.pointer(self.output) + (table * count + position) * width
                    for offset, span in k.vectors(width, register_lanes(k, self.output.dtype)):
                        if span == TailMask(k.target.lanes):
                            (ahead + offset).prefetch()
                        (output + offset).store((row + offset).load(span), span)


@dataclass(frozen=True, eq=False)
class SumRows(Kernel):
    """Each row of `places` numbers adds up an entry for each, from a table [entries, places, columns].

    A unit is a row. The numbers were made from indices that have been checked.
    """

    table: Address
    places: int
    columns: int
    numbers: Address
    rows: Size
    epilogue: Epilogue
    output: Matrix

    @property
    def title(self) -> str:
        return f"lookup {self.places} x {self.columns}"

    @property
    def work(self) -> Work:
        elements = self.rows * self.columns
        moved = elements * (self.places + 1) * self.table.dtype.itemsize
        return Work(self.rows, elements * (self.places + self.epilogue.flops), moved)

    def generate(self, k: KernelCode) -> None:
        def entry(row: Index, place: Index) -> Pointer:
            number = k.pointer(self.numbers)[row * self.places + place]
            return k.pointer(self.table) + (number * self.places + place) * self.columns

        for row in k.range(k.start, k.stop):
            later, (operands,) = k.minimum(row + _ROWS_AHEAD, k.size(self.rows) - 1), self.epilogue.rows(k, row, 1)
            for column, span in k.vectors(self.columns, _VECTORS_ACROSS * k.target.lanes):
                total = k.variable(k.constant(0, self.table.dtype, span.lanes))
                for place in k.range(self.places):
                    total.value += (entry(row, place) + column).load(span)
                    for line in range(0, span.lanes, _LINE_BYTES // self.table.dtype.itemsize):
                        (entry(later, place) + column + line).prefetch(1)
                result = self.epilogue.for_column(k, column, span)(total.value, operands)
                self.output.store(k, self.output.row(k, row), column, span, result)


@dataclass(frozen=True, eq=False)
class ScatterRows(Kernel):
    """Combines rows of updates into a dense matrix. A unit is a band of columns, so that rows meet in their order."""

    combine: str
    updates: Matrix
    width: Size
    indices: Indices
    output: Address

    title = "scatter"

    @property
    def work(self) -> Work:
        elements, units = self.indices.count * self.width, maximum(ceil_divide(self.width, _COLUMNS_PER_UNIT), 1)
        return Work(units, elements, 3 * elements * self.output.dtype.itemsize, serial_steps=2 * self.indices.count)

    def generate(self, k: KernelCode) -> None:
        width, dtype = k.size(self.width), self.output.dtype
        combine = (_BOOLEAN_COMBINATIONS if dtype.kind == "b" else _COMBINATIONS).get(self.combine)
        whole = isinstance(width, int) and width <= _COLUMNS_PER_UNIT
        first = 0 if whole else k.start * _COLUMNS_PER_UNIT
        columns = width if whole else k.minimum(k.stop * _COLUMNS_PER_UNIT, width) - first
        for position in k.range(k.size(self.indices.count)):
            target = k.pointer(self.output) + self.indices.checked(k, position) * width + first
            row = self.updates.row(k, position)
            for offset, span in k.vectors(columns, register_lanes(k, dtype)):
                update = self.updates.load(k, row, first + offset, span)
                (target + offset).store(combine((target + offset).load(span), update) if combine else update, span)


def bisect(k: KernelCode, edges: Pointer, count: Index, is_before: Callable[[SimdValue], SimdValue]) -> SimdValue:
    """How many edges come before a value. The steps depend on the count alone, so no branch is mispredicted."""
    low, left = k.variable(0), k.variable(count)
    with k.when(count > 0):
        with k.loop() as loop:
            half = left.value >> 1
            loop.leave_if(half.equals(0))
            low.value += half & -is_before(edges[low.value + half]).to(INT64)
            left.value -= half
        low.value += is_before(edges[low.value]).to(INT64)
    return low.value


@dataclass(frozen=True, eq=False)
class Search(Kernel):
    """Finds the place of each value among rising edges. NaN comes last."""

    edges: Address
    edge_count: Size
    values: Address
    count: Size
    right: bool
    output: Address

    title = "search"

    @property
    def work(self) -> Work:
        return Work(ceil_divide(self.count, _SEARCHES_PER_UNIT), 0, 16 * self.count, serial_steps=16 * self.count)

    def generate(self, k: KernelCode) -> None:
        for position in _own_elements(k, self.count, _SEARCHES_PER_UNIT):
            k.pointer(self.output)[position] = self._place(k, k.pointer(self.values)[position])

    def _place(self, k: KernelCode, value: SimdValue) -> SimdValue:
        def less(a: SimdValue, b: SimdValue) -> SimdValue:
            return (a < b) | (b.differs(b) & a.equals(a))

        edges, count = k.pointer(self.edges), k.size(self.edge_count)
        return bisect(k, edges, count, lambda edge: ~less(value, edge) if self.right else less(edge, value))


@dataclass(frozen=True, eq=False)
class Count(Kernel):
    """Writes 0, 1, 2 and so on."""

    count: Size
    output: Address

    title = "iota"

    @property
    def work(self) -> Work:
        return Work(ceil_divide(self.count, _ELEMENTS_PER_UNIT), 0, 8 * self.count)

    def generate(self, k: KernelCode) -> None:
        first = k.start * _ELEMENTS_PER_UNIT
        count = k.minimum(k.stop * _ELEMENTS_PER_UNIT, k.size(self.count)) - first
        for offset, span in k.vectors(count, register_lanes(k, INT64)):
            (k.pointer(self.output) + first + offset).store(k.lane_numbers(INT64, span.lanes) + (first + offset), span)


@dataclass(frozen=True, eq=False)
class TruePositions(Kernel):
    """Lists where a mask is true, and writes how many such places there are to `total`."""

    mask: Address
    count: Size
    output: Address
    total: Address

    title = "non-zero"

    @property
    def work(self) -> Work:
        return Work(1, 0, 9 * self.count)

    def generate(self, k: KernelCode) -> None:
        found = k.variable(0)
        for offset, span in k.vectors(k.size(self.count), 16):
            for lane in true_lanes((k.pointer(self.mask) + offset).load(span)):
                k.pointer(self.output)[found.value] = lane + offset
                found.value += 1
        k.pointer(self.total)[0] = found.value


@dataclass(frozen=True, eq=False)
class AllTrue(Kernel):
    """Fails unless every element of a mask is true."""

    mask: Address
    count: Size

    title = "ensure"

    @property
    def work(self) -> Work:
        return Work(1, 0, self.count)

    def generate(self, k: KernelCode) -> None:
        for offset, span in k.vectors(k.size(self.count), 16):
            k.fail(any_lane(~(k.pointer(self.mask) + offset).load(span) & span.mask(k)))
