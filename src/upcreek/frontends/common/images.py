"""What the operators on images share: windows, padding, and constants that vary by channel."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.values import Tensor
from upcreek.ir import Size, prod
from upcreek.ir.sizes import ceil_divide, maximum
from upcreek.ops import ArgReduce, Builder

Pads: TypeAlias = tuple[tuple[Size, Size], ...]


def per_axis(name: str, numbers: Sequence[int] | None, count: int) -> tuple[int, ...]:
    """A window, strides or dilations, for `count` spatial axes. They default to 1."""
    if numbers is None:
        return (1,) * count
    if len(numbers) != count or min(numbers) < 1:
        raise ModelError(f"{name} must be {count} positive numbers, not {list(numbers)}")
    return tuple(numbers)


def same_padding(size: Size, window: int, stride: int) -> tuple[Size, Size]:
    total = (ceil_divide(size, stride) - 1) * stride + window - size
    # Only a stride longer than the window can leave elements over, and a needless maximum would clutter later sizes.
    if window < stride:
        total = 0 if window == 1 else maximum(total, 0)
    return total // 2, total - total // 2


def window_places(
    g: Builder, extents: Sequence[Size], window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> list[Tensor]:
    """For each axis of a padded image, the coordinates that the windows read. They broadcast to [*extents, *window]."""
    spatial, rank = len(extents), 2 * len(extents)
    return [
        g.iota(extent, axis=axis, rank=rank) * stride + g.iota(width, axis=spatial + axis, rank=rank) * gap
        for axis, (extent, width, stride, gap) in enumerate(zip(extents, window, strides, dilations))
    ]


def along(g: Builder, vector: Tensor, x: Tensor, *axes: int) -> Tensor:
    """A scale or a bias, shaped to vary along `axes` of `x`."""
    chosen = [g.axis(axis, x.rank) for axis in axes]
    shape = [size if axis in chosen else 1 for axis, size in enumerate(x.shape)]
    complaint = "its weights {} do not suit the input {}, which needs {} of them"
    g.require(vector.size == prod(shape), complaint, vector.shape, x.shape, prod(shape))
    return g.reshape(g.cast(vector, x.dtype), shape)


def affine_along(g: Builder, x: Tensor, scale: Tensor | None, bias: Tensor | None, *axes: int) -> Tensor:
    """`x * scale + bias`, where both vary along `axes` and either may be missing."""
    scaled = x if scale is None else x * along(g, scale, x, *axes)
    return scaled if bias is None else scaled + along(g, bias, x, *axes)


def find_maxima(g: Builder, x: Tensor, starts: list[Tensor], lasts: list[Tensor], window: Sequence[Size]) -> Tensor:
    """Where the windows, which run from `starts` to `lasts` and are at most `window` long, have their maxima."""
    batch, channels, *sizes = x.shape
    pixels, filled = g.constant(0, np.int64), []
    for axis, (start, last, width, size) in enumerate(zip(starts, lasts, window, sizes)):
        # A tap outside repeats its neighbour inside, which changes neither the maximum nor which one comes first.
        taps = g.minimum(start + g.iota(width, axis=len(sizes) + axis, rank=start.rank), last)
        pixels = pixels * size + g.clip(taps, 0, size - 1)
        filled.append((start < size) & (last >= 0))
    places, taps_each = prod(pixels.shape[: len(sizes)]), prod(window)
    windows = g.gather(g.reshape(x, (batch, channels, prod(sizes))), g.reshape(pixels, (places, taps_each)), 2)
    best = g.emit(ArgReduce(3, "max"), windows) + g.iota(places, rank=2) * taps_each
    positions = g.flatten(g.where(reduce(Tensor.__and__, filled), pixels, -1))
    return g.gather(g.cast(positions, np.int32), best)


def count_windows(g: Builder, room: Size, stride: int) -> Size:
    """How many places there are for a window that can move by `room`.

    Paddle and ONNX Runtime divide as C does, so a window that is too long by less than a stride still has one.
    """
    if stride == 1 or (g.should_guard(room) and g.decide(room >= 0, likely=True)):
        return room // stride + 1
    g.require(room > -stride, "the padded input is {} shorter than the window", -room)
    return maximum(room, 0) // stride + 1
