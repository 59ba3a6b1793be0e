"""Convolutions, transposed convolutions and pooling, on images with their channels last."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cuda.converters.elementwise import epilogue_of, prepare, reshaped
from upcreek.backends.cuda.converters.gemm import multiply_weights
from upcreek.backends.cuda.converters.table import converts
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.kernels.depthwise import TALLEST_WINDOW, Depthwise
from upcreek.backends.cuda.kernels.expression import Epilogue
from upcreek.backends.cuda.kernels.gemm import Im2col
from upcreek.ir import Array, Node, Value
from upcreek.ops import Conv, ConvTranspose, Pool
from upcreek.ops.linear import Convolution
from upcreek.passes.fusion import ScalarExpression
from upcreek.runtime.views import View


def _computed_filter(node: Node) -> str | None:
    filter_ = node.inputs[1].constant
    return None if filter_ is not None and filter_.size else "its convolutions need constant filters"


def is_pointwise(op: Conv, filter_: Value) -> bool:
    return op.groups == 1 and op.is_pointwise(filter_.shape)


@converts(Conv, unless=[not_float32, _computed_filter], takes_epilogue=True)
def conv(e: Emitter, op: Conv, inputs: Sequence[Value], post_ops: PostOps) -> View:
    image, filter_ = e.view(inputs[0]), inputs[1].constant
    assert filter_ is not None
    outputs, channels, *window = filter_.shape
    if channels == 1 and outputs == op.groups > 1:
        epilogue, output = prepare(e, post_ops)
        taps = e.constant(np.moveaxis(filter_, 0, -1).reshape(window[0], -1, outputs))
        before = tuple(amount for amount, _ in op.pads)
        _call_depthwise(
            e, Depthwise("weighted", image, taps, (*window,), op.strides, op.dilations, before, (), epilogue, output)
        )
        return output
    grouped = filter_.reshape(op.groups, -1, channels, *window)
    weights = np.moveaxis(grouped, (1, 2), (-1, -2))
    if is_pointwise(op, inputs[1]):
        epilogue, output = prepare(e, post_ops)
        multiply_weights(e, image, _matrices(weights), epilogue, output, (0, len(window) + 1, 1))
        return output
    return _implicit_gemm(e, op, image, weights, post_ops)


@converts(ConvTranspose, unless=[not_float32, _computed_filter], takes_epilogue=True)
def conv_transpose(e: Emitter, op: ConvTranspose, inputs: Sequence[Value], post_ops: PostOps) -> View:
    image, filter_ = e.view(inputs[0]), inputs[1].constant
    assert filter_ is not None
    if not (op.is_unpadded and op.groups == 1 and filter_.shape[2:] == op.strides and set(op.dilations) == {1}):
        grouped = filter_.reshape(op.groups, -1, *filter_.shape[1:])
        return _implicit_gemm(e, op, image, np.moveaxis(grouped, (1, 2), (-2, -1)), post_ops)
    # The windows tile the output, so each pixel gives a row that is its whole window.
    (batch, *extents, _), rank = image.shape, len(op.strides)
    shape = [batch, *(size for pair in zip(extents, op.strides) for size in pair), filter_.shape[1]]
    order = [0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1]
    epilogue, output = epilogue_of(e, post_ops, post_ops.output.shape), e.output(post_ops.output)
    epilogue = epilogue.changed(lambda view: reshaped(e, view, shape).transposed(order))
    weights = np.moveaxis(filter_, 1, -1).reshape(1, len(filter_), -1)
    multiply_weights(e, image, weights, epilogue, reshaped(e, output, shape).transposed(order), (0, rank + 1, rank + 1))
    return output


def _matrices(weights: Array) -> Array:
    return weights.reshape(len(weights), -1, weights.shape[-1])


def _implicit_gemm(e: Emitter, op: Convolution, image: View, weights: Array, post_ops: PostOps) -> View:
    """The weights are [groups, ..., channels, outputs]."""

    def grouped(view: View) -> View:
        if op.groups == 1:
            return replace(view, axes=((), *view.axes))
        (*pixels, channels), last = view.shape, len(view.axes) - 1
        return reshaped(e, view, [*pixels, op.groups, channels // op.groups]).transposed([last, *range(last), last + 1])

    epilogue = epilogue_of(e, post_ops, post_ops.output.shape)
    output = e.output(post_ops.output, strided=op.groups == 1)
    window, before, extents = weights.shape[1:-2], tuple(amount for amount, _ in op.pads), post_ops.output.shape[1:-1]
    im2col = Im2col(grouped(image), window, op.strides, op.dilations, before, extents, isinstance(op, ConvTranspose))
    multiply_weights(e, im2col, _matrices(weights), epilogue.changed(grouped), grouped(output), (1, len(window) + 1, 1))
    return output


@converts(Pool, unless=[not_float32])
def pool(e: Emitter, op: Pool, node: Node) -> View:
    def arranged(view: View) -> View:
        """As [batch, ..., channels]. The channels are the last axis, unless that is pooled."""
        others = [axis for axis in range(len(view.axes)) if axis not in op.axes]
        channels = view.axes[others.pop()] if len(view.axes) - 1 in others else ()
        batch = view.transposed(others).dimensions()
        return replace(view, axes=(batch, *(view.axes[axis] for axis in op.axes), channels))

    image, output = arranged(e.view(node.inputs[0])), e.output(node.output, strided=True)
    geometry = op.window, op.strides, (1,) * len(op.axes), op.before, op.counted
    no_post_ops = Epilogue(ScalarExpression.identity(image.dtype))
    _call_depthwise(e, Depthwise(op.kind, image, None, *geometry, no_post_ops, arranged(output)))
    return output


def _call_depthwise(e: Emitter, kernel: Depthwise) -> None:
    """The kernel unrolls the window's first axis, so a window that is too tall gets a new first axis, of size 1."""

    def taller(view: View) -> View:
        return replace(view, axes=(view.axes[0], (), *view.axes[1:]))

    if kernel.window[0] > TALLEST_WINDOW:
        weights = kernel.weights and replace(
            kernel.weights, axes=((), kernel.weights.dimensions(0, 2), kernel.weights.axes[2])
        )
        window, strides, dilations = ((1, *numbers) for numbers in (kernel.window, kernel.strides, kernel.dilations))
        padding = (0, *kernel.before), ((0, 0), *kernel.counted)
        ends = kernel.epilogue.changed(taller), taller(kernel.output)
        kernel = Depthwise(kernel.kind, taller(kernel.image), weights, window, strides, dilations, *padding, *ends)
    e.call(kernel)
