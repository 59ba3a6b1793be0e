"""Matrix NMS: after the scores are thresholded, decay those of each class, and rank what is left of each image."""

from __future__ import annotations

import math
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.exponentials import exp
from upcreek.backends.cpu.kernels.iou import Boxes
from upcreek.backends.cpu.kernels.lanes import register_lanes
from upcreek.backends.cpu.kernels.nms import BoxLists, field_arrays, field_bytes
from upcreek.backends.cpu.kernels.top_k import TopK
from upcreek.backends.cpu.native.values import TailMask
from upcreek.runtime.views import Address

_FIELDS = Boxes.FIELDS + 2
"""A box's own, its score, and its largest IoU with a better box."""


@dataclass(frozen=True, eq=False)
class DecayScores(Kernel):
    """Replaces the candidates' scores: by minus infinity outside the top k. A work item is a class of an image.

    Row i of the IoU matrix needs only the maxima of the rows above it, so the matrix is never stored.
    """

    boxes: Address
    geometry: Boxes
    candidates: BoxLists
    scores: Address
    top_k: TopK
    sigma: Address | None

    title = "decay scores"

    @property
    def work(self) -> Work:
        items, ranked = self.candidates.images * self.candidates.classes, self.top_k.wanted
        return Work(items, 0, 0, field_bytes(_FIELDS, ranked) + self.top_k.scratch, 16 * items * ranked)

    def generate(self, k: KernelCode) -> None:
        k.contracting = False  # equal boxes must have an IoU of exactly 1
        candidates, dtype = self.candidates, self.boxes.dtype
        (*fields, ranked_scores, largest_ious), spare = field_arrays(k, dtype, _FIELDS, k.size(self.top_k.wanted))
        lanes, length = register_lanes(k, dtype), k.size(candidates.capacity)
        for item in k.range(k.start, k.stop):
            boxes = k.pointer(self.boxes) + item // k.size(candidates.classes) * length * 4
            scores, numbers = (k.pointer(address) + item * length for address in (self.scores, candidates.boxes))
            found = k.pointer(candidates.counts)[item]
            count, position = self.top_k.select(k, scores, found, spare)
            for rank in k.range(count):
                ranked_scores[rank] = scores[position(rank)]
            for index in k.range(found):
                scores[index] = -math.inf
            for rank in k.range(count):
                box = self.geometry.fields(boxes + 4 * numbers[position(rank)])
                # The Gaussian decay is least where its exponent is, so only that one is exponentiated.
                largest, least = (k.variable(k.constant(n, dtype, lanes)) for n in (0, 0 if self.sigma else 1))
                for first in k.range(0, rank, lanes):
                    *others, their_largest = ((f + first).load(TailMask(lanes)) for f in (*fields, largest_ious))
                    iou, present = self.geometry.iou(box, others), TailMask(lanes, rank - first).predicate(k)
                    if self.sigma:
                        decay = (their_largest * their_largest - iou * iou) * k.pointer(self.sigma)[0]
                    else:
                        decay = (1 - iou) / (1 - their_largest)
                    largest.value = k.select(present & (iou > largest.value), iou, largest.value)
                    least.value = k.select(present & (decay < least.value), decay, least.value)
                for field, value in zip(fields, box):
                    field[rank] = value
                largest_ious[rank] = largest.value.reduce_lanes(lambda a, b: k.select(a > b, a, b))
                decay = least.value.reduce_lanes(lambda a, b: k.select(a < b, a, b))
                scores[position(rank)] = ranked_scores[rank] * (exp(decay) if self.sigma else decay)


@dataclass(frozen=True, eq=False)
class RankDecayed(Kernel):
    """Lists each image's best scores above a threshold. A work item is an image.

    Those above it are first packed to the front of the image's candidates, numbered as `class * boxes + box`.
    `ranked` then gets positions in that packed row.
    """

    candidates: BoxLists
    scores: Address
    threshold: Address
    top_k: TopK
    ranked: BoxLists

    title = "rank decayed scores"

    @property
    def work(self) -> Work:
        images = self.candidates.images
        return Work(images, 0, 0, self.top_k.scratch, 16 * images * self.top_k.wanted)

    def generate(self, k: KernelCode) -> None:
        candidates, threshold = self.candidates, k.pointer(self.threshold)[0]
        classes, length = k.sizes([candidates.classes, candidates.capacity])
        for image in k.range(k.start, k.stop):
            scores, numbers = (k.pointer(at) + image * classes * length for at in (self.scores, candidates.boxes))
            packed = k.variable(0)
            for label in k.range(classes):
                for index in k.range(k.pointer(candidates.counts)[image * classes + label]):
                    slot = label * length + index
                    with k.when(scores[slot] > threshold):
                        scores[packed.value], numbers[packed.value] = scores[slot], label * length + numbers[slot]
                        packed.value += 1
            count, position = self.top_k.select(k, scores, packed.value, k.scratch)
            for rank in k.range(count):
                k.pointer(self.ranked.boxes)[image * k.size(self.ranked.capacity) + rank] = position(rank)
            k.pointer(self.ranked.counts)[image] = count


@dataclass(frozen=True, eq=False)
class ListRanked(Kernel):
    """Writes the (image, class, box) and the score of each box that `RankDecayed` listed."""

    candidates: BoxLists
    scores: Address
    ranked: BoxLists
    output: Address
    output_scores: Address

    title = "list ranked boxes"

    @property
    def work(self) -> Work:
        return Work(1, 0, 32 * self.ranked.images * self.ranked.capacity)

    def generate(self, k: KernelCode) -> None:
        classes, length = k.sizes([self.candidates.classes, self.candidates.capacity])
        listed, divisor = k.variable(0), k.maximum(length, 1)
        for image in k.range(k.size(self.ranked.images)):
            positions = k.pointer(self.ranked.boxes) + image * k.size(self.ranked.capacity)
            for rank in k.range(k.pointer(self.ranked.counts)[image]):
                slot = image * classes * length + positions[rank]
                number, row = k.pointer(self.candidates.boxes)[slot], k.pointer(self.output) + 3 * listed.value
                row[0], row[1], row[2] = image, number // divisor, number % divisor
                k.pointer(self.output_scores)[listed.value] = k.pointer(self.scores)[slot]
                listed.value += 1
