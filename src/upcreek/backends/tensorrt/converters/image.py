"""GEMMs, convolutions, pooling and resizing. TensorRT's layers take images of two or three spatial axes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from upcreek.backends.tensorrt.converters.table import converts, rewrites
from upcreek.backends.tensorrt.network import Network, Tensor
from upcreek.ir import Node, Value, same
from upcreek.ops import AdaptivePool, Conv, ConvTranspose, MatMul, Pool, Resize
from upcreek.ops.image import Resampling
from upcreek.ops.linear import Convolution
from upcreek.ops.movement import numbers, with_size
from upcreek.passes.decompositions import resampling
from upcreek.passes.decompositions.convolution import as_2d, crop_output, pad_input
from upcreek.passes.rewrite import Rewriter

_COORDINATES = {"origin": "ASYMMETRIC", "centres": "HALF_PIXEL", "corners": "ALIGN_CORNERS"}


def _not_floats(node: Node) -> str | None:
    return None if node.output.dtype.kind == "f" else "TensorRT multiplies no matrices of integers"


@converts(MatMul, unless=[_not_floats])
def matmul(n: Network, op: MatMul, node: Node) -> Tensor:
    (a, b), plain = node.inputs, n.trt.MatrixOperation.NONE
    return n.add("matrix_multiply", n[a], plain, n.with_rank(b, a.rank), plain)


def _unsupported_filter(node: Node) -> str | None:
    if len(node.op.attributes["strides"]) > 3:
        return "TensorRT convolves along three axes at most"
    is_fixed = all(isinstance(size, int) and size for size in node.inputs[1].shape)
    return None if is_fixed else "TensorRT needs a filter of fixed sizes, with some elements"


@rewrites(Conv, ConvTranspose)
def plain_convolution(g: Rewriter, op: Convolution, node: Node) -> Value | None:
    """Gives it two spatial axes or more, and constant sizes for its channels and padding."""
    x, filter_ = node.inputs
    channels = filter_.shape[1] * op.groups if isinstance(op, Conv) else filter_.shape[0]
    if not same(x.shape[1], channels):
        return g.emit(op, g.reshape(x, with_size(x.shape, 1, channels)), filter_)
    if x.rank == 3:
        return as_2d(g, op, node)
    if all(isinstance(amount, int) and amount >= 0 for pair in op.pads for amount in pair):
        return None
    if isinstance(op, ConvTranspose):
        return crop_output(g, op, node)
    assert isinstance(op, Conv)
    return pad_input(g, op, node)


@rewrites(ConvTranspose)
def dilate_filter(g: Rewriter, op: ConvTranspose, node: Node) -> Value | None:
    """TensorRT-RTX takes strides or dilations but not both, so the gaps become zeros in the filter."""
    if max(op.strides) == 1 or max(op.dilations) == 1:
        return None
    x, filter_ = node.inputs
    for axis, gap in enumerate(op.dilations, 2):
        span, pads = filter_.shape[axis] * gap, [(0, (gap - 1) * (i == axis + 1)) for i in range(filter_.rank + 1)]
        spaced = g.reshape(g.pad(g.unsqueeze(filter_, axis + 1), pads), with_size(filter_.shape, axis, span))
        filter_ = g.part(spaced, axis, 0, span - gap + 1)
    return g.emit(replace(op, dilations=(1,) * len(op.dilations)), x, filter_)


@converts(Conv, ConvTranspose, unless=[_unsupported_filter])
def convolution(n: Network, op: Convolution, node: Node) -> Tensor:
    (x, filter_), (before, after) = node.inputs, zip(*op.pads)
    is_computed = filter_.constant is None
    return n.add(
        "convolution_nd" if isinstance(op, Conv) else "deconvolution_nd",
        n[x],
        node.output.shape[1],
        filter_.shape[2:],
        np.empty(0, x.dtype) if is_computed else filter_.constant,
        more={1: n.reshape(n[filter_], filter_.shape)} if is_computed else None,
        num_groups=op.groups,
        stride_nd=op.strides,
        dilation_nd=op.dilations,
        pre_padding=before,
        post_padding=after,
    )


def _has_layer(op: Resampling, x: Value) -> bool:
    if op.axes != tuple(range(2, x.rank)) or x.dtype.kind != "f":
        return False
    if isinstance(op, Pool):
        return x.rank in (4, 5) and resampling.fixed_padding(op, x) is not None
    return isinstance(op, Resize) and x.rank == 4 and resampling.is_common_resize(op, x)


rewrites(AdaptivePool)(resampling.even_windows)


@rewrites(Pool, AdaptivePool, Resize)
def decompose(g: Rewriter, op: Resampling, node: Node) -> Value | None:
    if _has_layer(op, node.inputs[0]):
        return None
    if isinstance(op, Resize) and op.method == "nearest":
        return resampling.nearest(g, op, node, widest=np.float32)
    return resampling.gather_taps(g, op, node)


@converts(Pool)
def pool(n: Network, op: Pool, node: Node) -> Tensor:
    (x,) = node.inputs
    padding = resampling.fixed_padding(op, x)
    assert padding is not None
    return n.add(
        "pooling_nd",
        n[x],
        n.trt.PoolingType.MAX if op.kind == "max" else n.trt.PoolingType.AVERAGE,
        op.window,
        stride_nd=op.strides,
        pre_padding=numbers(op.before),
        post_padding=padding.after,
        average_count_excludes_padding=not padding.counts,
    )


@converts(Resize)
def resize(n: Network, op: Resize, node: Node) -> Tensor:
    return n.add(
        "resize",
        n[node.inputs[0]],
        more={1: n.sizes(node.output.shape)},
        resize_mode=getattr(n.trt.InterpolationMode, op.method.upper()),
        coordinate_transformation=getattr(n.trt.ResizeCoordinateTransformation, _COORDINATES[op.alignment]),
        nearest_rounding=n.trt.ResizeRoundMode.FLOOR,
        selector_for_single_pixel=getattr(n.trt.ResizeSelector, "UPPER" if op.alignment == "corners" else "FORMULA"),
    )
