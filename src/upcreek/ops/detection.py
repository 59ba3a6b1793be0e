"""Non-maximum suppression (NMS) and Matrix NMS. A box is (left, top, right, bottom)."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from upcreek.ir import Array, Op, Require, Size, Symbol, Type, Value
from upcreek.ops.indexing import INT64
from upcreek.ops.polygons import polygon_overlaps
from upcreek.ops.reduction import require_floats


def overlap(a: Array, b: Array, pixel_offset: int) -> Array:
    """Intersection over union, of boxes that broadcast together.

    It is 0 where a box starts beyond the other's end. Otherwise `pixel_offset` is added to every width and height,
    and a box that ends before it starts has no area.
    """

    def area(box: Array) -> Array:
        sides = box[..., 2:] - box[..., :2]
        return np.where((sides < 0).any(-1), 0, (sides + pixel_offset).prod(-1))

    apart = ((a[..., :2] > b[..., 2:]) | (b[..., :2] > a[..., 2:])).any(-1)
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]) + pixel_offset).prod(-1)
    return np.where(apart, 0, shared / (area(a) + area(b) - shared))


def candidates(scores: Array, threshold: float, top_k: int | None) -> Array:
    """The positions of the best `top_k` scores above the threshold, best first. Equal ones keep their order."""
    above = np.flatnonzero(scores > scores.dtype.type(threshold))
    return above[np.argsort(-scores[above], kind="stable")[:top_k]]


def _require_scored_boxes(require: Require, boxes: Value, scores: Value, coordinates: Size = 4) -> None:
    require_floats(require, boxes, scores)
    complaint = f"the boxes {{}} and scores {{}} are not [images, boxes, {coordinates}] and [images, classes, boxes]"
    require(boxes.rank == scores.rank == 3, complaint, boxes.shape, scores.shape)
    for have, want in zip(boxes.shape, (scores.shape[0], scores.shape[2], coordinates)):
        require(have == want, complaint, boxes.shape, scores.shape)


@dataclass(frozen=True)
class NonMaxSuppression(Op):
    """From boxes [images, boxes, 4] and scores [images, classes, boxes], the (image, class, box) of each survivor.

    For each image and class in turn, the `candidates` are visited in order, and one is kept if its `overlap` with
    every box kept so far is at most the threshold (which NaN is not). That starts as `iou_threshold`, and while it is
    above 0.5, each kept box multiplies it by `eta`, which is at most 1. Rows come in the order of keeping.
    """

    score_threshold: float
    top_k: int | None
    iou_threshold: float
    eta: float = 1.0
    pixel_offset: int = 0
    count: Symbol = field(default_factory=Symbol)

    @property
    def defines(self) -> tuple[Symbol, ...]:
        return (self.count,)

    def infer(self, require: Require, boxes: Value, scores: Value) -> Type:
        _require_scored_boxes(require, boxes, scores)
        return Type(INT64, (self.count.size, 3))

    def overlaps(self, box: Array, others: Array) -> Array:
        return overlap(box, others, self.pixel_offset)

    def compute(self, boxes: Array, scores: Array) -> Array:
        rows = []
        for image, label in np.ndindex(*scores.shape[:2]):
            waiting = candidates(scores[image, label], self.score_threshold, self.top_k)
            worst = np.zeros(len(waiting), scores.dtype)
            threshold = scores.dtype.type(self.iou_threshold)
            while len(waiting):
                best, waiting = waiting[0], waiting[1:]
                rows.append((image, label, best))
                if threshold > 0.5:
                    threshold *= scores.dtype.type(self.eta)
                # The threshold never rises, so a box that fails it once is gone for good.
                worst = np.maximum(worst[1:], self.overlaps(boxes[image, best], boxes[image, waiting]))
                waiting, worst = waiting[worst <= threshold], worst[worst <= threshold]
        return np.array(rows, np.int64).reshape(-1, 3)


@dataclass(frozen=True)
class PolygonSuppression(NonMaxSuppression):
    """The same for polygons of 4, 8, 12 or 16 corners, each given as x0, y0, x1, y1, ... It has no `pixel_offset`."""

    def infer(self, require: Require, boxes: Value, scores: Value) -> Type:
        coordinates = boxes.shape[-1]
        is_known = isinstance(coordinates, int) and coordinates in (8, 16, 24, 32)
        require(is_known, "a box has 4, 8, 16, 24 or 32 coordinates, not {}", coordinates)
        _require_scored_boxes(require, boxes, scores, coordinates)
        return Type(INT64, (self.count.size, 3))

    def overlaps(self, box: Array, others: Array) -> Array:
        return polygon_overlaps(box, others)


@dataclass(frozen=True)
class MatrixSuppression(Op):
    """Lowers the score of each of the `candidates` by its `overlap` with better ones of its class.

    It takes what `NonMaxSuppression` does. It gives the (image, class, box) of each image's `keep_top_k` best new
    scores above `post_threshold`, best first, and those scores. They fall linearly, or with `sigma` as a Gaussian.
    """

    score_threshold: float
    post_threshold: float
    top_k: int | None
    keep_top_k: int | None
    sigma: float | None
    pixel_offset: int
    count: Symbol = field(default_factory=Symbol)

    @property
    def defines(self) -> tuple[Symbol, ...]:
        return (self.count,)

    def infer(self, require: Require, boxes: Value, scores: Value) -> list[Type]:
        _require_scored_boxes(require, boxes, scores)
        return [Type(INT64, (self.count.size, 3)), Type(scores.dtype, (self.count.size,))]

    def compute(self, boxes: Array, scores: Array) -> list[Array]:
        decayed = np.full_like(scores, -np.inf)
        for image, label in np.ndindex(*scores.shape[:2]):
            order = candidates(scores[image, label], self.score_threshold, self.top_k)
            decayed[image, label, order] = scores[image, label, order] * self._decay(boxes[image, order])
        per_image = math.prod(scores.shape[1:])
        kept = [candidates(part.ravel(), self.post_threshold, self.keep_top_k) for part in decayed]
        places = np.concatenate([np.empty(0, np.int64), *(i * per_image + part for i, part in enumerate(kept))])
        return [np.stack(np.unravel_index(places, scores.shape), 1), decayed.ravel()[places]]

    def _decay(self, ranked: Array) -> Array:
        is_better = np.tri(len(ranked), k=-1, dtype=bool)
        overlaps = np.where(is_better, overlap(ranked[:, None], ranked, self.pixel_offset), 0)
        # A better box counts for less the more it is itself overlapped. Paddle skips the NaN of equal boxes.
        worst = np.fmax.reduce(overlaps, 1, initial=0)
        decay = (1 - overlaps) / (1 - worst) if self.sigma is None else np.exp((worst**2 - overlaps**2) * self.sigma)
        return np.fmin.reduce(decay, 1, initial=1, where=is_better)
