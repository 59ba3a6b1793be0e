"""Kernels that combine the elements of each line: reductions, argmax and argmin, and cumulative sums."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.functions import FLOAT64
from upcreek.backends.cpu.kernels.lines import Combine, Line, Lines, Statistics, StridedPointer
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import INT32, INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType, Size, same
from upcreek.ops.reduction import extreme
from upcreek.runtime.views import Address

COLUMNS_PER_ITEM = 1024
"""Where the inner axis is vectorised, a work item keeps this many accumulators in scratch memory."""
_ROWS_AT_ONCE = 8

_COMBINE: dict[str, Combine] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": functions.maximum,
    "min": functions.minimum,
}


@dataclass(frozen=True, eq=False)
class ReduceLines(Kernel):
    """Gives [outer, parts, inner]: each line is split into `parts` of `part_length`, so that threads can share it.

    The output's type may be wider than the source's. Elements are then widened before they are summed.
    """

    kind: str
    lines: Lines
    parts: Size
    part_length: Size
    source: Matrix
    output: Address
    divisor: Size | None = None
    mean: Address | None = None
    """[outer, inner]. If it is given, the squared deviations from it are summed, for a variance."""

    @property
    def title(self) -> str:
        return "variance" if self.mean else f"reduce {self.kind}"

    @property
    def work(self) -> Work:
        work = _work_of_reading(self.lines, self.output.dtype, flops=3 if self.mean else 1)
        return replace(work, items=work.items * self.parts, scratch=8 * COLUMNS_PER_ITEM)

    @property
    def _accumulator_type(self) -> DType:
        """Floats are multiplied out of order, and in float32 one product could overflow while another reaches zero."""
        return FLOAT64 if self.output.dtype.kind == "f" and self.kind in ("sum", "prod") else self.output.dtype

    def generate(self, k: KernelCode) -> None:
        length, inner = k.sizes([self.lines.length, self.lines.inner])
        parts, part_length = k.sizes([self.parts, self.part_length])
        for item in k.range(k.start, k.stop):
            outer, part, block = k.coordinates(item, [0, parts, (inner + (COLUMNS_PER_ITEM - 1)) // COLUMNS_PER_ITEM])
            column = block * COLUMNS_PER_ITEM if self.lines.vectorizes_inner else 0
            line = Line(k, 0, outer, column, None, 0, length)
            if not same(self.parts, 1):
                line = line.part(part * part_length, part_length)
            output = k.pointer(self.output) + ((outer * parts + part) * inner + column)
            mean = k.pointer(self.mean) + (outer * inner + column) if self.mean else None
            if self.lines.vectorizes_inner:
                self._reduce_columns(line, k.minimum(inner - column, COLUMNS_PER_ITEM), mean, output)
            else:
                output.store(self._finished(k, self._reduce_line(line, mean)))

    def _reduce_line(self, line: Line, mean: Pointer | None) -> SimdValue:
        x = line.of(self.source)
        if self.kind == "sum":
            element = x.squared_distance(mean.load()) if mean else x.load
            return line.sum(lambda *at: element(*at).to(self.output.dtype), self.output.dtype)
        identity = _identity(line.k, self.kind, self._accumulator_type)
        return line.reduce(lambda *at: x.load(*at).to(self._accumulator_type), _COMBINE[self.kind], identity)

    def _reduce_columns(self, line: Line, width: Index, mean: Pointer | None, output: Pointer) -> None:
        """Reads the rows in memory order, a few at once, with the accumulators in scratch memory."""
        k, x, combine = line.k, line.of(self.source), _COMBINE[self.kind]
        dtype, lanes = self._accumulator_type, k.target.lanes
        totals = k.scratch.to(dtype)
        for offset in k.range(0, width, lanes):
            (totals + offset).store(_identity(k, self.kind, dtype), TailMask(lanes))
        done = line.count - line.count % _ROWS_AT_ONCE
        for start, stop, rows in ((0, done, _ROWS_AT_ONCE), (done, line.count, 1)):
            for row in k.range(line.first + start, line.first + stop, rows):
                for offset, mask in k.vectors(width):
                    column = StridedPointer(x.start + offset, x.step)
                    element = column.squared_distance((mean + offset).load(mask)) if mean else column.load
                    values = [element(row + i, mask).to(self.output.dtype) for i in range(rows)]
                    total = reduce(combine, [value.to(dtype) for value in values] if self.kind == "prod" else values)
                    (totals + offset).store(combine(total.to(dtype), (totals + offset).load(TailMask(mask.lanes))))
        for offset, mask in k.vectors(width):
            (output + offset).store(self._finished(k, (totals + offset).load(TailMask(mask.lanes))), mask)

    def _finished(self, k: KernelCode, total: SimdValue) -> SimdValue:
        total = total.to(self.output.dtype)
        return total if self.divisor is None else total / k.index(k.size(self.divisor)).to(total.dtype)


@dataclass(frozen=True, eq=False)
class ArgReduceLines(Kernel):
    """Finds the extreme, and then the least position that holds it. The second pass is in the cache."""

    kind: str
    lines: Lines
    source: Matrix
    output: Address

    @property
    def title(self) -> str:
        return f"arg{self.kind}"

    @property
    def work(self) -> Work:
        return _work_of_reading(self.lines, self.source.address.dtype, flops=8)

    def generate(self, k: KernelCode) -> None:
        extremes = Statistics(k, self.lines, self.source.address.dtype)
        for group in self.lines.groups(k, k.start, k.stop):
            for line in group:
                x = line.of(self.source)
                extremes[line] = line.reduce(x.load, self._better, _identity(k, self.kind, x.start.dtype))
            for line in group:
                output = k.pointer(self.output) + (line.outer * k.size(self.lines.inner) + line.column)
                output.store(self._position(line, extremes[line]).to(INT64), line.mask)

    def _better(self, a: SimdValue, b: SimdValue) -> SimdValue:
        """This ignores a NaN, which is left to the second pass."""
        return a.code.select(a > b if self.kind == "max" else a < b, a, b)

    def _position(self, line: Line, best: SimdValue) -> SimdValue:
        """A NaN's position counts from the most negative number, so that it comes before any other."""
        k, x = line.k, line.of(self.source)
        counter = INT32 if isinstance(line.count, int) and line.count < 2**31 else INT64
        none_found = k.constant(np.iinfo(counter).max, counter)

        def candidate(position: Index, mask: TailMask) -> SimdValue:
            value, here = x.load(position, mask), line.positions(position, mask, counter)
            return k.select(value.differs(value), here | ~none_found, k.select(value.equals(best), here, none_found))

        return line.reduce(candidate, functions.minimum, none_found, 1) & none_found


@dataclass(frozen=True, eq=False)
class CumsumLines(Kernel):
    """Adds in order, as Paddle does, so a line that has no neighbours to share a vector with is scalar."""

    lines: Lines
    source: Matrix
    output: Matrix
    exclusive: bool
    reverse: bool

    @property
    def title(self) -> str:
        return "cumsum"

    @property
    def work(self) -> Work:
        work = _work_of_reading(self.lines, self.output.address.dtype, flops=1)
        return replace(
            work, bytes=2 * work.bytes, serial_steps=0 if self.lines.vectorizes_inner else 2 * self.lines.size
        )

    def generate(self, k: KernelCode) -> None:
        for line in self.lines.each(k):
            x, y, mask = line.of(self.source), line.of(self.output), line.mask or TailMask()
            total = k.variable(k.constant(0, y.start.dtype, mask.lanes))
            for step in k.range(line.count):
                position, before = line.count - 1 - step if self.reverse else step, total.value
                total.value = after = before + x.load(position, mask)
                y.store(position, mask, before if self.exclusive else after)


def _identity(k: KernelCode, kind: str, dtype: DType) -> SimdValue:
    return k.constant({"sum": 0, "prod": 1}.get(kind, extreme(kind, dtype)), dtype)


def _work_of_reading(lines: Lines, dtype: DType, flops: int) -> Work:
    return Work(lines.items, lines.size * flops, lines.size * dtype.itemsize, serial_steps=8 * lines.items)
