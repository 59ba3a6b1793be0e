"""Kernels that rescale each line by its own statistics. A line is read from memory once, and then from the cache."""

from __future__ import annotations

import math
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import exponentials
from upcreek.backends.cpu.kernels.formula import Epilogue
from upcreek.backends.cpu.kernels.lines import Cursor, Line, Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.reduction import squared_distance
from upcreek.backends.cpu.native.terms import FLOAT32, Index, Span, Term


@dataclass(frozen=True, eq=False)
class SoftmaxLines(Kernel):
    """The exponentials wait in scratch memory as whole vectors: reading back a masked store would stall."""

    lines: Lines
    source: Matrix
    output: Matrix
    log: bool

    @property
    def title(self) -> str:
        return "log softmax" if self.log else "softmax"

    @property
    def work(self) -> Work:
        lines = self.lines
        kept = lines.length * lines.lanes if lines.across else lines.length + lines.lanes
        return Work(lines.units, 32 * lines.size, 8 * lines.size, 0 if self.log else 4 * kept, 24 * lines.units)

    def generate(self, k: KernelCode) -> None:
        for line in self.lines.each(k):
            self._line(k, line)

    def _line(self, k: KernelCode, line: Line) -> None:
        x, y, powers = line.of(self.source), line.of(self.output), Cursor(k.scratch, (line.span or Span()).lanes)
        # This maximum passes over a NaN, which reaches every result through the sum.
        peak = line.fold(x.load, lambda a, b: k.select(a > b, a, b), k.constant(-math.inf, FLOAT32))

        def power(position: Index, span: Span) -> Term:
            term = exponentials.exp(x.load(position, span) - peak, negative=True)
            if not self.log:
                powers.store(position, Span(span.lanes), term)
            return term

        total = line.sum(power, FLOAT32, chains=1)
        scale = exponentials.log(total) if self.log else 1 / total
        for position, span in line.vectors():
            if self.log:
                y.store(position, span, x.load(position, span) - peak - scale)
            else:
                y.store(position, span, powers.load(position, Span(span.lanes)) * scale)


@dataclass(frozen=True, eq=False)
class NormalizeRows(Kernel):
    """The variance has a pass of its own, since the mean of squares loses it where the mean is large."""

    lines: Lines
    source: Matrix
    output: Matrix
    epsilon: float
    epilogue: Epilogue

    @property
    def title(self) -> str:
        return "normalize"

    @property
    def work(self) -> Work:
        size, itemsize = self.lines.size, self.output.address.dtype.itemsize
        return Work(self.lines.units, (6 + self.epilogue.flops) * size, 2 * itemsize * size, 0, 32 * self.lines.units)

    def generate(self, k: KernelCode) -> None:
        dtype = self.output.address.dtype
        for line in self.lines.each(k):
            x, count = line.of(self.source), k.index(line.count).to(dtype)
            mean = line.sum(x.load, dtype) / count
            variance = line.sum(squared_distance(x.load, mean), dtype) / count
            scale = 1 / k.intrinsic("sqrt", variance + self.epsilon)
            row, (operands,) = self.output.row(k, line.outer), self.epilogue.rows(k, line.outer, 1)
            for column, span in line.vectors():
                finish = self.epilogue.for_column(k, column, span)
                self.output.store(k, row, column, span, finish((x.load(column, span) - mean) * scale, operands))
