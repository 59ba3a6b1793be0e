"""Kernels that rescale each line by its own statistics. A line is read from memory once, and then from the cache."""

from __future__ import annotations

import math
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.exponentials import exp, log
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.functions import square_root
from upcreek.backends.cpu.kernels.lines import Element, Line, Lines, Statistics, StridedPointer
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.prefetcher import CACHE_LINE
from upcreek.backends.cpu.native.values import Index, Pointer, SimdValue, TailMask


@dataclass(frozen=True, eq=False)
class SoftmaxLines(Kernel):
    """Three passes: the maximum, the sum of exponentials, and the scaling.

    The exponentials are kept in scratch memory as full vectors, since loading what a masked store wrote would stall.
    """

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
        scratch = 0 if self.log else itemsize * lines.group_elements
        return Work(lines.items, 24 * lines.size, 2 * itemsize * lines.size, scratch, 16 * lines.items)

    def generate(self, k: KernelCode) -> None:
        self.emit(k, k.start, k.stop, k.scratch.to(self.output.address.dtype))

    def emit(self, k: KernelCode, start: Index, stop: Index, scratch: Pointer) -> None:
        """Write the code for some work items."""
        dtype = self.output.address.dtype
        maxima, scales = Statistics(k, self.lines, dtype), Statistics(k, self.lines, dtype)
        for group in self.lines.groups(k, start, stop):
            for line in group:
                # This maximum ignores a NaN, which reaches every result through the sum.
                maxima[line] = line.reduce(line.of(self.source).load, _greater, k.constant(-math.inf, dtype))
            for line in group:
                total = line.sum(self._exponentials(line, maxima[line], line.padded(scratch)), dtype, accumulators=2)
                scales[line] = log(total) if self.log else 1 / total
            for line in group:
                self._write(line, maxima[line], scales[line], line.padded(scratch))

    def _exponentials(self, line: Line, maximum: SimdValue, exponentials: StridedPointer) -> Element:
        x, y = line.of(self.source), line.of(self.output)
        next_line = StridedPointer(x.start + (line.mask.lanes if line.mask else line.count), x.step)

        def exponential(position: Index, mask: TailMask) -> SimdValue:
            value = exp(x.load(position, mask) - maximum, negative=True)
            if not self.log:
                exponentials.store(position, TailMask(mask.lanes), value)
            # This pass is bound by arithmetic, so it prefetches for the other two, which are bound by memory.
            for pointer in (next_line, y):
                for offset in range(0, mask.lanes, CACHE_LINE // value.dtype.itemsize):
                    (pointer.start + (position * pointer.step + offset)).prefetch()
            return value

        return exponential

    def _write(self, line: Line, maximum: SimdValue, scale: SimdValue, exponentials: StridedPointer) -> None:
        x, y = line.of(self.source), line.of(self.output)
        for position, mask in line.vectors():
            if self.log:
                y.store(position, mask, x.load(position, mask) - maximum - scale)
            else:
                y.store(position, mask, exponentials.load(position, TailMask(mask.lanes)) * scale)


def _greater(a: SimdValue, b: SimdValue) -> SimdValue:
    return a.code.select(a > b, a, b)


@dataclass(frozen=True, eq=False)
class NormalizeRows(Kernel):
    """Layer normalisation. The variance has a pass of its own, since E[x²] - E[x]² cancels where the mean is large."""

    lines: Lines
    source: Matrix
    output: Matrix
    epsilon: float
    epilogue: Epilogue

    title = "normalize"

    @property
    def work(self) -> Work:
        size, itemsize = self.lines.size, self.output.address.dtype.itemsize
        return Work(self.lines.items, (6 + self.epilogue.flops) * size, 2 * itemsize * size, 0, 16 * self.lines.items)

    def generate(self, k: KernelCode) -> None:
        dtype = self.output.address.dtype
        means, scales = Statistics(k, self.lines, dtype), Statistics(k, self.lines, dtype)
        count = k.index(k.size(self.lines.length)).to(dtype)
        for group in self.lines.groups(k, k.start, k.stop):
            for line in group:
                means[line] = self._mean(line, count)
            for line in group:
                variance = line.sum(line.of(self.source).squared_distance(means[line]), dtype) / count
                scales[line] = 1 / square_root(variance + self.epsilon)
            for line in group:
                self._write(k, line, means[line], scales[line])

    def _mean(self, line: Line, count: SimdValue) -> SimdValue:
        """Summed as offsets from the first element, so that a constant line has exactly its own mean."""
        x, mean = line.of(self.source), line.k.variable(line.k.constant(0, count.dtype))
        with line.k.when(line.count > 0):
            first = x.start.load()
            mean.value = first + line.sum(lambda position, mask: x.load(position, mask) - first, count.dtype) / count
        return mean.value

    def _write(self, k: KernelCode, line: Line, mean: SimdValue, scale: SimdValue) -> None:
        x = line.of(self.source)
        row = self.output.row(k, line.outer)
        (operands,) = self.epilogue.rows(k, line.outer, 1)
        for column, mask in line.vectors():
            post_ops = self.epilogue.for_column(k, column, mask)
            self.output.store(k, row, column, mask, post_ops((x.load(column, mask) - mean) * scale, operands))
