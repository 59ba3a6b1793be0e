"""Convolutions and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from upcreek.errors import ModelError, UnsupportedError
from upcreek.frontends.common.images import Pads, affine_along, count_windows, find_maxima, per_axis, same_padding
from upcreek.frontends.common.sampling import deform
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering, choice
from upcreek.frontends.onnx.registry import operator
from upcreek.ir import Shape, Size, prod
from upcreek.ir.sizes import maximum, minimum
from upcreek.ops import Conv, ConvTranspose, Pool
from upcreek.ops.indexing import INT64
from upcreek.ops.movement import with_size


def _pads(
    pads: list[int] | None, auto_pad: str, sizes: Sequence[Size], reaches: Sequence[int], strides: Sequence[int]
) -> Pads:
    """The padding before and after each spatial axis. SAME_UPPER puts an odd element at the end."""
    order = choice("auto_pad", auto_pad, {"NOTSET": 0, "": 0, "VALID": 0, "SAME_UPPER": 1, "SAME_LOWER": -1})
    if order:
        return tuple((a, b) if order > 0 else (b, a) for a, b in map(same_padding, sizes, reaches, strides))
    if not pads or auto_pad == "VALID":
        return ((0, 0),) * len(sizes)
    if len(pads) != 2 * len(sizes) or min(pads) < 0:
        raise ModelError(f"pads must be {2 * len(sizes)} numbers that are not negative, not {pads}")
    return tuple(zip(pads, pads[len(sizes) :]))


def _geometry(g: Lowering, x: Tensor, window: Sequence[Size]) -> tuple[tuple[int, ...], tuple[int, ...], list[int]]:
    """The node's strides and dilations, and how far its window reaches along each axis."""
    g.require(x.rank == len(window) + 2 > 2, "the window {} does not suit the input {}", tuple(window), x.shape)
    strides, gaps = (
        per_axis(name, g.node.attributes.get(name) or None, len(window)) for name in ("strides", "dilations")
    )
    return strides, gaps, [(g.pin(size) - 1) * gap + 1 for size, gap in zip(window, gaps)]


CONV_ATTRIBUTES = "auto_pad dilations group kernel_shape pads strides"


def conv_of(g: Lowering, x: Tensor, filter: Tensor) -> Conv:
    """The convolution that the node's `CONV_ATTRIBUTES` describe."""
    (strides, gaps, reaches), given = _geometry(g, x, filter.shape[2:]), g.node.attributes
    pads = _pads(given.get("pads"), given.get("auto_pad", ""), x.shape[2:], reaches, strides)
    return Conv(strides, gaps, given["group"], pads)


@operator("Conv", ignores=CONV_ATTRIBUTES)
def conv(g: Lowering, x: Tensor, filter: Tensor, bias: Tensor | None = None) -> Tensor:
    return affine_along(g, g.emit(conv_of(g, x, filter), x, filter), None, bias, 1)


@operator("DeformConv", ignores=CONV_ATTRIBUTES)
def deformable_conv(
    g: Lowering,
    x: Tensor,
    filter: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    offset_group: int,
) -> Tensor:
    if x.rank != 4:
        raise UnsupportedError("it is supported for images only")
    return affine_along(g, deform(g, conv_of(g, x, filter), x, filter, offset, mask, offset_group), None, bias, 1)


@operator("ConvTranspose", ignores="dilations kernel_shape strides")
def conv_transpose(
    g: Lowering,
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str,
    group: int,
    pads: list[int] | None = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
) -> Tensor:
    (strides, gaps, reaches), sizes = _geometry(g, x, filter.shape[2:]), x.shape[2:]
    extra, given = output_padding or [0] * len(sizes), _pads(pads, auto_pad, sizes, reaches, strides)
    wanted: Sequence[Size] = (output_shape or [])[-len(sizes) :]
    if not wanted and auto_pad.startswith("SAME"):
        wanted = [size * stride for size, stride in zip(sizes, strides)]
    if len(extra) != len(sizes) or len(wanted) not in (0, len(sizes)):
        raise ModelError(f"output_padding and output_shape must each be {len(sizes)} numbers")
    cuts = [(before, after - added) for (before, after), added in zip(given, extra)]
    for axis, extent in enumerate(wanted):
        surplus = (sizes[axis] - 1) * strides[axis] + reaches[axis] - extent
        total = maximum(surplus + extra[axis], 0)
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        cuts[axis] = before, surplus - before
    return affine_along(g, g.emit(ConvTranspose(strides, gaps, group, tuple(cuts)), x, filter), None, bias, 1)


@operator("MaxPool", "AveragePool", ignores="dilations strides")
def pool(
    g: Lowering,
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: str,
    pads: list[int] | None = None,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> list[Tensor]:
    """With `ceil_mode`, a last window may overhang, but must start before the end of the input."""
    window = per_axis("kernel_shape", kernel_shape, len(kernel_shape)) if kernel_shape else ()
    (strides, gaps, reaches), sizes = _geometry(g, x, window), x.shape[2:]
    padding, extents = _pads(pads, auto_pad, sizes, reaches, strides), []
    for size, (before, after), reach, stride in zip(sizes, padding, reaches, strides):
        overhang = minimum(after + stride - 1, maximum(reach - 1, after)) if ceil_mode else after
        extents.append(count_windows(g, before + size + overhang - reach, stride))
    kind: Literal["max", "mean"] = "max" if g.node.type == "MaxPool" else "mean"
    # Without `ceil_mode`, a window that is longer than the padded input counts in full.
    whole = tuple(
        (before, after + (0 if ceil_mode else stride - 1)) for (before, after), stride in zip(padding, strides)
    )
    befores, counted = tuple(pair[0] for pair in padding), whole if count_include_pad else ((0, 0),) * len(sizes)
    op = Pool(tuple(range(2, x.rank)), tuple(extents), kind, window, strides, befores, counted)
    floats = x if x.dtype.kind == "f" else g.cast(x, np.float32 if x.dtype.itemsize == 1 else np.float64)
    if set(gaps) != {1}:
        return [g.cast(_dilated(g, floats, op, gaps), x.dtype)]
    pooled = g.cast(g.emit(op, floats), x.dtype)
    return [pooled, _places_of_maxima(g, x, op, pooled.shape)] if g.wants(1) else [pooled]


def _dilated(g: Lowering, x: Tensor, op: Pool, gaps: Sequence[int]) -> Tensor:
    op.infer(g.require, x)
    for axis, extent, taps, stride, before, (front, back), gap in zip(
        op.axes, op.extents, op.window, op.strides, op.before, op.counted, gaps
    ):
        size, starts = x.shape[axis], g.iota(extent, rank=2) * stride - before
        places = g.reshape(starts + g.iota(taps) * gap, with_size((1,) * x.rank, axis, extent, taps))
        windows = g.gather(x, g.reshape(g.clip(places, 0, size - 1), (extent, taps)), axis)
        windows = g.where((places >= 0) & (places < size), windows, -math.inf if op.kind == "max" else 0)
        x = g.reduce("max" if op.kind == "max" else "sum", windows, [axis + 1])
        if op.kind == "mean":
            x = x / g.reduce("sum", g.cast((places >= -front) & (places < size + back), x.dtype), [axis + 1])
    return x


def _places_of_maxima(g: Lowering, x: Tensor, op: Pool, shape: Shape) -> Tensor:
    """Row-major positions in the whole tensor."""
    axes = enumerate(zip(op.extents, op.strides, op.before))
    starts = [g.iota(extent, axis=i, rank=2 * len(op.axes)) * stride - before for i, (extent, stride, before) in axes]
    within = find_maxima(g, x, starts, [start + (width - 1) for start, width in zip(starts, op.window)], op.window)
    planes = g.reshape(g.iota(prod(x.shape[:2])), (*x.shape[:2], 1, 1))
    return g.reshape(g.cast(within, INT64) + planes * prod(x.shape[2:]), shape)
