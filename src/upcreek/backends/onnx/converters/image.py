"""Pooling and resizing: ONNX's own operators where they are sure to agree, and otherwise a decomposition."""

from __future__ import annotations

from typing import Any

import numpy as np

from upcreek.backends.onnx.converters.table import rewrites
from upcreek.backends.onnx.operators import emit
from upcreek.ir import Node, Type, Value
from upcreek.ops import AdaptivePool, Pool, Resize, RoiAlign
from upcreek.ops.image import Resampling
from upcreek.passes.decompositions import resampling
from upcreek.passes.rewrite import Rewriter

_POOLS = {"max": "MaxPool", "mean": "AveragePool"}
_COORDINATES = {"origin": "asymmetric", "centres": "half_pixel", "corners": "align_corners"}


def _is_image(op: Resampling, x: Value) -> bool:
    return x.dtype == np.float32 and 3 <= x.rank <= 5 and op.axes == tuple(range(2, x.rank))


@rewrites(Pool, AdaptivePool, Resize)
def channels_first(g: Rewriter, op: Resampling, node: Node) -> Value | None:
    """ONNX pools and resizes only channels-first images."""
    (x,) = node.inputs
    if x.rank < 3 or op.axes != tuple(range(1, x.rank - 1)):
        return None
    order = (0, x.rank - 1, *op.axes)
    return g.move_axis(g.emit(op.permuted(order), g.transpose(x, order)), 1, -1)


@rewrites(Pool)
def pool(g: Rewriter, op: Pool, node: Node) -> Value | None:
    (x,) = node.inputs
    if not (_is_image(op, x) and (padding := resampling.fixed_padding(op, x))):
        return None
    settings: dict[str, Any] = {"kernel_shape": op.window, "strides": op.strides, "pads": op.before + padding.after}
    settings |= {"count_include_pad": 1} if padding.counts else {}
    return emit(g, _POOLS[op.kind], node.output.type, x, **settings)


@rewrites(Pool)
def pad_then_pool(g: Rewriter, op: Pool, node: Node) -> Value | None:
    """Padding that is long, or that depends on the input's size, cannot be an attribute."""
    (x,) = node.inputs

    def layer(type_: Type, image: Value) -> Value:
        return emit(g, _POOLS[op.kind], type_, image, kernel_shape=op.window, strides=op.strides)

    return resampling.pad_then_pool(g, op, x, layer) if _is_image(op, x) else None


rewrites(AdaptivePool)(resampling.even_windows)


@rewrites(Resize)
def resize(g: Rewriter, op: Resize, node: Node) -> Value | None:
    (x,) = node.inputs
    if not (_is_image(op, x) and x.rank == 4 and resampling.is_common_resize(op, x)):
        return None
    factors = list(map(resampling.factor, x.shape[2:], op.extents))
    settings = {"mode": op.method, "coordinate_transformation_mode": _COORDINATES[op.alignment]}
    if op.method == "nearest":
        settings["nearest_mode"] = "floor"
    if all(factors):
        return emit(g, "Resize", node.output.type, x, None, g.constant([1, 1, *factors], np.float32), **settings)
    return emit(g, "Resize", node.output.type, x, None, None, g.sizes(node.output.shape), **settings)


rewrites(Resize)(resampling.nearest)


rewrites(Pool, AdaptivePool, Resize)(resampling.gather_taps)


@rewrites(RoiAlign)
def roi_align(g: Rewriter, op: RoiAlign, node: Node) -> Value:
    mode = "half_pixel" if op.aligned else "output_half_pixel"
    settings = {"output_height": op.grid[0], "output_width": op.grid[1], "coordinate_transformation_mode": mode}
    settings |= {"sampling_ratio": max(op.samples, 0), "spatial_scale": float(op.scale)}
    return emit(g, "RoiAlign", node.output.type, *node.inputs, **settings)
