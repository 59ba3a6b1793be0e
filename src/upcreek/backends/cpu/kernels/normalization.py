"""Kernels that rescale each line by its own statistics. A line is read from memory once, and then from the cache."""

from __future__ import annotations

import math
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.exponentials import exp, log
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.functions import square_root
from upcreek.backends.cpu.kernels.lines import Cursor, Element, Line, Lines, Statistics
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import Index, SimdValue, TailMask

_CACHE_LINE = 64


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
        lines, itemsize = self.lines, self.output.address.dtype.itemsize
        scratch = 0 if self.log else itemsize * lines.batch_elements
        return Work(lines.units, 24 * lines.size, 2 * itemsize * lines.size, scratch, 16 * lines.units)

    def generate(self, k: KernelCode) -> None:
        dtype = self.output.address.dtype
        peaks, scales = Statistics(k, self.lines, dtype), Statistics(k, self.lines, dtype)
        for batch in self.lines.batches(k):
            for line in batch:
                # This maximum passes over a NaN, which reaches every result through the sum.
                peaks[line] = line.fold(line.of(self.source).load, _greater, k.constant(-math.inf, dtype))
            for line in batch:
                total = line.sum(self._powers(line, peaks[line]), dtype, chains=2)
                scales[line] = log(total) if self.log else 1 / total
            for line in batch:
                self._finish(line, peaks[line], scales[line])

    def _powers(self, line: Line, peak: SimdValue) -> Element:
        x, y, powers = line.of(self.source), line.of(self.output), line.padded(line.k.scratch.to(peak.dtype))
        following = Cursor(x.start + (line.span.lanes if line.span else line.count), x.step)

        def power(position: Index, span: TailMask) -> SimdValue:
            term = exp(x.load(position, span) - peak, negative=True)
            if not self.log:
                powers.store(position, TailMask(span.lanes), term)
            # This pass leaves memory idle, and the other two wait for nothing else.
            for cursor in (following, y):
                for offset in range(0, span.lanes, _CACHE_LINE // term.dtype.itemsize):
                    (cursor.start + (position * cursor.step + offset)).prefetch()
            return term

        return power

    def _finish(self, line: Line, peak: SimdValue, scale: SimdValue) -> None:
        x, y, powers = line.of(self.source), line.of(self.output), line.padded(line.k.scratch.to(peak.dtype))
        for position, span in line.vectors():
            if self.log:
                y.store(position, span, x.load(position, span) - peak - scale)
            else:
                y.store(position, span, powers.load(position, TailMask(span.lanes)) * scale)


def _greater(a: SimdValue, b: SimdValue) -> SimdValue:
    return a.code.select(a > b, a, b)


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
        return Work(self.lines.units, (6 + self.epilogue.flops) * size, 2 * itemsize * size, 0, 16 * self.lines.units)

    def generate(self, k: KernelCode) -> None:
        dtype = self.output.address.dtype
        means, scales = Statistics(k, self.lines, dtype), Statistics(k, self.lines, dtype)
        count = k.index(k.size(self.lines.length)).to(dtype)
        for batch in self.lines.batches(k):
            for line in batch:
                means[line] = line.sum(line.of(self.source).load, dtype) / count
            for line in batch:
                variance = line.sum(line.of(self.source).squared_distance(means[line]), dtype) / count
                scales[line] = 1 / square_root(variance + self.epsilon)
            for line in batch:
                self._finish(k, line, means[line], scales[line])

    def _finish(self, k: KernelCode, line: Line, mean: SimdValue, scale: SimdValue) -> None:
        x, row, (operands,) = line.of(self.source), self.output.row(k, line.outer), self.epilogue.rows(k, line.outer, 1)
        for column, span in line.vectors():
            finish = self.epilogue.for_column(k, column, span)
            self.output.store(k, row, column, span, finish((x.load(column, span) - mean) * scale, operands))
