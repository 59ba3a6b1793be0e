"""Loops for the kernels that work along one axis of a tensor, which they see as [outer, length, inner].

A line is the `length` elements at one outer and one inner index. With an `inner` of 1, a vector holds adjacent elements
of one line. Otherwise the inner axis is vectorised, with a lane for each line. A kernel is written once for both cases:
a line's statistic, such as its sum, is a scalar in the first and a vector in the second.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.functions import FLOAT64
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType, Size, same
from upcreek.ir.sizes import ceil_divide

ACCUMULATORS = 4
"""Independent accumulators in a reduction, so that an addition need not wait for the one before it."""
_MAX_FLOAT32_ADDITIONS = 128
"""How many elements one float32 lane adds up before its sum moves to a float64, which keeps long sums accurate."""
_GROUP_LINES, _GROUP_ELEMENTS = 16, 2048

Element = Callable[[Index, TailMask], SimdValue]
Combine = Callable[[SimdValue, SimdValue], SimdValue]


@dataclass(frozen=True, eq=False)
class Lines:
    outer: Size
    length: Size
    inner: Size
    lanes: int
    """How many lines a work item has, where the inner axis is vectorised."""

    @property
    def vectorizes_inner(self) -> bool:
        return not same(self.inner, 1)

    @property
    def size(self) -> Size:
        return self.outer * self.length * self.inner

    @property
    def items(self) -> Size:
        return self.outer * (ceil_divide(self.inner, self.lanes) if self.vectorizes_inner else 1)

    @property
    def group_elements(self) -> Size:
        """The scratch memory for a group of lines, each of them `padded`."""
        if self.vectorizes_inner:
            return self.length * self.lanes
        return self.length + _GROUP_ELEMENTS + _GROUP_LINES * self.lanes

    def each(self, k: KernelCode) -> LineGroup:
        """The lines of the work items from `k.start` to `k.stop`."""
        return LineGroup(self, k, k.start, k.stop)

    def groups(self, k: KernelCode, start: Index, stop: Index) -> Iterator[LineGroup]:
        """The lines of some work items, in groups that fit in L1.

        Each pass over a short line ends in a long chain of dependent instructions. A kernel that takes a whole group
        through one pass before the next lets the processor overlap those chains.
        """
        count = (
            1 if self.vectorizes_inner else k.minimum(_GROUP_ELEMENTS // (k.size(self.length) + 1) + 1, _GROUP_LINES)
        )
        for first in k.range(start, stop, count):
            yield LineGroup(self, k, first, k.minimum(first + count, stop))


@dataclass(frozen=True)
class LineGroup:
    """Consecutive work items. Iterating writes a loop over their lines."""

    lines: Lines
    k: KernelCode
    start: Index
    stop: Index

    def __iter__(self) -> Iterator[Line]:
        k, lanes = self.k, self.lines.lanes
        length, inner = k.sizes([self.lines.length, self.lines.inner])
        for slot in k.range(self.stop - self.start):
            item = self.start + slot
            if not self.lines.vectorizes_inner:
                yield Line(k, slot, item, 0, None, 0, length)
            elif isinstance(inner, int) and inner <= lanes:
                yield Line(k, slot, item, 0, TailMask.of(max(inner, 1)), 0, length)
            else:
                outer, block = k.coordinates(item, [0, (inner + (lanes - 1)) // lanes])
                column, rest = block * lanes, inner % lanes
                for is_full in k.either(True if isinstance(rest, int) and not rest else column + lanes <= inner):
                    tail_mask = TailMask.of(rest) if isinstance(rest, int) and rest else TailMask(lanes, rest)
                    yield Line(k, slot, outer, column, TailMask(lanes) if is_full else tail_mask, 0, length)


class Statistics:
    """A number for each line of a group, kept from one pass to the next."""

    def __init__(self, k: KernelCode, lines: Lines, dtype: DType) -> None:
        self._numbers = k.array(dtype, lines.lanes if lines.vectorizes_inner else _GROUP_LINES)

    def __getitem__(self, line: Line) -> SimdValue:
        return (self._numbers + line.slot).load(TailMask(line.lanes))

    def __setitem__(self, line: Line, value: SimdValue) -> None:
        (self._numbers + line.slot).store(value)


@dataclass(frozen=True)
class StridedPointer:
    """Addresses the elements of a line in one tensor, which are `step` apart."""

    start: Pointer
    step: Index

    def load(self, position: Index, mask: TailMask) -> SimdValue:
        return (self.start + position * self.step).load(mask)

    def store(self, position: Index, mask: TailMask, value: SimdValue) -> None:
        (self.start + position * self.step).store(value, mask)

    def squared_distance(self, centre: SimdValue) -> Element:
        def element(position: Index, mask: TailMask) -> SimdValue:
            distance = self.load(position, mask) - centre
            return distance * distance

        return element


@dataclass(frozen=True)
class Line:
    """`count` positions from `first` on, of one line or, with a `mask`, of a line for each lane from `column` on."""

    k: KernelCode
    slot: Index
    """Its index in its group."""
    outer: Index
    column: Index
    mask: TailMask | None
    first: Index
    count: Index

    @property
    def lanes(self) -> int:
        """The lanes of its statistics."""
        return self.mask.lanes if self.mask else 1

    def padded(self, memory: Pointer) -> StridedPointer:
        """Its part of a group's scratch memory, padded so that no store needs a mask."""
        lanes = self.k.target.lanes
        return StridedPointer(memory + self.slot * ((self.count + (lanes - 1)) // lanes * lanes), self.lanes)

    def of(self, tensor: Matrix) -> StridedPointer:
        """The matrix has a row for each outer index, and a step from one position to the next."""
        return StridedPointer(tensor.row(self.k, self.outer) + self.column, self.k.size(tensor.step))

    def part(self, first: Index, max_length: Index) -> Line:
        return replace(self, first=self.first + first, count=self.k.minimum(self.count - first, max_length))

    def vectors(self) -> Iterator[tuple[Index, TailMask]]:
        if self.mask:
            yield from ((self.first + offset, self.mask) for offset in self.k.range(self.count))
        else:
            yield from ((self.first + offset, mask) for offset, mask in self.k.vectors(self.count))

    def positions(self, position: Index, mask: TailMask, dtype: DType) -> SimdValue:
        """The position of each lane of a vector."""
        first = self.k.index(position).to(dtype).splat(mask.lanes)
        return first if self.mask else first + self.k.lane_numbers(dtype, mask.lanes)

    def reduce(
        self, element: Element, combine: Combine, identity: SimdValue, accumulators: int = ACCUMULATORS
    ) -> SimdValue:
        """Combine the elements, in an order that depends on nothing but their number."""
        k, count = self.k, self.count
        if self.mask:
            total = k.variable(identity.splat(self.mask.lanes))
            for position, mask in self.vectors():
                total.value = combine(element(position, mask), total.value)
            return total.value
        lanes = k.target.lanes
        if isinstance(count, int):
            lanes = min(lanes, TailMask.of(max(count, 1)).lanes)
        total = k.variable(identity.splat(lanes))
        wide = accumulators * lanes  # LLVM splits a vector this wide into that many registers
        rest = self
        if accumulators > 1 and (isinstance(count, SimdValue) or count >= wide):
            done, totals = count - count % wide, k.variable(identity.splat(wide))
            with k.when(done > 0):
                for offset in k.range(0, done, wide):
                    totals.value = combine(element(self.first + offset, TailMask(wide)), totals.value)
                total.value = _reduced_to(totals.value, combine, lanes)
            rest = replace(self, first=self.first + done, count=count % wide)
        for position, mask in rest.vectors():
            value = element(position, mask).resized(lanes)
            if mask != TailMask(lanes):
                active = TailMask(lanes, mask.lanes if mask.count is None else mask.count)
                value = k.select(active.predicate(k), value, identity)
            total.value = combine(value, total.value)
        return total.value.reduce_lanes(combine)

    def sum(self, element: Element, dtype: DType, accumulators: int = ACCUMULATORS) -> SimdValue:
        k, zero = self.k, self.k.constant(0, dtype)
        block = _MAX_FLOAT32_ADDITIONS * (1 if self.mask else accumulators * k.target.lanes)
        if dtype != "float32" or (isinstance(self.count, int) and self.count <= block):
            return self.reduce(element, operator.add, zero, accumulators)
        total = k.variable(k.constant(0, FLOAT64, self.lanes))
        for first in k.range(0, self.count, block):
            total.value += self.part(first, block).reduce(element, operator.add, zero, accumulators).to(FLOAT64)
        return total.value.to(dtype)


def _reduced_to(value: SimdValue, combine: Combine, lanes: int) -> SimdValue:
    while value.lanes > lanes:
        half = value.lanes // 2
        value = combine(value.shuffle(range(half)), value.shuffle(range(half, value.lanes)))
    return value
