"""Convolutions. A dense one takes Winograd's method, or is an implicit GEMM whose rows of A are the image's windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.movement import write_padded
from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cpu.converters.depthwise import as_image, call_depthwise, depthwise_conv, is_depthwise, window_of
from upcreek.backends.cpu.converters.elementwise import epilogue_and_output
from upcreek.backends.cpu.converters.matmul import as_a, gemm_with_constant_b
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import PLACERS, Emitter, Padded
from upcreek.backends.cpu.kernels import winograd
from upcreek.backends.cpu.kernels.blocking import Blocking
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.image import Image
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.microkernel import Microkernel
from upcreek.backends.cpu.kernels.winograd_transforms import WinogradTransform
from upcreek.backends.cpu.native.values import FLOAT32
from upcreek.ir import Array, Node, Size, Value, prod, same
from upcreek.ir.sizes import ceil_divide, maximum, minimum
from upcreek.ops import Conv, Pool
from upcreek.passes.fusion import anchor
from upcreek.passes.rounding import are_learned
from upcreek.runtime.views import Dimension, View, is_contiguous, merged

_MAX_PLANAR_CHANNELS = 4
_MIN_WINOGRAD_CHANNELS = 16
_MAX_WINOGRAD_WEIGHT_BYTES = 10 << 20
"""Beyond this, reading the weights takes longer than the multiplications that a larger tile would save."""
_TILES_1D = {1: 1, 3: 6, 5: 6, 7: 8}
"""The size of a Winograd tile along an axis, by the filter's size there: F(4, 3), F(2, 5) and F(2, 7)."""
_TILES_2D = {3: 6, 5: 6}
_SMALL_TILES_2D = {3: 4}


@converts(Conv, unless=[not_float32], takes_epilogue=True)
def conv(e: Emitter, op: Conv, inputs: Sequence[Value], post_ops: PostOps) -> View:
    x, filter_ = inputs
    assert filter_.constant is not None
    image = e.view(x)
    epilogue, output = epilogue_and_output(e, post_ops, image)
    return convolve(e, op, image, filter_.constant, epilogue, output)


def is_pointwise(op: Conv, filter_: Array) -> bool:
    """With one group, it is a plain GEMM."""
    return op.groups == 1 and op.is_pointwise(filter_.shape)


def convolve(e: Emitter, op: Conv, image: View, filter_: Array, epilogue: Epilogue, output: View) -> View:
    if is_pointwise(op, filter_):
        return gemm_with_constant_b(e, as_a(e, image), filter_matrix(filter_), epilogue, output)
    if is_depthwise(op, filter_):
        return call_depthwise(e, depthwise_conv(e, op, image, filter_, epilogue, output.shape[1:-1]), output)
    transforms = None if e.narrow else winograd_transforms(op, filter_)
    image = as_image(e, image) if transforms else _padded(e, op, image, filter_.shape[1] * op.groups)
    in_channels, out_channels = filter_.shape[1], len(filter_) // op.groups
    for group in range(op.groups):
        operands = (replace(o, address=o.address.plus(group * out_channels * o.step)) for o in epilogue.operands)
        group_image = image.part(-1, group * in_channels, in_channels)
        group_filter = filter_[group * out_channels :][:out_channels]
        group_epilogue = replace(epilogue, operands=tuple(operands))
        group_output = output.part(-1, group * out_channels, out_channels)
        if transforms:
            _winograd(e, op, group_image, group_filter, group_epilogue, group_output, transforms)
        else:
            _implicit_gemm(e, op, group_image, group_filter, group_epilogue, group_output)
    return output


def filter_matrix(filter_: Array) -> Array:
    """A filter [outputs, channels, *window] as B, whose K is [*window, channels] and whose N is the outputs."""
    return np.moveaxis(filter_, (0, 1), (-1, -2)).reshape(-1, len(filter_))


def _padded(e: Emitter, op: Conv, image: View, channels: int) -> View:
    """The zero-padded image. One with few channels, such as RGB, stays channels-first, which saves a transpose."""
    planar = channels <= _MAX_PLANAR_CHANNELS and is_contiguous(image.axes[-2])
    if op.is_unpadded:
        return e.strided(image) if planar else as_image(e, image)
    batch, *extents, _ = image.shape
    extents = [size + before + after for size, (before, after) in zip(extents, op.pads)]
    pads: list[tuple[Size, Size]] = [(0, 0), *op.pads, (0, 0)]
    for axis, ((before, after), size, extent) in enumerate(zip(op.pads, image.shape[1:], extents), 1):
        if (minimum(before, after) >= 0) is not True:  # a transposed convolution may crop instead
            start, zeros = minimum(maximum(-before, 0), size), minimum(maximum(before, 0), extent)
            kept = minimum(size - start, extent - zeros)
            image, pads[axis] = e.strided(image).part(axis, start, kept), (zeros, extent - zeros - kept)
    # The parts of a concat share its buffer, so the buffer alone does not say that this is the image inside.
    if (placed := e.padded.get(image.buffer)) and image.is_same(placed.inside) and op.pads == placed.pads:
        return write_padded(e, image, pads, 0, placed.whole)
    rank = len(image.axes)
    order = [0, rank - 1, *range(1, rank - 1)] if planar else list(range(rank))
    padded = e.temporary(image.dtype, [[batch, *extents, channels][axis] for axis in order])
    write_padded(e, image.transposed(order), [pads[axis] for axis in order], 0, padded)
    return padded.transposed(np.argsort(order).tolist())


def _inside_padding(e: Emitter, node: Node, readers: list[Node]) -> View | None:
    """An image that is computed inside its padding needs no copy. A pool may read it there too."""
    op, (x, filter_, *_) = anchor(node), node.inputs
    assert isinstance(op, Conv) and filter_.constant is not None
    others = [reader for reader in readers if not (isinstance(anchor(reader), Pool) and reader.inputs.count(x) == 1)]
    if others != [node] or op.is_unpadded or not all(isinstance(n, int) and n >= 0 for pair in op.pads for n in pair):
        return None
    # Depthwise and Winograd kernels mind the edges themselves.
    weights, pads = filter_.constant, [(0, 0), *op.pads, (0, 0)]
    if (
        weights.shape[1] * op.groups <= _MAX_PLANAR_CHANNELS
        or is_depthwise(op, weights)
        or winograd_transforms(op, weights)
    ):
        return None
    inside = padded = e.temporary(x.dtype, [size + before + after for size, (before, after) in zip(x.shape, pads)])
    for axis, (size, (before, _)) in enumerate(zip(x.shape, pads)):
        inside = inside.part(axis, before, size)
    e.plan.hold(padded.buffer, x)
    e.padded[padded.buffer] = Padded(inside, op.pads, padded)
    return inside


PLACERS[Conv] = _inside_padding


def _implicit_gemm(e: Emitter, op: Conv, image: View, filter_: Array, epilogue: Epilogue, output: View) -> None:
    window_starts, window = image, []
    spatial_axes = zip(output.shape[1:], filter_.shape[2:], op.strides, op.dilations)
    for axis, (extent, taps, stride, dilation) in enumerate(spatial_axes, 1):
        window_starts = window_starts.part(axis, 0, extent, stride)
        window.append(Dimension(taps, dilation * image.stride(axis)))
    channels = Dimension(filter_.shape[1], image.stride(-1))
    if same(channels.stride, 1):
        k_axis, weights = merged([*window, channels]), filter_matrix(filter_)
    else:
        k_axis, weights = merged([channels, *window]), filter_.reshape(len(filter_), -1).T
    gemm_with_constant_b(e, Matrix.of(window_starts), weights, epilogue, output, k_axis)


def winograd_transforms(op: Conv, filter_: Array) -> tuple[WinogradTransform, WinogradTransform] | None:
    """The vertical and horizontal transforms, where Winograd's method is faster and keeps the accuracy."""
    outputs, channels, *window = filter_.shape
    if len(window) != 2 or {*op.strides, *op.dilations} != {1} or not np.isfinite(filter_).all():
        return None
    if not are_learned(filter_):  # with round weights the sums may be exact, and the transforms are not
        return None
    is_2d = 1 not in window
    tile_sizes = _TILES_2D if is_2d else _TILES_1D
    transformed_bytes = 6 * 6 * channels * outputs * FLOAT32.itemsize
    if is_2d and transformed_bytes > _MAX_WINOGRAD_WEIGHT_BYTES:
        tile_sizes = _SMALL_TILES_2D  # F(2x2, 3x3) reads fewer weights than F(4x4, 3x3)
    has_few_channels = min(channels, outputs // op.groups) < _MIN_WINOGRAD_CHANNELS
    if has_few_channels or max(window) == 1 or not tile_sizes.keys() >= set(window):
        return None
    vertical, horizontal = (WinogradTransform(taps, tile_sizes[taps]) for taps in window)
    return vertical, horizontal


def _winograd(
    e: Emitter,
    op: Conv,
    image: View,
    filter_: Array,
    epilogue: Epilogue,
    output: View,
    transforms: tuple[WinogradTransform, WinogradTransform],
) -> None:
    batch, *extents, _ = output.shape
    out_channels, in_channels, *_ = filter_.shape
    vertical, horizontal = transforms
    microkernel = Microkernel.choose(e.target, out_channels, in_channels)
    packed_b = winograd.pack_filter(filter_, vertical, horizontal, microkernel)
    tiles = batch * prod(ceil_divide(extent, transform.outputs) for extent, transform in zip(extents, transforms))
    blocking = Blocking.of(
        tiles,
        preferred_mc=winograd.TILES_PER_BLOCK,
        min_rows=winograd.TILES_PER_BLOCK,
        row_multiple=microkernel.mr,
        panels=len(packed_b),
        b_bytes=packed_b.nbytes,
        threads=e.threads,
        produces_a=True,
    )
    kernel = winograd.Winograd(
        image=Image.of(image),
        window=window_of(op, filter_, extents),
        vertical=vertical,
        horizontal=horizontal,
        packed_b=e.weights(packed_b),
        filter=e.constant(filter_, rarely_read=True).address,
        output=Matrix.of(output),
        epilogue=epilogue,
        tiles=tiles,
        in_channels=in_channels,
        out_channels=out_channels,
        microkernel=microkernel,
        blocking=blocking,
    )
    e.call(kernel)
