"""Pooling and resizing: LiteRT's own operators where they are sure to agree, and otherwise a decomposition."""

from __future__ import annotations

from upcreek.backends.litert.converters.table import rewrites
from upcreek.backends.litert.operators import FLOAT32, emit, numbers
from upcreek.ir import Node, Type, Value
from upcreek.ops import AdaptivePool, Pool, Resize
from upcreek.ops.image import Resampling
from upcreek.passes.decompositions import resampling
from upcreek.passes.rewrite import Rewriter


def _is_image(op: Resampling, x: Value) -> bool:
    return x.dtype == FLOAT32 and x.rank == 4 and op.axes == (1, 2)


@rewrites(Pool)
def pool(g: Rewriter, op: Pool, node: Node) -> Value | None:
    """LiteRT has only TensorFlow's SAME and VALID padding, so the padding is a node of its own."""
    (x,) = node.inputs
    if not _is_image(op, x):
        return None
    kind = "MAX_POOL_2D" if op.kind == "max" else "AVERAGE_POOL_2D"
    settings = dict(zip(("filterHeight", "filterWidth", "strideH", "strideW"), op.window + op.strides))

    def layer(type_: Type, image: Value) -> Value:
        return emit(g, kind, type_, image, padding="VALID", **settings)

    return resampling.pad_then_pool(g, op, x, layer, resampling.fixed_padding(op, x))


rewrites(AdaptivePool)(resampling.even_windows)


@rewrites(Resize)
def resize(g: Rewriter, op: Resize, node: Node) -> Value | None:
    (x,) = node.inputs
    if _is_image(op, x) and resampling.is_common_resize(op, x):
        kind = "RESIZE_BILINEAR" if op.method == "linear" else "RESIZE_NEAREST_NEIGHBOR"
        settings = {"alignCorners": op.alignment == "corners", "halfPixelCenters": op.alignment == "centres"}
        return emit(g, kind, node.output.type, x, numbers(g, op.extents), **settings)
    return resampling.nearest(g, op, node, widest=None)


rewrites(Pool, AdaptivePool, Resize)(resampling.gather_taps)
