"""Reading images at places that a tensor gives."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.paddle.images import channels_first, per_axis, require_shape, settle_pads, window_places
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.frontends.paddle.values import Tensor
from upcreek.ir import Size, prod
from upcreek.ir.sizes import maximum
from upcreek.ops import Conv


@operator("grid_sampler", inputs=["X", "Grid"], outputs=["Output"], pir="grid_sample", offsets="x")
def grid_sample(
    g: Lowering,
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["bilinear", "nearest"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = True,
) -> Tensor:
    """Sample images or volumes at the points (x, y) or (x, y, z) along the last axis of `grid`.

    -1 and 1 are the centres of the outermost pixels with `align_corners`, and their outer edges without.
    `padding_mode` says what lies beyond.
    """
    batch, channels, *sizes = channels_first(g, x, "NCHW", 4, 5).shape
    g.require(grid.rank == x.rank, "the grid {} does not suit the input {}", grid.shape, x.shape)
    extents = grid.shape[1:-1]
    require_shape(g, "grid", grid, (batch, *extents, len(sizes)))
    points = g.reshape(g.cast(grid, x.dtype), (batch, prod(extents), len(sizes)))
    places = []
    for column, size in zip(reversed(g.split(points, 2, [1] * len(sizes))), sizes):
        span = size - 1 if align_corners else size
        place = (g.squeeze(column, 2) + 1) * (g.tensor(span, x.dtype) / 2)
        if padding_mode == "reflection":
            place = _reflect(g, place, span)
        place = place if align_corners else place - 0.5
        places.append(place if padding_mode == "zeros" else g.clip(place, 0, size - 1))
    if mode == "nearest":
        pixels, inside = _read(g, x, [_nearest(g, place, size, len(sizes)) for place, size in zip(places, sizes)])
        samples = g.where(inside, pixels, 0)
    else:
        samples = _blend(g, x, places)
    return g.reshape(g.move_axis(samples, 2, 1), (batch, channels, *extents))


def _reflect(g: Lowering, place: Tensor, span: Size) -> Tensor:
    """Fold places back between 0 and `span`."""
    period = g.tensor(maximum(2 * span, 1), place.dtype)
    distance = g.apply("abs", place)
    phase = distance - g.apply("floor", distance / period) * period
    return g.minimum(phase, period - phase)


def _nearest(g: Lowering, place: Tensor, size: Size, spatial: int) -> Tensor:
    if not g.written_before(3, 2):
        return g.apply("round", place)
    # Older releases round halves away from zero, and in a volume first drop what lies beyond the outermost centres.
    inside = place > -0.5 if spatial == 2 else (place >= 0) & (place <= size - 1)
    return g.where(inside, g.apply("floor", place + 0.5), -1)


def _blend(g: Lowering, x: Tensor, places: Sequence[Tensor]) -> Tensor:
    """Interpolate linearly at places [batch, points], with zeros outside, to give [batch, points, channels].

    The corners around each point lie along a new first axis, so that one gather reads them all.
    """
    corners = np.array(list(itertools.product((0, 1), repeat=len(places))), x.dtype)
    taps, shares = [], []
    for place, steps in zip(places, corners.T[:, :, None, None]):
        below = g.apply("floor", place)
        taps.append(below + g.constant(steps))
        shares.append((place - below) * g.constant(2 * steps - 1) + g.constant(1 - steps))
    pixels, inside = _read(g, x, taps)
    weights = g.unsqueeze(reduce(Tensor.__mul__, shares), -1)
    return g.reduce("sum", g.where(inside, pixels * weights, 0), [0])


def _read(g: Lowering, x: Tensor, taps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """All channels of the pixels at whole-numbered places [..., batch, points], and which of them exist."""
    batch, channels, *sizes = x.shape
    g.require(prod(sizes) > 0, "the input {} is empty", x.shape)
    inside = reduce(Tensor.__and__, [(tap >= 0) & (tap < size) for tap, size in zip(taps, sizes)])
    row = g.iota(batch, rank=2)
    for tap, size in zip(taps, sizes):
        row = row * size + g.cast(g.where(inside, tap, 0), np.int64)
    table = g.reshape(g.move_axis(x, 1, -1), (batch * prod(sizes), channels))
    return g.gather(table, row), g.unsqueeze(inside, -1)


@operator(
    "affine_grid",
    inputs=["Theta"],
    outputs=["Output"],
    pir="affine_grid(theta, output_shape)",
    aliases={"output_shape": "OutputShape"},
    offsets="theta",
)
def affine_grid(g: Lowering, theta: Tensor, *, output_shape: list[Size], align_corners: bool = True) -> Tensor:
    """The grid with which `grid_sampler` applies the affine maps `theta`, [batch, 2, 3] or [batch, 3, 4].

    `output_shape` is that of the sampled images or volumes, batch and channels included.
    """
    extents = output_shape[2:]
    rank = len(extents)
    g.require(rank in (2, 3), "output_shape must be 4 or 5 sizes, not {}", tuple(output_shape))
    require_shape(g, "maps", theta, (*theta.shape[:1], rank, rank + 1))
    columns = [g.reshape(column, (theta.shape[0], *[1] * rank, rank)) for column in g.split(theta, 2, [1] * (rank + 1))]
    grid = columns.pop()
    for axis, (extent, column) in enumerate(zip(extents, reversed(columns)), start=1):
        doubled = g.cast(g.iota(extent, axis=axis, rank=rank + 2), theta.dtype) * 2
        line = doubled / maximum(extent - 1, 1) if align_corners else (doubled + 1) / extent
        grid = grid + (line - 1) * column
    return grid


@operator(
    "deformable_conv",
    "deformable_conv_v1",
    inputs=["Input", "Offset", "Filter", "Mask"],
    outputs=["Output"],
    pir="deformable_conv",
    ignores="im2col_step",
)
def deformable_conv(
    g: Lowering,
    x: Tensor,
    offset: Tensor,
    filter: Tensor,
    mask: Tensor | None = None,
    *,
    strides: list[int] | None = None,
    paddings: list[int] | None = None,
    dilations: list[int] | None = None,
    groups: int = 1,
    deformable_groups: int = 1,
) -> Tensor:
    """A convolution whose taps each move by a (y, x) pair from `offset` and are weighed by `mask`.

    Both have channels for every tap of each of `deformable_groups`, which share the input's channels equally.
    """
    batch, channels, *sizes = channels_first(g, x, "NCHW", 4).shape
    if min(groups, deformable_groups) < 1:
        raise ModelError(f"groups and deformable_groups must be positive, not {groups} and {deformable_groups}")
    g.require(filter.rank == 4, "the filter {} does not suit the input {}", filter.shape, x.shape)
    g.require(channels % deformable_groups == 0, "the input {} has no {} groups", x.shape, deformable_groups)
    window = [g.pin(size) for size in filter.shape[2:]]
    steps, gaps = per_axis("strides", strides, 2), per_axis("dilations", dilations, 2)
    pads = settle_pads(paddings, "EXPLICIT", sizes, window, steps)
    extents = Conv(steps, gaps, groups, pads).infer(g.require, x, filter).shape[2:]
    images, depth, taps = batch * deformable_groups, channels // deformable_groups, window[0] * window[1]

    def by_tap(name: str, field: Tensor, count: int) -> list[Tensor]:
        """Each of a tap's `count` numbers, as [images, *extents, *window]."""
        require_shape(g, name, field, (batch, deformable_groups * taps * count, *extents))
        parts = g.split(g.reshape(field, (images, taps, count, prod(extents))), 2, [1] * count)
        return [g.reshape(g.move_axis(part, 1, -1), (images, *extents, *window)) for part in parts]

    starts = window_places(g, extents, window, steps, gaps)
    places = [
        g.reshape(shift + g.cast(start - before, x.dtype), (images, prod(extents) * taps))
        for shift, start, (before, _) in zip(by_tap("offset", offset, 2), starts, pads)
    ]
    samples = _blend(g, g.reshape(x, (images, depth, *sizes)), places)
    if mask is not None:
        samples = samples * g.reshape(by_tap("mask", mask, 1)[0], (*places[0].shape, 1))
    # With each window's samples side by side in a row, what is left is a plain strided convolution.
    samples = g.move_axis(g.reshape(samples, (batch, deformable_groups, samples.shape[1], depth)), 1, 2)
    rows = g.move_axis(g.reshape(samples, (batch, extents[0], extents[1] * taps, channels)), 3, 1)
    flat_filter = g.reshape(filter, (*filter.shape[:2], 1, taps))
    return g.emit(Conv((1, taps), (1, 1), groups, ((0, 0), (0, 0))), rows, flat_filter)
