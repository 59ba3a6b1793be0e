"""Depthwise convolutions and pools, on channels-last images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cpu.converters.elementwise import apply_post_ops, epilogue_and_output
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.depthwise import Depthwise, DepthwiseKernel
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.image import Image, Window
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.ir import Array, Size, Value, prod
from upcreek.ops import Conv, Pool
from upcreek.passes.fusion import ScalarExpression
from upcreek.runtime.views import View, is_contiguous


def as_image(e: Emitter, x: Value | View) -> View:
    view = e.strided(x)
    return view if is_contiguous(view.axes[-1]) else e.dense(x)


def window_of(op: Conv, filter_: Array, extents: Sequence[Size]) -> Window:
    return Window(filter_.shape[2:], op.strides, op.dilations, tuple(before for before, _ in op.pads), tuple(extents))


def is_depthwise(op: Conv, filter_: Array) -> bool:
    """The kernel skips the padding, where a weight that is not finite would give NaN."""
    return filter_.shape[1] == 1 and op.groups > 1 and filter_.ndim == 4 and bool(np.isfinite(filter_).all())


def depthwise_conv(
    e: Emitter, op: Conv, image: View, filter_: Array, epilogue: Epilogue, extents: Sequence[Size]
) -> Depthwise:
    if (multiplier := len(filter_) // op.groups) > 1:
        repeated = replace(image, axes=(*image.axes, ())).broadcast([*image.shape, multiplier])
        image = View.dense(e.dense(repeated).address, [*image.shape[:-1], len(filter_)])
    source = replace(Image.of(as_image(e, image)), channels=len(filter_))
    return Depthwise("conv", source, window_of(op, filter_, extents), epilogue, e.weights(np.moveaxis(filter_, 0, -1)))


def call_depthwise(e: Emitter, operation: Depthwise, output: View) -> View:
    e.call(DepthwiseKernel.of(operation, prod(output.shape[:2]), Matrix.of(output)))
    return output


@converts(Pool, unless=[not_float32], takes_epilogue=True)
def pool(e: Emitter, op: Pool, inputs: Sequence[Value], post_ops: PostOps) -> View:
    (x,) = inputs
    if op.axes == (1, 2) and x.rank == 4:
        image = as_image(e, x)
        epilogue, output = epilogue_and_output(e, post_ops, image)
        return _pool_2d(e, op, image, epilogue, output)
    # Pooling is separable, so any other arrangement is done an axis at a time, as a pool of images of one row.
    result = e.dense(x)
    for position, (axis, extent) in enumerate(zip(op.axes, op.extents)):
        shape = result.shape
        outer, inner = prod(shape[:axis]), prod(shape[axis + 1 :])
        window, strides = (1, op.window[position]), (1, op.strides[position])
        before, counted = (0, op.before[position]), ((0, 0), op.counted[position])
        pool_1d = Pool((1, 2), (1, extent), op.kind, window, strides, before, counted)
        image = View.dense(result.address, [outer, 1, shape[axis], inner])
        pooled = e.temporary(x.dtype, [outer, 1, extent, inner])
        _pool_2d(e, pool_1d, image, Epilogue(ScalarExpression.identity(x.dtype)), pooled)
        result = View.dense(pooled.address, [*shape[:axis], extent, *shape[axis + 1 :]], pooled.buffer)
    return apply_post_ops(e, result, post_ops)


def _pool_2d(e: Emitter, op: Pool, image: View, epilogue: Epilogue, output: View) -> View:
    window = Window(op.window, op.strides, (1, 1), op.before, op.extents)
    operation = Depthwise(op.kind, Image.of(image), window, epilogue, counted=op.counted if op.kind == "mean" else ())
    return call_depthwise(e, operation, output)
