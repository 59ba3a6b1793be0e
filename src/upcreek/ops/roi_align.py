"""Sampling a feature map over regions. A region is (left, top, right, bottom)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from upcreek.errors import InputError
from upcreek.ir import Array, Op, Require, Type, Value
from upcreek.ops.reduction import require_floats

_MOST_SAMPLES = 1 << 16


@dataclass(frozen=True)
class RoiAlign(Op):
    """From `x` [images, channels, height, width], boxes [regions, 4] and the image of each, [regions, channels, *grid].

    A cell of the grid is the mean of `samples` bilinear samples each way, or if that is not positive, of about one a
    pixel. Boxes are multiplied by `scale`. `aligned` puts the centres of pixels at halves; without it, a region is at
    least one pixel across.
    """

    grid: tuple[int, int]
    scale: float
    samples: int
    aligned: bool

    def infer(self, require: Require, x: Value, boxes: Value, images: Value) -> Type:
        require_floats(require, x, boxes)
        return Type(x.dtype, (boxes.shape[0], x.shape[1], *self.grid))

    def compute(self, x: Array, boxes: Array, images: Array) -> Array:
        boxes = boxes * self.scale - (0.5 if self.aligned else 0)
        sizes = boxes[:, 2:] - boxes[:, :2] if self.aligned else np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
        means = np.zeros((len(boxes), x.shape[1], *self.grid), x.dtype)
        for region, ((left, top), (width, height)) in enumerate(zip(boxes[:, :2], sizes)):
            rows, down = _sampling_weights(top, height, self.grid[0], self.samples, x.shape[2])
            columns, across = _sampling_weights(left, width, self.grid[1], self.samples, x.shape[3])
            means[region] = down @ x[images[region], :, rows, columns] @ across.T
        return means


def _sampling_weights(start: Array, size: Array, cells: int, ratio: int, limit: int) -> tuple[slice, Array]:
    """Sampling is separable: along one axis, the pixels that count, and what each gives to each cell."""
    samples = ratio if ratio > 0 else float(np.ceil(size / cells))
    if not (np.isfinite(start + size) and samples <= _MOST_SAMPLES):
        raise InputError(f"a region starts at {start} and is {size} pixels across: it is not a box in the image")
    within = (np.arange(samples, dtype=size.dtype) + 0.5) / size.dtype.type(samples)
    points = start + size / size.dtype.type(cells) * (np.arange(cells, dtype=size.dtype)[:, None] + within)
    inside, points = (points >= -1) & (points <= limit), points.clip(0, limit - 1)
    pixels = slice(int(points.min(initial=limit - 1)), int(np.ceil(points.max(initial=0))) + 1)
    nearness = np.maximum(1 - np.abs(points[..., None] - np.arange(limit, dtype=size.dtype)[pixels]), 0)
    return pixels, (nearness * inside[..., None]).sum(1) / max(int(samples), 1)
