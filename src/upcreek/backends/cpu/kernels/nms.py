"""Non-maximum suppression (NMS), for each class of each image: threshold the scores, sort, and select greedily."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.iou import Boxes, Group, Polygons
from upcreek.backends.cpu.kernels.lanes import MAX_LANES, register_lanes, true_lanes
from upcreek.backends.cpu.kernels.lines import Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.top_k import TopK
from upcreek.backends.cpu.native.values import BOOL, INT64, Index, Pointer, TailMask
from upcreek.ir import DType, Size
from upcreek.runtime.views import Address


def field_bytes(fields: int, capacity: Size) -> Size:
    return 8 * fields * (capacity + MAX_LANES)


def field_arrays(k: KernelCode, dtype: DType, fields: int, capacity: Index) -> tuple[list[Pointer], Pointer]:
    """Arrays in scratch memory, from any element of which a whole vector may be loaded, and the memory after them."""
    length = capacity + MAX_LANES
    return [k.scratch.to(dtype) + field * length for field in range(fields)], k.scratch.to(INT64) + fields * length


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
    geometry: Boxes | Polygons
    candidates: BoxLists
    scores: Address
    top_k: TopK
    parameters: Address
    selected: BoxLists

    title = "suppress"

    @property
    def work(self) -> Work:
        items, capacity = self.selected.images * self.selected.classes, self.selected.capacity
        scratch = field_bytes(self.geometry.FIELDS, capacity) + self.top_k.scratch
        return Work(items, 0, 0, scratch, 16 * items * capacity)

    def generate(self, k: KernelCode) -> None:
        k.contracting = False  # an IoU may be exactly at the threshold, where an FMA would change the choice
        selected, capacity, dtype = self.selected, k.size(self.selected.capacity), self.boxes.dtype
        fields, spare = field_arrays(k, dtype, self.geometry.FIELDS, capacity)
        lanes, coordinates = register_lanes(k, dtype), self.geometry.coordinates
        first_threshold, eta = (k.pointer(self.parameters)[index] for index in range(2))
        for item in k.range(k.start, k.stop):
            boxes = k.pointer(self.boxes) + item // k.size(selected.classes) * k.size(self.top_k.length) * coordinates
            kept_numbers = k.pointer(selected.boxes) + item * capacity
            first, found = item * k.size(self.candidates.capacity), k.pointer(self.candidates.counts)[item]
            count, position = self.top_k.select(k, k.pointer(self.scores) + first, found, spare)
            kept, threshold = k.variable(0), k.variable(first_threshold)
            for candidate in k.range(count):
                number = k.pointer(self.candidates.boxes)[first + position(candidate)]
                shape = boxes + coordinates * number
                box = self.geometry.fields(shape)
                compared, suppressed = k.variable(0), k.variable(k.constant(False, BOOL))
                with k.loop() as loop:
                    loop.leave_if(suppressed.value | (compared.value >= kept.value))
                    others = Group(
                        fields=[(field + compared.value).load(TailMask(lanes)) for field in fields],
                        present=TailMask(lanes, kept.value - compared.value).predicate(k),
                        shapes=boxes,
                        numbers=kept_numbers + compared.value,
                    )
                    suppressed.value = self.geometry.any_above(shape, box, others, threshold.value)
                    compared.value += lanes
                with k.when(~suppressed.value):
                    for field, value in zip(fields, box):
                        field[kept.value] = value
                    kept_numbers[kept.value] = number
                    kept.value += 1
                    threshold.value = k.select(threshold.value > 0.5, threshold.value * eta, threshold.value)
            k.pointer(selected.counts)[item] = kept.value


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
