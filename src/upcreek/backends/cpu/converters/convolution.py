"""Dense convolutions. Each is a product whose left rows are windows of the image, read where they lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.movement import write_padded
from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cpu.converters.depthwise import as_image, depthwise, is_depthwise, slide, window_of
from upcreek.backends.cpu.converters.elementwise import as_matrix, prepare
from upcreek.backends.cpu.converters.matmul import multiply_weights
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels import winograd
from upcreek.backends.cpu.kernels.blocking import Blocking
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.image import Image
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.microkernel import Microkernel
from upcreek.backends.cpu.kernels.winograd_transforms import Transform
from upcreek.ir import Array, Size, Value, prod, same
from upcreek.ir.sizes import ceil_divide, maximum, minimum
from upcreek.ops import Conv
from upcreek.runtime.views import Dimension, View, is_contiguous, merged

_MOST_PLANAR_CHANNELS = 4
_LEAST_WINOGRAD_CHANNELS = 16
_MOST_TRANSFORMED_WEIGHT_BYTES = 10 << 20
"""Beyond this, reading the weights takes longer than the multiplications that a larger patch would save."""


@converts(Conv, unless=[not_float32], takes_epilogue=True)
def conv(e: Emitter, op: Conv, inputs: Sequence[Value], post_ops: PostOps) -> View:
    x, filter_ = inputs
    assert filter_.constant is not None
    image = e.view(x)
    epilogue, output = prepare(e, post_ops, image)
    return convolve(e, op, image, filter_.constant, epilogue, output)


def is_pointwise(op: Conv, filter_: Array) -> bool:
    return _is_unpadded(op) and op.groups == 1 and set(filter_.shape[2:]) == set(op.strides) == {1}


def _is_unpadded(op: Conv) -> bool:
    return all(same(amount, 0) for pair in op.pads for amount in pair)


def convolve(e: Emitter, op: Conv, image: View, filter_: Array, epilogue: Epilogue, output: View) -> View:
    if is_pointwise(op, filter_):
        return multiply_weights(e, as_matrix(e, image), filter_matrix(filter_), epilogue, output)
    if is_depthwise(op, filter_):
        return slide(e, depthwise(e, op, image, filter_, epilogue, output.shape[1:-1]), output)
    transforms = _choose_transforms(op, filter_)
    image = as_image(e, image) if transforms else _padded(e, op, image, filter_.shape[1] * op.groups)
    depth, columns = filter_.shape[1], len(filter_) // op.groups
    for group in range(op.groups):
        operands = (replace(o, address=o.address.plus(group * columns * o.step)) for o in epilogue.operands)
        arguments = (
            image.part(-1, group * depth, depth),
            filter_[group * columns :][:columns],
            replace(epilogue, operands=tuple(operands)),
            output.part(-1, group * columns, columns),
        )
        if transforms:
            _transform(e, op, *arguments, *transforms)
        else:
            _multiply_windows(e, op, *arguments)
    return output


def filter_matrix(filter_: Array) -> Array:
    """[outputs, channels, ...] as [..., channels] rows by outputs."""
    return np.moveaxis(filter_, (0, 1), (-1, -2)).reshape(-1, len(filter_))


def _padded(e: Emitter, op: Conv, image: View, channels: int) -> View:
    """The image with its zeros around it. A picture's few channels stay in their planes, which saves a transpose."""
    planar = channels <= _MOST_PLANAR_CHANNELS and is_contiguous(image.axes[-2])
    if _is_unpadded(op):
        return e.strided(image) if planar else as_image(e, image)
    batch, *extents, _ = image.shape
    extents = [size + before + after for size, (before, after) in zip(extents, op.pads)]
    pads: list[tuple[Size, Size]] = [(0, 0), *op.pads, (0, 0)]
    for axis, ((before, after), size, extent) in enumerate(zip(op.pads, image.shape[1:], extents), 1):
        if (minimum(before, after) >= 0) is not True:  # a transposed convolution may cut instead
            start, zeros = minimum(maximum(-before, 0), size), minimum(maximum(before, 0), extent)
            kept = minimum(size - start, extent - zeros)
            image, pads[axis] = e.strided(image).part(axis, start, kept), (zeros, extent - zeros - kept)
    rank = len(image.axes)
    order = [0, rank - 1, *range(1, rank - 1)] if planar else list(range(rank))
    space = e.temporary(image.dtype, [[batch, *extents, channels][axis] for axis in order])
    write_padded(e, image.transposed(order), [pads[axis] for axis in order], 0, space)
    return space.transposed(np.argsort(order).tolist())


def _multiply_windows(e: Emitter, op: Conv, image: View, filter_: Array, epilogue: Epilogue, output: View) -> None:
    corners, window = image, []
    for axis, (extent, taps, stride, gap) in enumerate(
        zip(output.shape[1:], filter_.shape[2:], op.strides, op.dilations), 1
    ):
        corners = corners.part(axis, 0, extent, stride)
        window.append(Dimension(taps, gap * image.stride(axis)))
    channels = Dimension(filter_.shape[1], image.stride(-1))
    if same(channels.stride, 1):
        along, weights = merged([*window, channels]), filter_matrix(filter_)
    else:
        along, weights = merged([channels, *window]), filter_.reshape(len(filter_), -1).T
    multiply_weights(e, Matrix.of(corners), weights, epilogue, output, along)


def _choose_transforms(op: Conv, filter_: Array) -> tuple[Transform, Transform] | None:
    """Winograd's transforms down and across, where they repay themselves and keep the accuracy."""
    outputs, channels, *window = filter_.shape
    if len(window) != 2 or {*op.strides, *op.dilations} != {1} or not np.isfinite(filter_).all():
        return None
    sizes = {1: 1, 3: 6, 5: 6, 7: 8} if 1 in window else {3: 6, 5: 6}
    if 4 * 36 * channels * outputs > _MOST_TRANSFORMED_WEIGHT_BYTES and 1 not in window:
        sizes = {3: 4}
    narrow = min(channels, outputs // op.groups) < _LEAST_WINOGRAD_CHANNELS
    if narrow or max(window) == 1 or not sizes.keys() >= set(window):
        return None
    down, across = (Transform(taps, sizes[taps]) for taps in window)
    return down, across


def _transform(
    e: Emitter,
    op: Conv,
    image: View,
    filter_: Array,
    epilogue: Epilogue,
    output: View,
    down: Transform,
    across: Transform,
) -> None:
    (batch, *extents, _), (columns, channels, *_) = output.shape, filter_.shape
    tile = Microkernel.choose(e.target, columns, channels)
    packed = winograd.pack(filter_, down, across, tile)
    patches = batch * prod(ceil_divide(size, axis.outputs) for size, axis in zip(extents, (down, across)))
    block = winograd.PATCHES_PER_BLOCK
    split = Blocking.of(patches, block, block, tile.height, len(packed), packed.nbytes, e.threads, prepares=True)
    weights = e.weights(packed), e.constant(filter_, rarely_read=True).address
    geometry = Image.of(image), window_of(op, filter_, extents), down, across
    e.call(winograd.Winograd(*geometry, *weights, Matrix.of(output), epilogue, patches, channels, columns, tile, split))
