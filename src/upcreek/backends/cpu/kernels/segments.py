"""Kernels on ragged tensors: rows that offsets divide into sequences."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.lanes import register_lanes
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import BOOL, Index, Pointer, SimdValue
from upcreek.ir import DType, Size
from upcreek.ops.reduction import extreme
from upcreek.runtime.views import Address

_UNROLLED_VECTORS = 4
"""Independent accumulators, so that an addition need not wait for the one before it."""


@dataclass(frozen=True, eq=False)
class Sequences:
    """`count + 1` offsets into `rows` rows. A kernel may trust them only after `CheckOffsets`."""

    offsets: Address
    count: Size
    rows: Size

    def bounds(self, k: KernelCode, sequence: Index) -> tuple[SimdValue, SimdValue]:
        offsets = k.pointer(self.offsets)
        return offsets[sequence], offsets[sequence + 1]


@dataclass(frozen=True, eq=False)
class CheckOffsets(Kernel):
    """Fails, with the number of rows, unless the offsets rise from 0 to it."""

    sequences: Sequences

    title = "check offsets"

    @property
    def work(self) -> Work:
        return Work(1, 0, 8 * self.sequences.count, serial_steps=self.sequences.count)

    def generate(self, k: KernelCode) -> None:
        offsets, (count, rows) = k.pointer(self.sequences.offsets), k.sizes([self.sequences.count, self.sequences.rows])
        k.fail(offsets[0].differs(0) | offsets[count].differs(rows), rows)
        for sequence in k.range(count):
            start, stop = self.sequences.bounds(k, sequence)
            k.fail(stop < start, rows)


def _columns_at_once(k: KernelCode, width: Index, dtype: DType) -> int:
    """A width that is unknown until run time needs masks, which take much code for several vectors."""
    return register_lanes(k, dtype) * (_UNROLLED_VECTORS if isinstance(width, int) else 1)


@dataclass(frozen=True, eq=False)
class SegmentReduceKernel(Kernel):
    """A work item is a sequence. Floats are summed in float64, since a sequence may have any length."""

    kind: str
    source: Matrix
    sequences: Sequences
    width: Size
    output: Address

    @property
    def title(self) -> str:
        return f"segment {self.kind}"

    @property
    def work(self) -> Work:
        elements = (self.sequences.rows + self.sequences.count) * self.width
        return Work(self.sequences.count, elements, elements * self.output.dtype.itemsize, 0, self.sequences.rows)

    def generate(self, k: KernelCode) -> None:
        width, dtype = k.size(self.width), self.output.dtype
        accumulator_type = np.dtype(np.float64) if self.kind == "sum" and dtype.kind == "f" else dtype
        combine, identity = (operator.add, 0) if self.kind == "sum" else (functions.maximum, extreme("max", dtype))
        for sequence in k.range(k.start, k.stop):
            start, stop = self.sequences.bounds(k, sequence)
            for column, mask in k.vectors(width, _columns_at_once(k, width, accumulator_type)):
                total = k.variable(k.constant(identity, accumulator_type, mask.lanes))
                for row in k.range(start, stop):
                    total.value = combine(
                        total.value, self.source.load(k, self.source.row(k, row), column, mask).to(accumulator_type)
                    )
                (k.pointer(self.output) + sequence * width + column).store(total.value.to(dtype), mask)


@dataclass(frozen=True, eq=False)
class ViterbiKernel(Kernel):
    """Viterbi decoding, on dense tensors. A work item is a sequence.

    The forward pass keeps in `arrivals` [rows, tags] only the best score with which each tag is reached, which is a sum
    and a maximum for a whole vector of tags. It stores no back pointers: backtracking recomputes those on the path.
    """

    emissions: Address
    sequences: Sequences
    tags: Size
    transitions: Address
    start: Address
    stop: Address
    arrivals: Address
    path: Address
    scores: Address

    title = "viterbi"

    @property
    def work(self) -> Work:
        elements, itemsize = self.sequences.rows * self.tags, self.scores.dtype.itemsize
        return Work(
            self.sequences.count, 2 * elements * self.tags, 2 * elements * itemsize, self.tags * itemsize, elements
        )

    def generate(self, k: KernelCode) -> None:
        tags, best = k.size(self.tags), k.scratch.to(self.scores.dtype)
        for sequence in k.range(k.start, k.stop):
            first, end = self.sequences.bounds(k, sequence)
            k.pointer(self.scores)[sequence] = 0
            with k.when(first < end):
                for tag in k.range(tags):
                    k.pointer(self.arrivals)[first * tags + tag] = k.pointer(self.start)[tag]
                for row in k.range(first, end):
                    arrivals, emissions = (k.pointer(part) + row * tags for part in (self.arrivals, self.emissions))
                    for tag, mask in k.vectors(tags, register_lanes(k, best.dtype)):
                        (best + tag).store((arrivals + tag).load(mask) + (emissions + tag).load(mask), mask)
                    with k.when(row + 1 < end):
                        self._forward_step(k, best, arrivals + tags)
                k.pointer(self.scores)[sequence], k.pointer(self.path)[end - 1] = self._best_final_tag(k, best)
                for back in k.range(1, end - first):
                    self._backtrack(k, end - 1 - back)

    def _forward_step(self, k: KernelCode, best: Pointer, arrivals: Pointer) -> None:
        tags, dtype = k.size(self.tags), best.dtype
        for tag, mask in k.vectors(tags, _columns_at_once(k, tags, dtype)):
            peak = k.variable(k.constant(-np.inf, dtype, mask.lanes))
            has_nan = k.variable(k.constant(0, BOOL, mask.lanes))
            for before in k.range(tags):
                score = (k.pointer(self.transitions) + before * tags + tag).load(mask) + best[before]
                peak.value = k.maximum(score, peak.value)
                has_nan.value |= score.differs(score)
            (arrivals + tag).store(k.select(has_nan.value, np.nan, peak.value), mask)

    def _best_final_tag(self, k: KernelCode, best: Pointer) -> tuple[SimdValue, SimdValue]:
        """The best score and its tag."""
        peak, winner = k.variable(best[0] + k.pointer(self.stop)[0]), k.variable(0)
        for tag in k.range(1, k.size(self.tags)):
            score = best[tag] + k.pointer(self.stop)[tag]
            with k.when(~(score <= peak.value) & peak.value.equals(peak.value)):
                peak.value, winner.value = score, tag
        return peak.value, winner.value

    def _backtrack(self, k: KernelCode, row: Index) -> None:
        tags, following, tag = k.size(self.tags), k.pointer(self.path)[row + 1], k.variable(0)
        arrivals, emissions = (k.pointer(part) + row * tags for part in (self.arrivals, self.emissions))
        wanted = arrivals[following + tags]
        with k.loop() as loop:
            score = (
                arrivals[tag.value] + emissions[tag.value] + k.pointer(self.transitions)[tag.value * tags + following]
            )
            loop.leave_if(score.equals(wanted) | score.differs(score) | (tag.value >= tags - 1))
            tag.value += 1
        k.pointer(self.path)[row] = tag.value
