"""Pooling and resizing: LiteRT's own operators where they are sure to agree, and otherwise the definition."""

from __future__ import annotations

import math

from upcreek.backends.litert.converters.table import rewrites
from upcreek.backends.litert.operators import FLOAT32, emit, numbers
from upcreek.ir import Node, Type, Value
from upcreek.ir.sizes import maximum
from upcreek.ops import AdaptivePool, Pool, Resize
from upcreek.ops.image import Resampling
from upcreek.passes import decompositions
from upcreek.passes.rewrite import Rewriter


def _is_image(op: Resampling, x: Value) -> bool:
    return x.dtype == FLOAT32 and x.rank == 4 and op.axes == (1, 2)


@rewrites(Pool)
def pool(g: Rewriter, op: Pool, node: Node) -> Value | None:
    """LiteRT pads only as TensorFlow does, so the image is first given just the pixels that the windows cover."""
    (x,) = node.inputs
    if not (_is_image(op, x) and all((front >= 0) is True for front in op.before)):
        return None
    fixed = decompositions.fixed_padding(op, x)
    axes = zip(x.shape[1:], op.extents, op.window, op.strides, op.before)
    after = (
        fixed.after if fixed else [maximum((n - 1) * step + k - front - size, 0) for size, n, k, step, front in axes]
    )
    padded = g.pad(x, [(0, 0), *zip(op.before, after), (0, 0)], -math.inf if op.kind == "max" else 0)
    extents = [(size - k) // step + 1 for size, k, step in zip(padded.shape[1:], op.window, op.strides)]
    settings = dict(zip(("filterHeight", "filterWidth", "strideH", "strideW"), op.window + op.strides))
    kind = "MAX_POOL_2D" if op.kind == "max" else "AVERAGE_POOL_2D"
    pooled = emit(g, kind, Type(x.dtype, (x.shape[0], *extents, x.shape[3])), padded, padding="VALID", **settings)
    for axis, extent in zip(op.axes, op.extents):
        pooled = g.part(pooled, axis, 0, extent)
    if op.kind == "max" or (fixed and (fixed.counts or padded is x)):
        return pooled
    return pooled / decompositions.counted_shares(g, op, x)


rewrites(AdaptivePool)(decompositions.even_windows)


@rewrites(Resize)
def resize(g: Rewriter, op: Resize, node: Node) -> Value | None:
    (x,) = node.inputs
    if _is_image(op, x) and decompositions.is_common_resize(op, x):
        kind = "RESIZE_BILINEAR" if op.method == "linear" else "RESIZE_NEAREST_NEIGHBOR"
        settings = {"alignCorners": op.alignment == "corners", "halfPixelCenters": op.alignment == "centres"}
        return emit(g, kind, node.output.type, x, numbers(g, op.extents), **settings)
    if op.method != "nearest":
        return None
    for position, axis in enumerate(op.axes):
        indices, _ = op.taps(g, x, position)
        x = g.gather(x, g.clip(g.flatten(indices), 0, x.shape[axis] - 1), axis)
    return x


rewrites(Pool, AdaptivePool, Resize)(decompositions.gather_taps)
