"""Non-maximum suppression (NMS), for each class of each image: threshold the scores, sort, and select greedily."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.indexing import register_lanes
from upcreek.backends.cpu.kernels.lanes import any_lane, true_lanes
from upcreek.backends.cpu.kernels.lines import Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.top_k import TopK
from upcreek.backends.cpu.native.values import BOOL, INT64, SimdValue, TailMask
from upcreek.ir import Size
from upcreek.runtime.views import Address

_WIDEST_VECTOR = 16
_FIELDS = 5
"""A box is kept as its left, top, right, bottom and area."""


@dataclass(frozen=True, eq=False)
class BoxLists:
    """For each image and class, a count of boxes, and a row of `capacity` slots for their indices."""

    images: Size
    classes: Size
    capacity: Size
    counts: Address
    boxes: Address


@dataclass(frozen=True, eq=False)
class ThresholdScores(Kernel):
    """Lists, in their order, the boxes whose scores are above a threshold, and copies those scores.

    Few pass, so reading the scores in memory order, by class or by box, is nearly all of the work.
    """

    lines: Lines
    scores: Matrix
    threshold: Address
    selected: BoxLists
    candidate_scores: Address

    title = "threshold scores"

    @property
    def work(self) -> Work:
        return Work(self.lines.items, self.lines.size, self.lines.size * self.candidate_scores.dtype.itemsize)

    def generate(self, k: KernelCode) -> None:
        threshold, counts = k.pointer(self.threshold)[0], k.pointer(self.selected.counts)
        for line in self.lines.each(k):
            scores, first = line.of(self.scores), line.outer * k.size(self.lines.inner) + line.column
            (counts + first).store(k.constant(0, INT64), line.mask)
            for position, mask in line.vectors():
                vector = scores.load(position, mask)
                for lane in true_lanes((vector > threshold) & mask.predicate(k)):
                    row, box = (first + lane, position) if line.mask else (first, position + lane)
                    slot = row * k.size(self.selected.capacity) + counts[row]
                    k.pointer(self.candidate_scores)[slot] = vector.lane(lane)
                    k.pointer(self.selected.boxes)[slot] = k.index(box)
                    counts[row] += 1


@dataclass(frozen=True, eq=False)
class Suppress(Kernel):
    """A work item is a class of an image. A candidate is compared with a vector of the kept boxes at a time.

    `parameters` holds the IoU threshold and eta.
    """

    boxes: Address
    candidates: BoxLists
    scores: Address
    top_k: TopK
    parameters: Address
    pixel_offset: int
    selected: BoxLists

    title = "suppress"

    @property
    def work(self) -> Work:
        items, capacity = self.selected.images * self.selected.classes, self.selected.capacity
        return Work(items, 0, 0, 8 * _FIELDS * (capacity + _WIDEST_VECTOR) + self.top_k.scratch, 16 * items * capacity)

    def generate(self, k: KernelCode) -> None:
        k.contracting = False  # an IoU may be exactly at the threshold, where an FMA would change the choice
        selected, capacity, dtype = self.selected, k.size(self.selected.capacity), self.boxes.dtype
        fields = [k.scratch.to(dtype) + field * (capacity + _WIDEST_VECTOR) for field in range(_FIELDS)]
        spare, lanes = k.scratch + 2 * _FIELDS * (capacity + _WIDEST_VECTOR), register_lanes(k, dtype)
        first_threshold, eta = (k.pointer(self.parameters)[index] for index in range(2))
        for item in k.range(k.start, k.stop):
            boxes = k.pointer(self.boxes) + item // k.size(selected.classes) * k.size(self.top_k.length) * 4
            first, found = item * k.size(self.candidates.capacity), k.pointer(self.candidates.counts)[item]
            count, position = self.top_k.select(k, k.pointer(self.scores) + first, found, spare)
            kept, threshold = k.variable(0), k.variable(first_threshold)
            for candidate in k.range(count):
                number = k.pointer(self.candidates.boxes)[first + position(candidate)]
                box = self._with_area([boxes[4 * number + side] for side in range(4)])
                compared, suppressed = k.variable(0), k.variable(k.constant(False, BOOL))
                with k.loop() as loop:
                    loop.leave_if(suppressed.value | (compared.value >= kept.value))
                    iou = self._iou(box, [(field + compared.value).load(TailMask(lanes)) for field in fields])
                    present = TailMask(lanes, kept.value - compared.value).predicate(k)
                    suppressed.value = any_lane(~(iou <= threshold.value) & present)
                    compared.value += lanes
                with k.when(~suppressed.value):
                    for field, value in zip(fields, box):
                        field[kept.value] = value
                    k.pointer(selected.boxes)[item * capacity + kept.value] = number
                    kept.value += 1
                    threshold.value = k.select(threshold.value > 0.5, threshold.value * eta, threshold.value)
            k.pointer(selected.counts)[item] = kept.value

    def _with_area(self, sides: Sequence[SimdValue]) -> list[SimdValue]:
        width, height = sides[2] - sides[0], sides[3] - sides[1]
        area = (width + self.pixel_offset) * (height + self.pixel_offset)
        return [*sides, area.code.select((width < 0) | (height < 0), 0, area)]

    def _iou(self, box: Sequence[SimdValue], others: Sequence[SimdValue]) -> SimdValue:
        a, b = [value.splat(others[0].lanes) for value in box], others
        disjoint = (a[0] > b[2]) | (a[1] > b[3]) | (b[0] > a[2]) | (b[1] > a[3])
        width, height = (
            functions.minimum(a[axis + 2], b[axis + 2]) - functions.maximum(a[axis], b[axis]) + self.pixel_offset
            for axis in (0, 1)
        )
        intersection = width * height
        return disjoint.code.select(disjoint, 0, intersection / (a[4] + b[4] - intersection))


@dataclass(frozen=True, eq=False)
class ListKeptBoxes(Kernel):
    """Writes the (image, class, box) of each kept box or, with `only_count`, how many there are."""

    selected: BoxLists
    output: Address
    only_count: bool

    title = "list kept boxes"

    @property
    def work(self) -> Work:
        return Work(1, 0, 8 * self.selected.images * self.selected.classes)

    def generate(self, k: KernelCode) -> None:
        selected, output, listed = self.selected, k.pointer(self.output), k.variable(0)
        for image in k.range(k.size(selected.images)):
            for label in k.range(k.size(selected.classes)):
                item = image * k.size(selected.classes) + label
                count = k.pointer(selected.counts)[item]
                for index in k.range(0 if self.only_count else count):
                    row, box = output + 3 * (listed.value + index), item * k.size(selected.capacity) + index
                    row[0], row[1], row[2] = image, label, k.pointer(selected.boxes)[box]
                listed.value += count
        if self.only_count:
            output[0] = listed.value
