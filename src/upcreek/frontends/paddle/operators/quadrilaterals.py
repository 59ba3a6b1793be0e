"""The operators of text detectors such as EAST and FOTS, whose regions have four corners: x0, y0, x1, y1, ..."""

from __future__ import annotations

from typing import Any

import numpy as np

from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.boxes import image_offsets
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array
from upcreek.ops.reduction import require_floats
from upcreek.ops.segments import sequence_numbers

_NEAR = 1e-4
"""Points closer than this count as the same."""


@operator("polygon_box_transform", inputs=["Input"], outputs=["Output"])
def polygon_box_transform(g: Lowering, x: Tensor) -> Tensor:
    """Corners in the image, from their distances to each cell of a map of stride 4. Channels alternate x and y."""
    g.require(x.rank == 4, "it takes a map of 4 axes, not {}", x.shape)
    g.require(x.shape[1] % 2 == 0, "the channels must be pairs of x and y, but there are {}", x.shape[1])
    channel, row, column = (g.iota(x.shape[axis], axis=axis, rank=4) for axis in (1, 2, 3))
    return g.cast(g.where(g.equal(channel % 2, 0), column, row) * 4, x.dtype) - x


@operator("roi_perspective_transform", inputs=["X", "ROIs"], outputs=["Out", "Mask", "TransformMatrix"])
def roi_perspective_transform(
    g: Lowering,
    x: Tensor,
    quads: Sequences,
    *,
    transformed_height: int = 1,
    transformed_width: int = 1,
    spatial_scale: float = 1.0,
) -> tuple[Sequences, Tensor, Tensor]:
    """Warp each quadrilateral to a rectangle of the given height. It keeps its aspect ratio, up to the given width.

    The mask is 1 where a pixel lies inside both the region and the image; the others are 0. Each row of the last
    output is the 3 x 3 matrix from the rectangle to the image.
    """
    corners, grid = quads.data, (transformed_height, transformed_width)
    require_floats(g.require, x, corners)
    g.require(x.rank == 4 and corners.rank == 2, "it takes a map and a matrix, not {} and {}", x.shape, corners.shape)
    g.require(corners.shape[1] == 8, "a region has 8 coordinates, not {}", corners.shape[1])
    g.require(x.shape[2] * x.shape[3] > 0, "the feature map {} is empty", x.shape)
    g.require(min(grid) > 0, "the size {} is not positive", grid)
    offsets, count = image_offsets(g, quads, None), corners.shape[0]
    g.require(offsets.size - 1 <= x.shape[0], "the regions are for {} images, not {}", offsets.size - 1, x.shape[0])
    types = [(x.dtype, (count, x.shape[1], *grid)), (np.dtype(np.int32), (count, 1, *grid)), (x.dtype, (count, 9))]
    inputs = [x, corners, sequence_numbers(g, offsets, count)]
    warped, mask, matrices = g.opaque(_warp, inputs, types, grid, spatial_scale)
    return Sequences(warped, quads.offsets), mask, matrices


def _warp(x: Array, quads: Array, images: Array, grid: tuple[int, int], scale: float) -> list[Array]:
    warped, masks = np.zeros((len(quads), x.shape[1], *grid), x.dtype), np.zeros((len(quads), 1, *grid), bool)
    matrices = np.zeros((len(quads), 3, 3), x.dtype)
    rows, columns = np.indices(grid, x.dtype)
    height, width = x.shape[2:]
    for region, corners in enumerate((quads * scale).reshape(-1, 4, 2)):
        matrices[region] = _homography(corners, *grid)
        u, v, w = (a * columns + b * rows + c for a, b, c in matrices[region])
        xs, ys = u / w, v / w
        in_image = (np.minimum(xs, ys) >= _NEAR - 0.5) & (xs <= width - 0.5 - _NEAR) & (ys <= height - 0.5 - _NEAR)
        masks[region] = inside = in_image & _in_polygon(xs, ys, corners)
        for row, down in _neighbours(ys[inside], height):
            for column, across in _neighbours(xs[inside], width):
                warped[region][:, inside] += x[images[region]][:, row, column] * (down * across)
    return [warped, masks, matrices.reshape(-1, 9)]


def _homography(corners: Array, height: int, most_width: int) -> Array:
    a, b, c, d = corners
    top, right, bottom, left = np.sqrt(np.square(corners - np.roll(corners, -1, 0)).sum(1))
    last_row = max(height, 2) - 1
    wanted = np.floor((top + bottom) * last_row / (right + left) + 0.5)
    last_column = max(int(min(wanted, most_width - 1)), 1) if np.isfinite(wanted) else 1

    def cross(p: Array, q: Array) -> Any:
        return p[0] * q[1] - q[0] * p[1]

    skew, determinant = a - b + c - d, cross(b - c, d - c) + 1e-5
    along, down = cross(skew, d - c) / determinant, cross(b - c, skew) / determinant
    columns = np.append(b - a + along * b, along) / last_column, np.append(d - a + down * d, down) / last_row
    return np.stack([*columns, np.append(a, 1)], 1)


def _in_polygon(xs: Array, ys: Array, corners: Array) -> Array:
    """By counting the edges that a ray to the right crosses. Points on an edge are inside."""
    on_edge, is_odd = np.zeros((2, *xs.shape), bool)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, -1, 0)):
        if abs(y0 - y1) < _NEAR:
            is_level = np.maximum(abs(ys - y0), abs(ys - y1)) < _NEAR
            on_edge |= is_level & (min(x0, x1) - xs < _NEAR) & (xs - max(x0, x1) < _NEAR)
        else:
            gap = (ys - y0) * (x1 - x0) / (y1 - y0) + x0 - xs
            past_start, past_end = ys - min(y0, y1), ys - max(y0, y1)
            on_edge |= (abs(gap) < _NEAR) & (past_start > -_NEAR) & (past_end < _NEAR)
            is_odd ^= (gap > _NEAR) & (past_start >= _NEAR) & (past_end <= _NEAR)
    return on_edge | is_odd


def _neighbours(places: Array, size: int) -> list[tuple[Array, Array]]:
    places = np.where(places < _NEAR, 0, places).clip(None, size - 1)
    below = np.floor(places)
    pixels, fraction = below.astype(np.int64), places - below
    return [(pixels, 1 - fraction), (np.minimum(pixels + 1, size - 1), fraction)]
