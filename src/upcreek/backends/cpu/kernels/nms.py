"""Non-maximum suppression: each class of each image finds its candidates and chooses among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.indexing import register_lanes
from upcreek.backends.cpu.kernels.lanes import any_lane, true_lanes
from upcreek.backends.cpu.kernels.lines import Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.top_k import Ranking
from upcreek.backends.cpu.native.values import BOOL, INT64, SimdValue, TailMask
from upcreek.ir import Size
from upcreek.runtime.views import Address

_WIDEST_VECTOR = 16
_FIELDS = 5
"""A box is kept as its left, top, right, bottom and area."""


@dataclass(frozen=True, eq=False)
class Choices:
    """For each image and class, how many boxes were chosen, and a row of `most` places for their numbers."""

    images: Size
    classes: Size
    most: Size
    counts: Address
    boxes: Address


@dataclass(frozen=True, eq=False)
class Sift(Kernel):
    """Chooses, in their order, the boxes whose scores are above a threshold, and copies those scores to `copies`.

    Few pass, so reading the scores as they lie, by class or by box, is nearly all of the work.
    """

    lines: Lines
    scores: Matrix
    threshold: Address
    choices: Choices
    copies: Address

    title = "sift"

    @property
    def work(self) -> Work:
        return Work(self.lines.units, self.lines.size, self.lines.size * self.copies.dtype.itemsize)

    def generate(self, k: KernelCode) -> None:
        threshold, counts = k.pointer(self.threshold)[0], k.pointer(self.choices.counts)
        for line in self.lines.each(k):
            scores, first = line.of(self.scores), line.outer * k.size(self.lines.inner) + line.column
            (counts + first).store(k.constant(0, INT64), line.span)
            for position, span in line.vectors():
                vector = scores.load(position, span)
                for lane in true_lanes((vector > threshold) & span.mask(k)):
                    row, box = (first + lane, position) if line.span else (first, position + lane)
                    place = row * k.size(self.choices.most) + counts[row]
                    k.pointer(self.copies)[place], k.pointer(self.choices.boxes)[place] = (
                        vector.lane(lane),
                        k.index(box),
                    )
                    counts[row] += 1


@dataclass(frozen=True, eq=False)
class Suppress(Kernel):
    """A unit is a class of an image. Each candidate meets the boxes kept so far, a vector of them at a time.

    `limits` holds the overlap threshold and eta.
    """

    boxes: Address
    candidates: Choices
    scores: Address
    ranking: Ranking
    limits: Address
    pixel_offset: int
    choices: Choices

    title = "suppress"

    @property
    def work(self) -> Work:
        units, most = self.choices.images * self.choices.classes, self.choices.most
        return Work(units, 0, 0, 8 * _FIELDS * (most + _WIDEST_VECTOR) + self.ranking.scratch, 16 * units * most)

    def generate(self, k: KernelCode) -> None:
        k.contracting = False  # an overlap may be just at the threshold
        choices, most, dtype = self.choices, k.size(self.choices.most), self.boxes.dtype
        fields = [k.scratch.to(dtype) + field * (most + _WIDEST_VECTOR) for field in range(_FIELDS)]
        spare, lanes = k.scratch + 2 * _FIELDS * (most + _WIDEST_VECTOR), register_lanes(k, dtype)
        first_threshold, eta = (k.pointer(self.limits)[index] for index in range(2))
        for unit in k.range(k.start, k.stop):
            boxes = k.pointer(self.boxes) + unit // k.size(choices.classes) * k.size(self.ranking.length) * 4
            first, found = unit * k.size(self.candidates.most), k.pointer(self.candidates.counts)[unit]
            count, position = self.ranking.rank(k, k.pointer(self.scores) + first, found, spare)
            kept, threshold = k.variable(0), k.variable(first_threshold)
            for candidate in k.range(count):
                number = k.pointer(self.candidates.boxes)[first + position(candidate)]
                box = self._with_area([boxes[4 * number + side] for side in range(4)])
                met, suppressed = k.variable(0), k.variable(k.constant(False, BOOL))
                with k.loop() as loop:
                    loop.leave_if(suppressed.value | (met.value >= kept.value))
                    overlap = self._overlap(box, [(field + met.value).load(TailMask(lanes)) for field in fields])
                    present = TailMask(lanes, kept.value - met.value).mask(k)
                    suppressed.value = any_lane(~(overlap <= threshold.value) & present)
                    met.value += lanes
                with k.when(~suppressed.value):
                    for field, term in zip(fields, box):
                        field[kept.value] = term
                    k.pointer(choices.boxes)[unit * most + kept.value] = number
                    kept.value += 1
                    threshold.value = k.select(threshold.value > 0.5, threshold.value * eta, threshold.value)
            k.pointer(choices.counts)[unit] = kept.value

    def _with_area(self, sides: Sequence[SimdValue]) -> list[SimdValue]:
        width, height = sides[2] - sides[0], sides[3] - sides[1]
        area = (width + self.pixel_offset) * (height + self.pixel_offset)
        return [*sides, area.code.select((width < 0) | (height < 0), 0, area)]

    def _overlap(self, box: Sequence[SimdValue], others: Sequence[SimdValue]) -> SimdValue:
        a, b = [term.splat(others[0].lanes) for term in box], others
        apart = (a[0] > b[2]) | (a[1] > b[3]) | (b[0] > a[2]) | (b[1] > a[3])
        width, height = (
            functions.minimum(a[axis + 2], b[axis + 2]) - functions.maximum(a[axis], b[axis]) + self.pixel_offset
            for axis in (0, 1)
        )
        shared = width * height
        return apart.code.select(apart, 0, shared / (a[4] + b[4] - shared))


@dataclass(frozen=True, eq=False)
class ListChoices(Kernel):
    """Writes the (image, class, box) of each choice or, with `only_count`, how many there are."""

    choices: Choices
    output: Address
    only_count: bool

    title = "list choices"

    @property
    def work(self) -> Work:
        return Work(1, 0, 8 * self.choices.images * self.choices.classes)

    def generate(self, k: KernelCode) -> None:
        choices, output, listed = self.choices, k.pointer(self.output), k.variable(0)
        for image in k.range(k.size(choices.images)):
            for label in k.range(k.size(choices.classes)):
                unit = image * k.size(choices.classes) + label
                count = k.pointer(choices.counts)[unit]
                for index in k.range(0 if self.only_count else count):
                    row, box = output + 3 * (listed.value + index), unit * k.size(choices.most) + index
                    row[0], row[1], row[2] = image, label, k.pointer(choices.boxes)[box]
                listed.value += count
        if self.only_count:
            output[0] = listed.value
