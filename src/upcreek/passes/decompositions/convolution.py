"""Convolutions in the forms that runtimes take: with two spatial axes or more, and with fixed padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from upcreek.ir import Node, Shape, Size, Value
from upcreek.ir.sizes import maximum
from upcreek.ops import (
    Builder,
    Conv,
    ConvTranspose,
)
from upcreek.ops.linear import Convolution
from upcreek.passes.rewrite import Rewriter


def as_2d(g: Rewriter, op: Convolution, node: Node) -> Value | None:
    """A 1-D convolution, plain or transposed, as a 2-D one on an image of one row."""
    x, filter_ = node.inputs
    if x.rank != 3:
        return None
    op_2d = replace(op, strides=(1, *op.strides), dilations=(1, *op.dilations), pads=((0, 0), *op.pads))
    row_axis = _first_spatial_axis(op)
    return g.squeeze(g.emit(op_2d, g.unsqueeze(x, row_axis), g.unsqueeze(filter_, 2)), row_axis)


def pad_input(g: Rewriter, op: Conv, node: Node) -> Value:
    """Padding as a node of its own, since an attribute cannot depend on the input's size."""
    x, filter_ = node.inputs
    return g.emit(_without_padding(op), _pad_image(g, op, x, op.pads), filter_)


def crop_output(g: Rewriter, op: ConvTranspose, node: Node) -> Value:
    """As `pad_input`, for a transposed convolution."""
    return crop(g, op, g.emit(_without_padding(op), *node.inputs), node.output.shape)


def crop(g: Builder, op: ConvTranspose, unpadded: Value, shape: Shape) -> Value:
    """Apply a transposed convolution's padding to its result. Positive padding crops, and negative adds zeros."""
    image = _pad_image(g, op, unpadded, [(maximum(-before, 0), maximum(-after, 0)) for before, after in op.pads])
    for axis, (before, _) in enumerate(op.pads, _first_spatial_axis(op)):
        image = g.part(image, axis, maximum(before, 0), shape[axis])
    return image


def _first_spatial_axis(op: Convolution) -> int:
    return 1 if op.channels_last else 2


def _without_padding(op: Convolution) -> Convolution:
    return replace(op, pads=((0, 0),) * len(op.pads))


def _pad_image(g: Builder, op: Convolution, x: Value, pads: Sequence[tuple[Size, Size]]) -> Value:
    return g.pad(x, [(0, 0), *pads, (0, 0)] if op.channels_last else [(0, 0), (0, 0), *pads])
