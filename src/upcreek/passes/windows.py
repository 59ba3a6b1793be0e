"""The machine pass for convolutions whose filters are computed, as in trackers and style networks.

Such a filter cannot be packed in advance, and even its window may be a symbol. So the windows of the image are
gathered into the columns of a matrix (im2col), which the filter multiplies. A transposed convolution scatters (col2im).
"""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.ir import Graph, Node, Size, Value, prod
from upcreek.ops import Conv, ConvTranspose
from upcreek.ops.indexing import INT64, ungather
from upcreek.ops.linear import Convolution
from upcreek.passes.decompositions.convolution import crop
from upcreek.passes.rewrite import Rewriter, rewrite


def unfold_computed_filters(graph: Graph) -> Graph:
    """Rewrite a graph in place, so that every convolution left has a constant filter with some elements."""
    return rewrite(graph, {Conv: [_im2col], ConvTranspose: [_col2im]})


def _im2col(g: Rewriter, node: Node) -> Value | None:
    op, (x, filter_) = node.op, node.inputs
    assert isinstance(op, Conv)
    if _can_be_packed(filter_):
        return None
    (batch, outputs, *counts), (_, channels, *window) = node.output.shape, filter_.shape
    image, dim_k = g.pad(x, [(0, 0), (0, 0), *op.pads]), channels * prod(window)
    planes = g.reshape(image, (batch, op.groups * channels, prod(image.shape[2:])))
    windows = g.gather(planes, _pixel_indices(g, op, window, counts, image.shape[2:]), 2)
    rows = g.reshape(filter_, (1, op.groups, outputs // op.groups, dim_k))
    return g.reshape(g.matmul(rows, g.reshape(windows, (batch, op.groups, dim_k, prod(counts)))), node.output.shape)


def _col2im(g: Rewriter, node: Node) -> Value | None:
    op, (x, filter_) = node.op, node.inputs
    assert isinstance(op, ConvTranspose)
    if _can_be_packed(filter_):
        return None
    (batch, outputs, *_), (channels, _, *window), counts = node.output.shape, filter_.shape, x.shape[2:]
    rows = g.reshape(filter_, (1, op.groups, channels // op.groups, prod(filter_.shape[1:])))
    windows = g.matmul(g.move_axis(rows, 2, 3), g.reshape(x, (batch, op.groups, channels // op.groups, prod(counts))))
    full = op.full_extents(counts, window)
    indices = _pixel_indices(g, op, window, counts, full)
    image = ungather(g, g.reshape(windows, (batch, outputs, indices.size)), indices, 2, prod(full))
    return crop(g, op, g.reshape(image, (batch, outputs, *full)), node.output.shape)


def _can_be_packed(filter_: Value) -> bool:
    return filter_.constant is not None and filter_.constant.size > 0


def _pixel_indices(
    g: Rewriter, op: Convolution, window: Sequence[Size], counts: Sequence[Size], image: Sequence[Size]
) -> Value:
    """For each tap, and then each of `counts` windows, the row-major position of a pixel of the padded image."""
    indices, rank = g.constant(0, INT64), len(window)
    for axis, (taps, dilation, count, stride, size) in enumerate(zip(window, op.dilations, counts, op.strides, image)):
        taps_along = g.iota(taps, axis=axis, rank=2 * rank) * dilation
        indices = indices * size + taps_along + g.iota(count, axis=rank + axis, rank=2 * rank) * stride
    return g.flatten(indices)
