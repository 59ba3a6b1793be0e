"""Pooling and resizing: ONNX's own operators where they are sure to agree, and otherwise the definition."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from upcreek.backends.onnx.converters.table import rewrites
from upcreek.backends.onnx.operators import emit
from upcreek.ir import Node, Type, Value
from upcreek.ir.sizes import maximum
from upcreek.ops import AdaptivePool, Pool, Resize, RoiAlign
from upcreek.ops.image import Resampling
from upcreek.passes import decompositions
from upcreek.passes.rewrite import Rewriter

_POOLS = {"max": "MaxPool", "mean": "AveragePool"}
_COORDINATES = {"origin": "asymmetric", "centres": "half_pixel", "corners": "align_corners"}


def _is_image(op: Resampling, x: Value) -> bool:
    return x.dtype == np.float32 and 3 <= x.rank <= 5 and op.axes == tuple(range(2, x.rank))


@rewrites(Pool, AdaptivePool, Resize)
def channels_first(g: Rewriter, op: Resampling, node: Node) -> Value | None:
    """Undoes the layout pass, for a segment that has been through it."""
    (x,) = node.inputs
    if x.rank < 3 or op.axes != tuple(range(1, x.rank - 1)):
        return None
    order = (0, x.rank - 1, *op.axes)
    return g.move_axis(g.emit(op.permuted(order), g.transpose(x, order)), 1, -1)


@rewrites(Pool)
def pool(g: Rewriter, op: Pool, node: Node) -> Value | None:
    (x,) = node.inputs
    if not (_is_image(op, x) and (padding := decompositions.fixed_padding(op, x))):
        return None
    settings: dict[str, Any] = {"kernel_shape": op.window, "strides": op.strides, "pads": op.before + padding.after}
    settings |= {"count_include_pad": 1} if padding.counts else {}
    return emit(g, _POOLS[op.kind], node.output.type, x, **settings)


@rewrites(Pool)
def pad_first(g: Rewriter, op: Pool, node: Node) -> Value | None:
    """Padding that is long, or that depends on the input's size, cannot be an attribute."""
    (x,) = node.inputs
    if not (_is_image(op, x) and all((front >= 0) is True for front in op.before)):
        return None
    axes = zip(x.shape[2:], op.extents, op.window, op.strides, op.before)
    pads = [(front, maximum((n - 1) * step + width - front - size, 0)) for size, n, width, step, front in axes]
    padded = g.pad(x, [(0, 0), (0, 0), *pads], -math.inf if op.kind == "max" else 0)
    windows = zip(padded.shape[2:], op.window, op.strides)
    type_ = Type(x.dtype, (*x.shape[:2], *((size - width) // step + 1 for size, width, step in windows)))
    pooled = emit(g, _POOLS[op.kind], type_, padded, kernel_shape=op.window, strides=op.strides)
    for axis, extent in zip(op.axes, op.extents):
        pooled = g.part(pooled, axis, 0, extent)
    return pooled if op.kind == "max" else pooled / decompositions.counted_shares(g, op, x)


rewrites(AdaptivePool)(decompositions.even_windows)


@rewrites(Resize)
def resize(g: Rewriter, op: Resize, node: Node) -> Value | None:
    (x,) = node.inputs
    if not (_is_image(op, x) and x.rank == 4 and decompositions.is_common_resize(op, x)):
        return None
    factors = list(map(decompositions.factor, x.shape[2:], op.extents))
    settings = {"mode": op.method, "coordinate_transformation_mode": _COORDINATES[op.alignment]}
    if op.method == "nearest":
        settings["nearest_mode"] = "floor"
    if all(factors):
        return emit(g, "Resize", node.output.type, x, None, g.constant([1, 1, *factors], np.float32), **settings)
    return emit(g, "Resize", node.output.type, x, None, None, g.sizes(node.output.shape), **settings)


rewrites(Resize)(decompositions.nearest)


rewrites(Pool, AdaptivePool, Resize)(decompositions.gather_taps)


@rewrites(RoiAlign)
def roi_align(g: Rewriter, op: RoiAlign, node: Node) -> Value:
    mode = "half_pixel" if op.aligned else "output_half_pixel"
    settings = {"output_height": op.grid[0], "output_width": op.grid[1], "coordinate_transformation_mode": mode}
    settings |= {"sampling_ratio": max(op.samples, 0), "spatial_scale": float(op.scale)}
    return emit(g, "RoiAlign", node.output.type, *node.inputs, **settings)
