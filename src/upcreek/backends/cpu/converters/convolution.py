"""Convolutions and pools, on channels-last images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcreek.backends.cpu.converters.elementwise import as_matrix, finish_separately, prepare
from upcreek.backends.cpu.converters.products import multiply_weights
from upcreek.backends.cpu.converters.table import Finish, converts, not_float32
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.formula import Epilogue
from upcreek.backends.cpu.kernels.image import Image, Window
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.patches import Patches
from upcreek.backends.cpu.kernels.sliding import Sliding, SlidingLines
from upcreek.backends.cpu.views import View, is_contiguous
from upcreek.ir import Array, Node, Size, Value, prod, same
from upcreek.ops import Conv, Pool
from upcreek.passes.fusion import Formula


def computed_filter(node: Node) -> str | None:
    filter_ = node.inputs[1].constant
    return None if filter_ is not None and filter_.size else "its convolutions need constant filters"


@converts(Conv, unless=[not_float32, computed_filter], takes_epilogue=True)
def conv(e: Emitter, op: Conv, inputs: Sequence[Value], finish: Finish) -> View:
    x, filter_ = inputs
    assert filter_.constant is not None
    image = e.view(x) if is_pointwise(op, filter_.constant) else as_image(e, x)
    epilogue, output = prepare(e, finish, image)
    return convolve(e, op, image, filter_.constant, epilogue, output)


def as_image(e: Emitter, x: Value | View) -> View:
    view = e.strided(x)
    return view if is_contiguous(view.axes[-1]) else e.dense(x)


def is_pointwise(op: Conv, filter_: Array) -> bool:
    unpadded = all(same(amount, 0) for pair in op.pads for amount in pair)
    return unpadded and op.groups == 1 and set(filter_.shape[2:]) == set(op.strides) == {1}


def is_depthwise(op: Conv, filter_: Array) -> bool:
    return filter_.shape[1] == 1 and op.groups > 1 and filter_.ndim == 4


def convolve(e: Emitter, op: Conv, image: View, filter_: Array, epilogue: Epilogue, output: View) -> View:
    if is_pointwise(op, filter_):
        return multiply_weights(e, as_matrix(e, image), filter_matrix(filter_), epilogue, output)
    if is_depthwise(op, filter_):
        sliding = depthwise(e, op, image, filter_, epilogue, output.shape[1:-1])
        e.call(SlidingLines(sliding, prod(output.shape[:2]), Matrix.of(output)))
        return output
    window = _window(op, filter_, output.shape[1:-1])
    depth, columns = filter_.shape[1], len(filter_) // op.groups
    for group in range(op.groups):
        part = image.part(-1, group * depth, depth)
        operands = (replace(o, address=o.address.plus(group * columns * o.step)) for o in epilogue.operands)
        weights = filter_matrix(filter_[group * columns :][:columns])
        finish = replace(epilogue, operands=tuple(operands))
        multiply_weights(e, _rows(part, window), weights, finish, output.part(-1, group * columns, columns))
    return output


def filter_matrix(filter_: Array) -> Array:
    """[outputs, channels, ...] as [..., channels] rows by outputs."""
    return np.moveaxis(filter_, (0, 1), (-1, -2)).reshape(-1, len(filter_))


def _window(op: Conv, filter_: Array, extents: Sequence[Size]) -> Window:
    return Window(filter_.shape[2:], op.strides, op.dilations, tuple(before for before, _ in op.pads), tuple(extents))


def _rows(image: View, window: Window) -> Matrix | Patches:
    """A window of one tap that stays inside the image only picks pixels, and needs no copy."""
    axes = list(zip(image.shape[1:], window.extents, window.strides, window.before))
    if math.prod(window.taps) > 1 or not all(same(b, 0) and same(n, (size - 1) // s + 1) for size, n, s, b in axes):
        return Patches(Image.of(image), window)
    for axis, (_, extent, stride, _) in enumerate(axes, 1):
        image = image.part(axis, 0, extent, stride)
    return Matrix.of(image)


def depthwise(
    e: Emitter, op: Conv, image: View, filter_: Array, epilogue: Epilogue, extents: Sequence[Size]
) -> Sliding:
    if (multiplier := len(filter_) // op.groups) > 1:
        repeated = replace(image, axes=(*image.axes, ())).broadcast([*image.shape, multiplier])
        image = View.dense(e.dense(repeated).address, [*image.shape[:-1], len(filter_)])
    weights = e.constant(filter_matrix(filter_)).address
    return Sliding(
        "conv", replace(Image.of(image), channels=len(filter_)), _window(op, filter_, extents), epilogue, weights
    )


@converts(Pool, unless=[not_float32], takes_epilogue=True)
def pool(e: Emitter, op: Pool, inputs: Sequence[Value], finish: Finish) -> View:
    (x,) = inputs
    if op.axes == (1, 2) and x.rank == 4:
        image = as_image(e, x)
        epilogue, output = prepare(e, finish, image)
        return _pool_planes(e, op, image, epilogue, output)
    # Pooling is separable, so any other arrangement is done an axis at a time, as lines of images of one row.
    result = e.dense(x)
    for position, (axis, extent) in enumerate(zip(op.axes, op.extents)):
        shape = result.shape
        outer, inner = prod(shape[:axis]), prod(shape[axis + 1 :])
        window, strides = (1, op.window[position]), (1, op.strides[position])
        line = Pool(
            (1, 2), (1, extent), op.kind, window, strides, (0, op.before[position]), ((0, 0), op.counted[position])
        )
        image = View.dense(result.address, [outer, 1, shape[axis], inner])
        pooled = e.temporary(x.dtype, [outer, 1, extent, inner])
        _pool_planes(e, line, image, Epilogue(Formula.identity(x.dtype)), pooled)
        result = View.dense(pooled.address, [*shape[:axis], extent, *shape[axis + 1 :]], pooled.buffer)
    return finish_separately(e, result, finish)


def _pool_planes(e: Emitter, op: Pool, image: View, epilogue: Epilogue, output: View) -> View:
    window = Window(op.window, op.strides, (1, 1), op.before, op.extents)
    sliding = Sliding(op.kind, Image.of(image), window, epilogue, counted=op.counted if op.kind == "mean" else ())
    e.call(SlidingLines(sliding, prod(output.shape[:2]), Matrix.of(output)))
    return output
