"""Sampling a feature map over regions. A region is (left, top, right, bottom)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from upcreek.errors import InputError
from upcreek.ir import Array, Op, Require, Type, Value
from upcreek.ops.reduction import require_floats

MOST_SAMPLES = 1 << 16
NOT_A_BOX = "region {} is not a box in the image: it is not finite, or is far too large"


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
        require(x.rank == 4, "it takes a feature map of 4 axes, not {}", x.shape)
        require(x.shape[2] * x.shape[3] > 0, "the feature map {} is empty", x.shape)
        complaint = "the boxes {} and their images {} are not [regions, 4] and int64 [regions]"
        require(boxes.rank == 2 and images.rank == 1 and images.dtype == np.int64, complaint, boxes.shape, images.shape)
        for have, want in zip(boxes.shape, (images.shape[0], 4)):
            require(have == want, complaint, boxes.shape, images.shape)
        return Type(x.dtype, (boxes.shape[0], x.shape[1], *self.grid))

    def compute(self, x: Array, boxes: Array, images: Array) -> Array:
        boxes = boxes * self.scale - (0.5 if self.aligned else 0)
        grid = np.array(self.grid[::-1], boxes.dtype)
        sizes = boxes[:, 2:] - boxes[:, :2] if self.aligned else np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
        samples = np.full_like(sizes, self.samples) if self.samples > 0 else np.ceil(sizes / grid)
        valid = (np.isfinite(boxes[:, :2] + sizes) & (samples <= MOST_SAMPLES)).all(1)
        if (wrong := np.flatnonzero(~valid | (images < 0) | (images >= len(x)))).size:
            raise InputError(NOT_A_BOX.format(wrong[0]))
        means = np.zeros((len(boxes), x.shape[1], *self.grid), x.dtype)
        for region, ((left, top), (width, height)) in enumerate(zip(boxes[:, :2], sizes)):
            rows, down = _sampling_weights(top, height, self.grid[0], samples[region, 1], x.shape[2])
            columns, across = _sampling_weights(left, width, self.grid[1], samples[region, 0], x.shape[3])
            means[region] = down @ x[images[region], :, rows, columns] @ across.T
        return means


def _sampling_weights(start: Array, size: Array, cells: int, samples: float, limit: int) -> tuple[slice, Array]:
    """Sampling is separable: along one axis, the pixels that count, and what each gives to each cell."""
    samples = max(int(samples), 0)
    within = (np.arange(samples, dtype=size.dtype) + 0.5) / size.dtype.type(samples)
    points = start + size / size.dtype.type(cells) * (np.arange(cells, dtype=size.dtype)[:, None] + within)
    inside, points = (points >= -1) & (points <= limit), points.clip(0, limit - 1)
    pixels = slice(int(points.min(initial=limit - 1)), int(np.ceil(points.max(initial=0))) + 1)
    nearness = np.maximum(1 - np.abs(points[..., None] - np.arange(limit, dtype=size.dtype)[pixels]), 0)
    return pixels, (nearness * inside[..., None]).sum(1) / max(samples, 1)
