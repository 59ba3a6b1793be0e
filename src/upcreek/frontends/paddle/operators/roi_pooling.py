"""Pooling a feature map over regions of interest. Their windows differ in size, so all but `roi_align` run in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from upcreek.errors import ModelError
from upcreek.frontends.common.offsets import lengths_of
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.boxes import image_offsets, require_boxes
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array, Size
from upcreek.ops import RoiAlign
from upcreek.ops.reduction import require_floats
from upcreek.ops.segments import sequence_numbers

_INPUTS = ["X", "ROIs", "RoisNum", "RoisLod"]


@operator("roi_align", inputs=_INPUTS, pir="roi_align(x, boxes, counts)")
def roi_align(
    g: Lowering,
    x: Tensor,
    boxes: Sequences,
    counts: Tensor | None,
    offsets: Tensor | None,
    *,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Divide each region into a grid, and average bilinear samples in each cell: [regions, channels, height, width].

    A cell has `sampling_ratio` samples each way, or if that is not positive, about one a pixel. `aligned` puts the
    centres of pixels at halves. Regions are divided among images by `RoisNum` or by their offsets.
    """
    inputs = _inputs(g, x, boxes, counts, offsets)
    return g.emit(RoiAlign(_grid(pooled_height, pooled_width), spatial_scale, sampling_ratio, aligned), *inputs)


@operator("roi_pool", inputs=_INPUTS, outputs=["Out", "Argmax"], pir="roi_pool(x, boxes, counts)")
def roi_pool(
    g: Lowering,
    x: Tensor,
    boxes: Sequences,
    counts: Tensor | None,
    offsets: Tensor | None,
    *,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
) -> tuple[Tensor, ...]:
    """Round each region to pixels, divide it into a grid, and take each cell's maximum and its place in the image.

    A cell outside the image gives 0 and -1.
    """
    inputs = _inputs(g, x, boxes, counts, offsets)
    return _pool(g, _maxima, inputs, [x.dtype, np.int64], x.shape[1], (pooled_height, pooled_width), spatial_scale)


@operator("psroi_pool", inputs=_INPUTS[:3], pir="psroi_pool")
def psroi_pool(
    g: Lowering,
    x: Tensor,
    boxes: Sequences,
    counts: Tensor | None,
    *,
    pooled_height: int = 1,
    pooled_width: int = 1,
    output_channels: int = 1,
    spatial_scale: float = 1.0,
) -> Tensor:
    """R-FCN's position-sensitive pooling: each cell of a region's grid is the mean of input channels of its own."""
    inputs = _inputs(g, x, boxes, counts, None)
    wanted = output_channels * pooled_height * pooled_width
    g.require(x.shape[1] == wanted, "it needs {} channels, not {}", wanted, x.shape[1])
    grid = pooled_height, pooled_width
    return _pool(g, _sensitive_means, inputs, [x.dtype], output_channels, grid, spatial_scale)[0]


def _inputs(g: Lowering, x: Tensor, boxes: Sequences, counts: Tensor | None, offsets: Tensor | None) -> list[Tensor]:
    """The feature map, the regions, and the image of each."""
    g.require(x.rank == 4, "it takes a feature map of 4 axes, not {}", x.shape)
    g.require(x.shape[2] * x.shape[3] > 0, "the feature map {} is empty", x.shape)
    require_boxes(g, boxes.data, 2)
    require_floats(g.require, x, boxes.data)
    if offsets is not None:
        counts = lengths_of(g, g.flatten(offsets))
    offsets = image_offsets(g, boxes, counts)
    g.require(offsets.size - 1 == x.shape[0], "the regions are for {} images, not {}", offsets.size - 1, x.shape[0])
    return [x, boxes.data, sequence_numbers(g, offsets, boxes.data.shape[0])]


def _grid(height: int, width: int) -> tuple[int, int]:
    if min(height, width) < 1:
        raise ModelError(f"the pooled height and width must be positive, not {[height, width]}")
    return height, width


def _pool(
    g: Lowering,
    function: Callable[..., Any],
    inputs: list[Tensor],
    dtypes: Sequence[DTypeLike],
    channels: Size,
    grid: tuple[int, int],
    *settings: Any,
) -> tuple[Tensor, ...]:
    shape = (inputs[1].shape[0], channels, *_grid(*grid))
    return g.opaque(function, inputs, [(dtype, shape) for dtype in dtypes], grid, *settings)


def _round(x: Array) -> Array:
    return np.trunc(x + np.copysign(0.5, x, dtype=x.dtype))


def _windows(start: Array | int, size: Array, cells: int, limit: int, shift: Any = 0) -> list[slice]:
    """The pixels of each cell along one axis: every one that it touches."""
    edges = np.arange(cells + 1, dtype=size.dtype) * (size / cells) + start
    firsts, ends = (np.nan_to_num(whole + shift).clip(0, limit) for whole in (np.floor(edges[:-1]), np.ceil(edges[1:])))
    return [slice(int(first), int(end)) for first, end in zip(firsts, ends)]


def _maxima(x: Array, boxes: Array, images: Array, grid: tuple[int, int], scale: float) -> list[Array]:
    channels, height, width = x.shape[1:]
    shape = (len(boxes), channels, *grid)
    maxima, places = np.zeros(shape, x.dtype), np.full(shape, -1)
    positions = np.arange(height * width).reshape(height, width)
    for region, (left, top, right, bottom) in enumerate(_round(boxes * scale)):
        rows = _windows(0, np.maximum(bottom - top + 1, 1), grid[0], height, top)
        columns = _windows(0, np.maximum(right - left + 1, 1), grid[1], width, left)
        for i, j in np.ndindex(*grid):
            if len(window := positions[rows[i], columns[j]].ravel()):
                values = x[images[region], :, rows[i], columns[j]].reshape(channels, len(window))
                maxima[region, :, i, j], places[region, :, i, j] = values.max(1), window[values.argmax(1)]
    return [maxima, places]


def _sensitive_means(x: Array, boxes: Array, images: Array, grid: tuple[int, int], scale: float) -> Array:
    batch, channels, height, width = x.shape
    x = x.reshape(batch, channels // (grid[0] * grid[1]), *grid, height, width)
    means = np.zeros((len(boxes), *x.shape[1:4]), x.dtype)
    for region, (left, top, right, bottom) in enumerate((_round(boxes) + np.array([0, 0, 1, 1], x.dtype)) * scale):
        rows = _windows(top, np.maximum(bottom - top, 0.1, dtype=x.dtype), grid[0], height)
        columns = _windows(left, np.maximum(right - left, 0.1, dtype=x.dtype), grid[1], width)
        for i, j in np.ndindex(*grid):
            if (values := x[images[region], :, i, j, rows[i], columns[j]]).size:
                means[region, :, i, j] = values.mean((1, 2))
    return means
