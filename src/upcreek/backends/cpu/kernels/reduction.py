"""Kernels that combine the elements of each line: totals, extremes and their positions, and running sums."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.functions import FLOAT64
from upcreek.backends.cpu.kernels.lines import Combine, Cursor, Line, Lines, Statistics
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import INT32, INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType, Size, same
from upcreek.ops.reduction import extreme
from upcreek.runtime.views import Address

WIDEST = 1024
"""The most columns whose totals one unit keeps."""
_ROWS_AT_ONCE = 8

_COMBINE: dict[str, Combine] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": functions.maximum,
    "min": functions.minimum,
}


@dataclass(frozen=True, eq=False)
class Totals(Kernel):
    """Gives [outer, parts, inner]: each line is cut into `parts` of `part_length`, so that threads can share it."""

    kind: str
    lines: Lines
    parts: Size
    part_length: Size
    source: Matrix
    output: Address
    divisor: Size | None = None
    centre: Address | None = None
    """With this, an [outer, inner], what is summed is the squared distances from it."""

    @property
    def title(self) -> str:
        return "variance" if self.centre else f"reduce {self.kind}"

    @property
    def work(self) -> Work:
        work = _reading(self.lines, self.output.dtype, flops=3 if self.centre else 1)
        return replace(work, items=work.items * self.parts, scratch=8 * WIDEST)

    @property
    def _wide(self) -> DType:
        """Floats are multiplied out of order, and in float32 one product could overflow while another reaches zero."""
        return FLOAT64 if self.output.dtype.kind == "f" and self.kind in ("sum", "prod") else self.output.dtype

    def generate(self, k: KernelCode) -> None:
        length, inner, parts, most = k.sizes([self.lines.length, self.lines.inner, self.parts, self.part_length])
        for unit in k.range(k.start, k.stop):
            outer, part, block = k.coordinates(unit, [0, parts, (inner + (WIDEST - 1)) // WIDEST])
            column = block * WIDEST if self.lines.across else 0
            line = Line(k, 0, outer, column, None, 0, length)
            if not same(self.parts, 1):
                line = line.part(part * most, most)
            output = k.pointer(self.output) + ((outer * parts + part) * inner + column)
            centre = k.pointer(self.centre) + (outer * inner + column) if self.centre else None
            if self.lines.across:
                self._columns(line, k.minimum(inner - column, WIDEST), centre, output)
            else:
                output.store(self._finished(k, self._row(line, centre)))

    def _row(self, line: Line, centre: Pointer | None) -> SimdValue:
        x = line.of(self.source)
        if self.kind == "sum":
            return line.sum(x.squared_distance(centre.load()) if centre else x.load, self.output.dtype)
        neutral = _neutral(line.k, self.kind, self._wide)
        return line.fold(lambda *at: x.load(*at).to(self._wide), _COMBINE[self.kind], neutral)

    def _columns(self, line: Line, width: Index, centre: Pointer | None, output: Pointer) -> None:
        """Reads the rows in the order of memory, a few at once, while the totals wait in scratch memory."""
        k, x, combine = line.k, line.of(self.source), _COMBINE[self.kind]
        totals, lanes = k.scratch.to(self._wide), k.target.lanes
        for offset in k.range(0, width, lanes):
            (totals + offset).store(_neutral(k, self.kind, self._wide), TailMask(lanes))
        done = line.count - line.count % _ROWS_AT_ONCE
        for start, stop, rows in ((0, done, _ROWS_AT_ONCE), (done, line.count, 1)):
            for row in k.range(line.first + start, line.first + stop, rows):
                for offset, span in k.vectors(width):
                    column = Cursor(x.start + offset, x.step)
                    element = column.squared_distance((centre + offset).load(span)) if centre else column.load
                    terms = [element(row + i, span) for i in range(rows)]
                    total = reduce(combine, [t.to(self._wide) for t in terms] if self.kind == "prod" else terms)
                    (totals + offset).store(combine(total.to(self._wide), (totals + offset).load(TailMask(span.lanes))))
        for offset, span in k.vectors(width):
            (output + offset).store(self._finished(k, (totals + offset).load(TailMask(span.lanes))), span)

    def _finished(self, k: KernelCode, total: SimdValue) -> SimdValue:
        total = total.to(self.output.dtype)
        return total if self.divisor is None else total / k.index(k.size(self.divisor)).to(total.dtype)


@dataclass(frozen=True, eq=False)
class ExtremePosition(Kernel):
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
        return _reading(self.lines, self.source.address.dtype, flops=8)

    def generate(self, k: KernelCode) -> None:
        extremes = Statistics(k, self.lines, self.source.address.dtype)
        for batch in self.lines.batches(k):
            for line in batch:
                x = line.of(self.source)
                extremes[line] = line.fold(x.load, self._better, _neutral(k, self.kind, x.start.dtype))
            for line in batch:
                output = k.pointer(self.output) + (line.outer * k.size(self.lines.inner) + line.column)
                output.store(self._position(line, extremes[line]).to(INT64), line.span)

    def _better(self, a: SimdValue, b: SimdValue) -> SimdValue:
        """This passes over a NaN, which is left to the second pass."""
        return a.code.select(a > b if self.kind == "max" else a < b, a, b)

    def _position(self, line: Line, best: SimdValue) -> SimdValue:
        """A NaN's position counts from the most negative number, so that it comes before any other."""
        k, x = line.k, line.of(self.source)
        counter = INT32 if isinstance(line.count, int) and line.count < 2**31 else INT64
        never = k.constant(np.iinfo(counter).max, counter)

        def candidate(position: Index, span: TailMask) -> SimdValue:
            term, here = x.load(position, span), line.positions(position, span, counter)
            return k.select(term.differs(term), here | ~never, k.select(term.equals(best), here, never))

        return line.fold(candidate, functions.minimum, never, 1) & never


@dataclass(frozen=True, eq=False)
class RunningSum(Kernel):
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
        work = _reading(self.lines, self.output.address.dtype, flops=1)
        return replace(work, bytes=2 * work.bytes, serial_steps=0 if self.lines.across else 2 * self.lines.size)

    def generate(self, k: KernelCode) -> None:
        for line in self.lines.each(k):
            x, y, span = line.of(self.source), line.of(self.output), line.span or TailMask()
            total = k.variable(k.constant(0, y.start.dtype, span.lanes))
            for step in k.range(line.count):
                position, before = line.count - 1 - step if self.reverse else step, total.value
                total.value = after = before + x.load(position, span)
                y.store(position, span, before if self.exclusive else after)


def _neutral(k: KernelCode, kind: str, dtype: DType) -> SimdValue:
    return k.constant({"sum": 0, "prod": 1}.get(kind, extreme(kind, dtype)), dtype)


def _reading(lines: Lines, dtype: DType, flops: int) -> Work:
    return Work(lines.units, lines.size * flops, lines.size * dtype.itemsize, serial_steps=8 * lines.units)
