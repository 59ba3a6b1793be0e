"""Kernels that combine the elements of each line: totals, extremes and their positions, and running sums."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace

import numpy as np

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.lines import FLOAT64, Element, Line, Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.terms import INT32, INT64, Index, Pointer, Span, Term
from upcreek.backends.cpu.views import Address
from upcreek.ir import DType, Size, same
from upcreek.ops.reduction import extreme


@dataclass(frozen=True, eq=False)
class Total(Kernel):
    """Gives [outer, parts, inner]: each line is cut into `parts` of `lines.length`, so that threads can share it."""

    kind: str
    lines: Lines
    """Its outer size counts the parts."""
    parts: Size
    length: Size
    """Of a whole line."""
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
        return _reading(self.lines, self.output.dtype, flops=3 if self.centre else 1)

    def generate(self, k: KernelCode) -> None:
        dtype, parts = self.output.dtype, k.size(self.parts)
        for line in self.lines.each(k):
            output, span = _result(self.lines, line, self.output)
            if not same(self.parts, 1):
                whole = replace(line, outer=line.outer // parts, count=k.size(self.length))
                line = whole.part(line.outer % parts * line.count, line.count)
            total = self._total(line, self._element(line))
            if self.divisor is not None:
                total /= k.index(k.size(self.divisor)).to(dtype)
            output.store(total, span)

    def _element(self, line: Line) -> Element:
        x = line.of(self.source)
        if self.centre is None:
            return x.load
        pointer, span = _result(self.lines, line, self.centre)
        return squared_distance(x.load, pointer.load(span))

    def _total(self, line: Line, element: Element) -> Term:
        dtype = self.output.dtype
        if self.kind == "sum":
            return line.sum(element, dtype)
        if self.kind != "prod":
            return _extreme(line, element, self.kind, dtype)
        # Lanes multiply out of order, and in float32 one could overflow while another reaches zero.
        wide = FLOAT64 if dtype.kind == "f" else dtype
        return line.fold(lambda *at: element(*at).to(wide), operator.mul, line.k.constant(1, wide), 1).to(dtype)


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
        for line in self.lines.each(k):
            output, span = _result(self.lines, line, self.output)
            output.store(self._position(line).to(INT64), span)

    def _position(self, line: Line) -> Term:
        k, x = line.k, line.of(self.source)
        counter = INT32 if isinstance(line.count, int) and line.count < 2**31 else INT64
        best, never = _extreme(line, x.load, self.kind, x.start.dtype), k.constant(np.iinfo(counter).max, counter)

        def candidate(position: Index, span: Span) -> Term:
            term = x.load(position, span)
            return k.select(term.equals(best) | term.differs(term), line.positions(position, span, counter), never)

        return line.fold(candidate, functions.minimum, never, 1)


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
            x, y, span = line.of(self.source), line.of(self.output), line.span or Span()
            total = k.variable(k.constant(0, y.start.dtype, span.lanes))
            for step in k.range(line.count):
                position, before = line.count - 1 - step if self.reverse else step, total.value
                total.value = after = before + x.load(position, span)
                y.store(position, span, before if self.exclusive else after)


def squared_distance(element: Element, centre: Term) -> Element:
    def squared(position: Index, span: Span) -> Term:
        distance = element(position, span) - centre
        return distance * distance

    return squared


def _extreme(line: Line, element: Element, kind: str, dtype: DType) -> Term:
    combine = functions.maximum if kind == "max" else functions.minimum
    return line.fold(element, combine, line.k.constant(extreme(kind, dtype), dtype))


def _result(lines: Lines, line: Line, address: Address) -> tuple[Pointer, Span]:
    """The place of a line in a dense [outer, inner]."""
    return line.k.pointer(address) + (line.outer * line.k.size(lines.inner) + line.column), line.span or Span()


def _reading(lines: Lines, dtype: DType, flops: int) -> Work:
    return Work(lines.units, lines.size * flops, lines.size * dtype.itemsize, serial_steps=8 * lines.units)
