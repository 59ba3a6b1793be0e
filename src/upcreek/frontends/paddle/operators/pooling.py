"""Maxima and means over windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.images import count_windows, find_maxima, per_axis
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.images import DataFormat, PaddingAlgorithm, channels_first, in_format, settle_pads
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size, prod, same, same_shape
from upcreek.ir.sizes import ceil_divide, maximum
from upcreek.ops import AdaptivePool, Pool, Scatter
from upcreek.ops.segments import require_shape

Kind = Literal["max", "mean"]


@operator("pool2d", "pool3d", pir=["pool2d(x, kernel_size)", "pool3d"], aliases={"kernel_size": "ksize"}, offsets="x")
def pool(
    g: Lowering,
    x: Tensor,
    *,
    pooling_type: Literal["max", "avg"],
    kernel_size: list[Size],
    strides: list[int] | None = None,
    paddings: list[int] | None = None,
    padding_algorithm: PaddingAlgorithm = "EXPLICIT",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: DataFormat = "NCHW",
) -> Tensor:
    """The maximum or the mean of each window of an image or a volume. An `exclusive` mean leaves the padding out.

    With `adaptive`, `kernel_size` is the size of the result; `global_pooling` makes one window of everything.
    `ceil_mode` keeps a last window that overhangs, even one that lies wholly outside the input.
    """
    x = channels_first(g, x, data_format, 4, 5)
    kind: Kind = "max" if pooling_type == "max" else "mean"
    if global_pooling or adaptive:
        pooled = _adaptive_pool(g, x, kind, [1] * (x.rank - 2) if global_pooling else kernel_size)
        return in_format(g, pooled, data_format)
    window = [g.pin(size) for size in kernel_size]
    core, all_filled = _windows(g, x, kind, window, strides, paddings, padding_algorithm, ceil_mode)
    if kind == "mean" and not exclusive:
        if g.written_before(2):
            core = _counting_whole_windows(core)
        else:
            # From 2.0 on Paddle takes the padding after an axis to be as long as that before it.
            core = replace(core, counted=tuple(zip(core.before, core.before)))
    pooled = g.emit(core, x)
    return in_format(g, pooled if all_filled else _fill_empty_windows(g, x, pooled, core), data_format)


def _windows(
    g: Lowering,
    x: Tensor,
    kind: Kind,
    kernel_size: list[int],
    strides: list[int] | None,
    paddings: list[int] | None,
    algorithm: PaddingAlgorithm,
    ceil_mode: bool,
) -> tuple[Pool, bool]:
    """The pooling that leaves the padding out, and whether each of its windows is sure to hold an element."""
    window, steps = per_axis("kernel_size", kernel_size, x.rank - 2), per_axis("strides", strides, x.rank - 2)
    pads = settle_pads(paddings, algorithm, x.shape[2:], window, steps)
    extents, all_filled = [], True
    for size, (before, after), width, step in zip(x.shape[2:], pads, window, steps):
        overhang = after + (step - 1 if ceil_mode else 0)
        extents.append(count_windows(g, before + size + overhang - width, step))
        all_filled &= (algorithm == "SAME" and not ceil_mode) or (maximum(before, overhang) < width) is True
    axes, fronts = tuple(range(2, x.rank)), tuple(before for before, _ in pads)
    return Pool(axes, tuple(extents), kind, window, steps, fronts, ((0, 0),) * len(axes)), all_filled


def _counting_whole_windows(core: Pool) -> Pool:
    ends = (extent * step + width for extent, step, width in zip(core.extents, core.strides, core.window))
    return replace(core, counted=tuple(zip(core.before, ends)))


def _fill_empty_windows(g: Lowering, x: Tensor, pooled: Tensor, core: Pool) -> Tensor:
    """Where a window holds nothing, Paddle's maximum is the lowest float32.

    Its mean is 0 over the overlap of window and input, which may be negative, and so is 0 or NaN.
    """
    if core.kind == "max":
        return g.maximum(pooled, float(np.finfo(np.float32).min))
    overlaps = []
    for axis, width, step, before, (front, back) in zip(
        core.axes, core.window, core.strides, core.before, core.counted
    ):
        starts = g.iota(pooled.shape[axis], axis=axis, rank=x.rank) * step - before
        overlaps.append(g.minimum(starts + width, x.shape[axis] + back) - g.maximum(starts, -front))
    area = g.cast(reduce(Tensor.__mul__, overlaps), x.dtype)
    return g.where(reduce(g.minimum, overlaps) > 0, pooled, 0 / area)


def _adaptive_pool(g: Lowering, x: Tensor, kind: Kind, extents: list[Size]) -> Tensor:
    axes = tuple(range(2, x.rank))
    if len(extents) != len(axes):
        raise ModelError(f"kernel_size must be {len(axes)} numbers, not {len(extents)}")
    if same_shape(extents, x.shape[2:]):
        return x
    if all(same(extent, 1) for extent in extents):
        return g.reduce(kind, x, axes, keep=True)
    return g.emit(AdaptivePool(axes, tuple(extents), kind), x)


@operator(pir="lp_pool2d", ignores="pooling_type exclusive")
def lp_pool(
    g: Lowering,
    x: Tensor,
    *,
    kernel_size: list[int],
    norm_type: float,
    strides: list[int] | None = None,
    paddings: list[int] | None = None,
    padding_algorithm: PaddingAlgorithm = "EXPLICIT",
    ceil_mode: bool = False,
    data_format: DataFormat = "NCHW",
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window of `pool2d`; for infinity, the maximum."""
    if norm_type == np.inf:
        return pool(
            g,
            x,
            pooling_type="max",
            kernel_size=[*kernel_size],
            strides=strides,
            paddings=paddings,
            padding_algorithm=padding_algorithm,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )
    if norm_type == 0 or not np.isfinite(norm_type):
        raise ModelError(f"norm_type cannot be {norm_type}")
    powers = channels_first(g, x, data_format, 4) ** norm_type
    core, _ = _windows(g, powers, "mean", kernel_size, strides, paddings, padding_algorithm, ceil_mode)
    sums = g.emit(_counting_whole_windows(core), powers) * prod(core.window)
    return in_format(g, sums ** (1 / norm_type), data_format)


@operator(
    "max_pool2d_with_index",
    "max_pool3d_with_index",
    outputs=["Out", "Mask"],
    pir=["max_pool2d_with_index", "max_pool3d_with_index"],
    aliases={"kernel_size": "ksize"},
    # A traced model keeps all that Python passed, even what the operator never reads.
    ignores="pooling_type exclusive padding_algorithm data_format",
)
def max_pool_with_index(
    g: Lowering,
    x: Tensor,
    *,
    kernel_size: list[int],
    strides: list[int] | None = None,
    paddings: list[int] | None = None,
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """Max pooling as in `pool2d`, and the row-major position within its channel of each window's first maximum.

    The positions are int32. That of a window with no elements is -1. Before Paddle 3, `ceil_mode` does nothing.
    """
    maxima = pool(
        g,
        x,
        pooling_type="max",
        kernel_size=[*kernel_size],
        strides=strides,
        paddings=paddings,
        ceil_mode=ceil_mode and not g.written_before(3),
        global_pooling=global_pooling,
        adaptive=adaptive,
    )
    sizes, extents, spatial = x.shape[2:], maxima.shape[2:], x.rank - 2
    counters = [g.iota(extent, axis=axis, rank=2 * spatial) for axis, extent in enumerate(extents)]
    if global_pooling or adaptive:
        starts = [counter * size // extent for counter, size, extent in zip(counters, sizes, extents)]
        lasts = [((counter + 1) * size - 1) // extent for counter, size, extent in zip(counters, sizes, extents)]
        window: Sequence[Size] = [ceil_divide(size - 1, extent) + 1 for size, extent in zip(sizes, extents)]
    else:
        steps, window = per_axis("strides", strides, spatial), kernel_size
        pads = settle_pads(paddings, "EXPLICIT", sizes, kernel_size, steps)
        starts = [counter * step - before for counter, step, (before, _) in zip(counters, steps, pads)]
        lasts = [start + (width - 1) for start, width in zip(starts, window)]
    return maxima, g.reshape(find_maxima(g, x, starts, lasts, window), maxima.shape)


@operator(
    "unpool",
    "unpool3d",
    inputs=["X", "Indices"],
    pir=["unpool(x, indices, output_size)", "unpool3d"],
    aliases={"paddings": "padding"},
)
def unpool(
    g: Lowering,
    x: Tensor,
    indices: Tensor,
    *,
    ksize: list[int],
    strides: list[int] | None = None,
    paddings: list[int] | None = None,
    output_size: list[Size] | None = None,
    unpooling_type: Literal["max"] = "max",
    data_format: Literal["NCHW", "NCDHW"] = "NCHW",
) -> Tensor:
    """Put each element at the position that `max_pool2d_with_index` gave for it, in an image of zeros.

    Without `output_size`, that image is the smallest that pooling would bring to the input's size.
    """
    batch, channels, *sizes = channels_first(g, x, data_format, 4, 5).shape
    require_shape(g.require, "the indices", indices, x.shape)
    extents = (output_size or [])[-len(sizes) :]
    if all(same(extent, 0) for extent in extents):
        window, steps = per_axis("ksize", ksize, len(sizes)), per_axis("strides", strides, len(sizes))
        pads = settle_pads(paddings, "EXPLICIT", sizes, window, steps)
        extents = [(size - 1) * step + width - sum(pad) for size, step, width, pad in zip(sizes, steps, window, pads)]
    planes = batch * channels
    coordinates = [g.iota(planes, rank=2), g.reshape(indices, (planes, prod(sizes)))]
    positions = g.flatten(g.flat_index(coordinates, (planes, prod(extents))))
    image = g.emit(Scatter(), g.full([planes * prod(extents)], 0, x.dtype), positions, g.flatten(x))
    return g.reshape(image, (batch, channels, *extents))
