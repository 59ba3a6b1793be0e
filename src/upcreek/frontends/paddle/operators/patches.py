"""Cutting images into windows, and adding windows up into images."""

from __future__ import annotations

from upcreek.errors import ModelError
from upcreek.frontends.common.images import Pads, per_axis, window_places
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.images import channels_first
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Shape, prod
from upcreek.ops import Scatter


@operator("unfold", outputs=["Y"], pir="unfold")
def unfold(
    g: Lowering, x: Tensor, *, kernel_sizes: list[int], strides: list[int], paddings: list[int], dilations: list[int]
) -> Tensor:
    """Lay each window of an image out as a column: [batch, channels * window, places].

    `paddings` is top, left, bottom, right.
    """
    padded = g.pad(channels_first(g, x, "NCHW", 4), ((0, 0), (0, 0), *_pads(paddings)))
    batch, channels, *sizes = padded.shape
    pixels = _pixels(g, tuple(sizes), kernel_sizes, strides, dilations)
    columns = g.gather(g.reshape(padded, (batch, channels, prod(sizes))), pixels, 2)
    return g.reshape(columns, (batch, channels * pixels.shape[0], pixels.shape[1]))


@operator("fold", outputs=["Y"], pir="fold")
def fold(
    g: Lowering,
    x: Tensor,
    *,
    output_sizes: list[int],
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Tensor:
    """Put the columns that `unfold` makes back into an image of `output_sizes`, adding where windows overlap."""
    batch, rows, places = channels_first(g, x, "NCHW", 3).shape
    extents, pads = per_axis("output_sizes", output_sizes, 2), _pads(paddings)
    sizes = tuple(before + extent + after for extent, (before, after) in zip(extents, pads))
    pixels = _pixels(g, sizes, kernel_sizes, strides, dilations)
    taps, wanted = pixels.shape
    g.require(rows % taps == 0, "the input {} does not hold whole windows of {} pixels", x.shape, taps)
    g.require(places == wanted, "the input {} must have {} columns", x.shape, wanted)
    planes = batch * (rows // taps)
    updates = g.transpose(g.reshape(x, (planes, pixels.size)), (1, 0))
    sums = g.emit(Scatter("add"), g.full((prod(sizes), planes), 0, x.dtype), g.flatten(pixels), updates)
    padded = g.reshape(g.transpose(sums, (1, 0)), (batch, rows // taps, *sizes))
    return g.part(g.part(padded, 2, pads[0][0], extents[0]), 3, pads[1][0], extents[1])


def _pads(paddings: list[int]) -> Pads:
    if len(paddings) != 4:
        raise ModelError(f"paddings must be 4 numbers, not {paddings}")
    top, left, bottom, right = paddings
    return (top, bottom), (left, right)


def _pixels(g: Lowering, sizes: Shape, kernel_sizes: list[int], strides: list[int], dilations: list[int]) -> Tensor:
    """The row-major position in the image of each tap of each window: [taps, places]."""
    window = per_axis("kernel_sizes", kernel_sizes, 2)
    steps, gaps = per_axis("strides", strides, 2), per_axis("dilations", dilations, 2)
    rooms = [size - (width - 1) * gap - 1 for size, width, gap in zip(sizes, window, gaps)]
    for room in rooms:
        g.require(room >= 0, "the padded image {} is smaller than the window {}", sizes, window)
    extents = [room // step + 1 for room, step in zip(rooms, steps)]
    rows, columns = window_places(g, extents, window, steps, gaps)
    return g.transpose(g.reshape(rows * sizes[1] + columns, (prod(extents), prod(window))), (1, 0))
