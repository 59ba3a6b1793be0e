"""Reading images at places that a tensor gives."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.images import window_places
from upcreek.frontends.common.values import Tensor
from upcreek.ir import Size, prod
from upcreek.ir.sizes import maximum
from upcreek.ops import Builder, Conv
from upcreek.ops.segments import require_shape


def sample_grid(
    g: Builder,
    x: Tensor,
    grid: Tensor,
    padding_mode: str,
    *,
    align_corners: bool,
    nearest: Callable[[Tensor, Size], Tensor] | None = None,
) -> Tensor:
    """Sample at points from -1 to 1: linearly, or at the pixels that `nearest(places, size)` gives along each axis."""
    g.require(x.rank in (4, 5), "the input must have 4 or 5 axes, but its shape is {}", x.shape)
    batch, channels, *sizes = x.shape
    g.require(grid.rank == x.rank, "the grid {} does not suit the input {}", grid.shape, x.shape)
    extents = grid.shape[1:-1]
    require_shape(g.require, "the grid", grid, (batch, *extents, len(sizes)))
    points = g.reshape(g.cast(grid, x.dtype), (batch, prod(extents), len(sizes)))
    places = []
    for column, size in zip(reversed(g.split(points, 2, [1] * len(sizes))), sizes):
        span = size - 1 if align_corners else size
        place = (g.squeeze(column, 2) + 1) * (g.tensor(span, x.dtype) / 2)
        if padding_mode == "reflection":
            place = _reflect(g, place, span)
        place = place if align_corners else place - 0.5
        places.append(place if padding_mode == "zeros" else g.clip(place, 0, size - 1))
    if nearest:
        pixels, inside = _read(g, x, list(map(nearest, places, sizes)))
        samples = g.where(inside, pixels, 0)
    else:
        samples = _blend(g, x, places)
    return g.reshape(g.move_axis(samples, 2, 1), (batch, channels, *extents))


def deform(
    g: Builder, conv: Conv, x: Tensor, filter: Tensor, offset: Tensor, mask: Tensor | None, deformable_groups: int
) -> Tensor:
    """A convolution of images whose taps each move by a (y, x) pair from `offset` and are weighed by `mask`."""
    (batch, channels, *sizes), groups = x.shape, conv.groups
    if min(groups, deformable_groups) < 1:
        raise ModelError(f"groups and deformable_groups must be positive, not {groups} and {deformable_groups}")
    g.require(filter.rank == 4, "the filter {} does not suit the input {}", filter.shape, x.shape)
    g.require(channels % deformable_groups == 0, "the input {} has no {} groups", x.shape, deformable_groups)
    window = [g.pin(size) for size in filter.shape[2:]]
    extents = conv.infer(g.require, x, filter).shape[2:]
    images, depth, taps = batch * deformable_groups, channels // deformable_groups, window[0] * window[1]

    def by_tap(name: str, field: Tensor, count: int) -> list[Tensor]:
        """Each of a tap's `count` numbers, as [images, *extents, *window]."""
        require_shape(g.require, f"the {name}", field, (batch, deformable_groups * taps * count, *extents))
        parts = g.split(g.reshape(field, (images, taps, count, prod(extents))), 2, [1] * count)
        return [g.reshape(g.move_axis(part, 1, -1), (images, *extents, *window)) for part in parts]

    starts = window_places(g, extents, window, conv.strides, conv.dilations)
    places = [
        g.reshape(shift + g.cast(start - before, x.dtype), (images, prod(extents) * taps))
        for shift, start, (before, _) in zip(by_tap("offset", offset, 2), starts, conv.pads)
    ]
    samples = _blend(g, g.reshape(x, (images, depth, *sizes)), places)
    if mask is not None:
        samples = samples * g.reshape(by_tap("mask", mask, 1)[0], (*places[0].shape, 1))
    # With each window's samples side by side in a row, what is left is a plain strided convolution.
    samples = g.move_axis(g.reshape(samples, (batch, deformable_groups, samples.shape[1], depth)), 1, 2)
    rows = g.move_axis(g.reshape(samples, (batch, extents[0], extents[1] * taps, channels)), 3, 1)
    flat_filter = g.reshape(filter, (*filter.shape[:2], 1, taps))
    return g.emit(Conv((1, taps), (1, 1), groups, ((0, 0), (0, 0))), rows, flat_filter)


def _reflect(g: Builder, place: Tensor, span: Size) -> Tensor:
    """Fold places back between 0 and `span`."""
    period = g.tensor(maximum(2 * span, 1), place.dtype)
    distance = g.apply("abs", place)
    phase = distance - g.apply("floor", distance / period) * period
    return g.minimum(phase, period - phase)


def _blend(g: Builder, x: Tensor, places: Sequence[Tensor]) -> Tensor:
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


def _read(g: Builder, x: Tensor, taps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """All channels of the pixels at whole-numbered places [..., batch, points], and which of them exist."""
    batch, channels, *sizes = x.shape
    g.require(prod(sizes) > 0, "the input {} is empty", x.shape)
    inside = reduce(Tensor.__and__, [(tap >= 0) & (tap < size) for tap, size in zip(taps, sizes)])
    row = g.iota(batch, rank=2)
    for tap, size in zip(taps, sizes):
        row = row * size + g.cast(g.where(inside, tap, 0), np.int64)
    table = g.reshape(g.move_axis(x, 1, -1), (batch * prod(sizes), channels))
    return g.gather(table, row), g.unsqueeze(inside, -1)
