"""Kernels that make, check and follow indices."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.lanes import any_lane, register_lanes, true_lanes
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.prefetcher import CACHE_LINE
from upcreek.backends.cpu.native.values import INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Size
from upcreek.ir.sizes import ceil_divide, maximum
from upcreek.runtime.views import Address, Axis

_ELEMENTS_PER_ITEM = 4096
_SEARCHES_PER_ITEM = 256
_COLUMNS_PER_ITEM = 256
_UNROLLED_VECTORS = 4
_ROWS_AHEAD = 4
"""An embedding's rows are far apart and seldom in the cache, so they are prefetched this far ahead."""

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


def _elements_of_items(k: KernelCode, count: Size, per_item: int) -> Iterator[Index]:
    return k.range(k.start * per_item, k.minimum(k.stop * per_item, k.size(count)))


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
        """A failure reports the first bad index, whichever one this thread found."""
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

    A work item is a chunk of indices. With no tables there are still work items, since the indices must be checked.
    """

    source: Address
    tables: Size
    table_axis: Axis
    row_axis: Axis
    width: Size
    indices: Indices
    output: Address

    title = "gather"

    @property
    def _chunk_size(self) -> int:
        return max(_ELEMENTS_PER_ITEM // max(self.width, 4), 1) if isinstance(self.width, int) else 16

    @property
    def work(self) -> Work:
        rows = self.tables * self.indices.count
        items = maximum(self.tables, 1) * ceil_divide(self.indices.count, self._chunk_size)
        return Work(items, 0, rows * (2 * self.width * self.output.dtype.itemsize + 8), serial_steps=2 * rows)

    def generate(self, k: KernelCode) -> None:
        count, width, chunk_size = k.size(self.indices.count), k.size(self.width), self._chunk_size
        for item in k.range(k.start, k.stop):
            table, chunk = k.coordinates(item, [0, k.maximum((count + (chunk_size - 1)) // chunk_size, 1)])
            for position in k.range(chunk * chunk_size, k.minimum(chunk * chunk_size + chunk_size, count)):
                index = self.indices.checked(k, position)
                with k.when(k.size(self.tables) > 0):
                    source = k.pointer(self.source) + k.offset(self.table_axis, table)
                    row = source + k.offset(self.row_axis, index)
                    later = self.indices.unchecked(k, k.minimum(position + _ROWS_AHEAD, count - 1))
                    ahead = source + k.offset(self.row_axis, later)
                    output = k.pointer(self.output) + (table * count + position) * width
                    for offset, mask in k.vectors(width, register_lanes(k, self.output.dtype)):
                        if mask == TailMask(k.target.lanes):
                            (ahead + offset).prefetch()
                        (output + offset).store((row + offset).load(mask), mask)


@dataclass(frozen=True, eq=False)
class LookupSumKernel(Kernel):
    """From a table [entries, slots, columns] and indices [rows, slots], the sum over s of `table[indices[row, s], s]`.

    A work item is a row. The indices were computed from others that have been checked.
    """

    table: Address
    slots: int
    columns: int
    indices: Address
    rows: Size
    epilogue: Epilogue
    output: Matrix

    @property
    def title(self) -> str:
        return f"lookup {self.slots} x {self.columns}"

    @property
    def work(self) -> Work:
        elements = self.rows * self.columns
        moved = elements * (self.slots + 1) * self.table.dtype.itemsize
        return Work(self.rows, elements * (self.slots + self.epilogue.flops), moved)

    def generate(self, k: KernelCode) -> None:
        def entry(row: Index, slot: Index) -> Pointer:
            number = k.pointer(self.indices)[row * self.slots + slot]
            return k.pointer(self.table) + (number * self.slots + slot) * self.columns

        for row in k.range(k.start, k.stop):
            later = k.minimum(row + _ROWS_AHEAD, k.size(self.rows) - 1)
            (operands,) = self.epilogue.rows(k, row, 1)
            for column, mask in k.vectors(self.columns, _UNROLLED_VECTORS * k.target.lanes):
                total = k.variable(k.constant(0, self.table.dtype, mask.lanes))
                for slot in k.range(self.slots):
                    total.value += (entry(row, slot) + column).load(mask)
                    for offset in range(0, mask.lanes, CACHE_LINE // self.table.dtype.itemsize):
                        (entry(later, slot) + column + offset).prefetch(1)
                result = self.epilogue.for_column(k, column, mask)(total.value, operands)
                self.output.store(k, self.output.row(k, row), column, mask, result)


@dataclass(frozen=True, eq=False)
class ScatterRows(Kernel):
    """Combines rows of updates into a dense matrix. A work item is a band of columns, so updates apply in order."""

    combine: str
    updates: Matrix
    width: Size
    indices: Indices
    output: Address

    title = "scatter"

    @property
    def work(self) -> Work:
        elements, items = self.indices.count * self.width, maximum(ceil_divide(self.width, _COLUMNS_PER_ITEM), 1)
        return Work(items, elements, 3 * elements * self.output.dtype.itemsize, serial_steps=2 * self.indices.count)

    def generate(self, k: KernelCode) -> None:
        width, dtype = k.size(self.width), self.output.dtype
        combine = (_BOOLEAN_COMBINATIONS if dtype.kind == "b" else _COMBINATIONS).get(self.combine)
        whole = isinstance(width, int) and width <= _COLUMNS_PER_ITEM
        first = 0 if whole else k.start * _COLUMNS_PER_ITEM
        columns = width if whole else k.minimum(k.stop * _COLUMNS_PER_ITEM, width) - first
        for position in k.range(k.size(self.indices.count)):
            target = k.pointer(self.output) + self.indices.checked(k, position) * width + first
            row = self.updates.row(k, position)
            for offset, mask in k.vectors(columns, register_lanes(k, dtype)):
                update = self.updates.load(k, row, first + offset, mask)
                (target + offset).store(combine((target + offset).load(mask), update) if combine else update, mask)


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
class SearchSortedKernel(Kernel):
    """A binary search for each value among sorted edges. NaN comes last."""

    edges: Address
    edge_count: Size
    values: Address
    count: Size
    right: bool
    output: Address

    title = "search"

    @property
    def work(self) -> Work:
        return Work(ceil_divide(self.count, _SEARCHES_PER_ITEM), 0, 16 * self.count, serial_steps=16 * self.count)

    def generate(self, k: KernelCode) -> None:
        for position in _elements_of_items(k, self.count, _SEARCHES_PER_ITEM):
            k.pointer(self.output)[position] = self._insertion_point(k, k.pointer(self.values)[position])

    def _insertion_point(self, k: KernelCode, value: SimdValue) -> SimdValue:
        def less(a: SimdValue, b: SimdValue) -> SimdValue:
            return (a < b) | (b.differs(b) & a.equals(a))

        edges, count = k.pointer(self.edges), k.size(self.edge_count)
        return bisect(k, edges, count, lambda edge: ~less(value, edge) if self.right else less(edge, value))


@dataclass(frozen=True, eq=False)
class IotaKernel(Kernel):
    """Writes 0, 1, 2 and so on."""

    count: Size
    output: Address

    title = "iota"

    @property
    def work(self) -> Work:
        return Work(ceil_divide(self.count, _ELEMENTS_PER_ITEM), 0, 8 * self.count)

    def generate(self, k: KernelCode) -> None:
        first = k.start * _ELEMENTS_PER_ITEM
        count = k.minimum(k.stop * _ELEMENTS_PER_ITEM, k.size(self.count)) - first
        for offset, mask in k.vectors(count, register_lanes(k, INT64)):
            (k.pointer(self.output) + first + offset).store(k.lane_numbers(INT64, mask.lanes) + (first + offset), mask)


@dataclass(frozen=True, eq=False)
class NonZeroKernel(Kernel):
    """Lists where a condition is true, and writes how many such elements there are to `total`."""

    condition: Address
    count: Size
    output: Address
    total: Address

    title = "non-zero"

    @property
    def work(self) -> Work:
        return Work(1, 0, 9 * self.count)

    def generate(self, k: KernelCode) -> None:
        found = k.variable(0)
        for offset, mask in k.vectors(k.size(self.count), 16):
            for lane in true_lanes((k.pointer(self.condition) + offset).load(mask)):
                k.pointer(self.output)[found.value] = lane + offset
                found.value += 1
        k.pointer(self.total)[0] = found.value


@dataclass(frozen=True, eq=False)
class AllTrue(Kernel):
    """Fails unless every element of a condition is true."""

    condition: Address
    count: Size

    title = "ensure"

    @property
    def work(self) -> Work:
        return Work(1, 0, self.count)

    def generate(self, k: KernelCode) -> None:
        for offset, mask in k.vectors(k.size(self.count), 16):
            k.fail(any_lane(~(k.pointer(self.condition) + offset).load(mask) & mask.predicate(k)))
