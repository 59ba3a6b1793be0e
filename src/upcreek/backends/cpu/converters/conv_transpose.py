"""Transposed convolution, as an ordinary convolution followed by a pixel shuffle (sub-pixel convolution).

With stride `s`, the outputs `q * s + r` of each phase `r` see only the taps `t * s + r`. So one convolution computes
all phases of a pixel `q` as channels, and multiplies by none of the zeros that a dilated input would have. Where
phases differ in their number of taps, each is a convolution of its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cpu.converters.convolution import convolve
from upcreek.backends.cpu.converters.elementwise import apply_post_ops, as_matrix
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.ir import Array, Node, Size, Value, same
from upcreek.ir.sizes import ceil_divide, maximum
from upcreek.ops import Conv, ConvTranspose
from upcreek.passes.fusion import ScalarExpression
from upcreek.runtime.views import View, merged

_MAX_PHASES = 4096


def _has_many_phases(node: Node) -> str | None:
    many = math.prod(node.op.attributes["strides"]) > _MAX_PHASES
    return f"its strides make more than {_MAX_PHASES} phases, each a kernel's call" if many else None


@converts(ConvTranspose, unless=[not_float32, _has_many_phases], takes_epilogue=True)
def conv_transpose(e: Emitter, op: ConvTranspose, inputs: Sequence[Value], post_ops: PostOps) -> View:
    x, stored = inputs
    assert stored.constant is not None
    windows = zip(stored.constant.shape[2:], op.strides, op.dilations)
    if any(taps % stride or (dilation > 1 and taps > 1) for taps, stride, dilation in windows):
        result = _phase_by_phase(e, op, e.view(x), stored.constant, e.temporary(x.dtype, post_ops.output.shape))
        return apply_post_ops(e, result, post_ops)
    filter_ = _phase_filter(op, stored.constant)
    batch, *extents, channels = post_ops.output.shape
    crops = [before % stride for (before, _), stride in zip(op.pads, op.strides)]
    counts = [ceil_divide(crop + extent, stride) for crop, extent, stride in zip(crops, extents, op.strides)]
    befores = [taps - 1 - before // s for taps, (before, _), s in zip(filter_.shape[2:], op.pads, op.strides)]
    pads = [(b, n + taps - 1 - size - b) for b, n, taps, size in zip(befores, counts, filter_.shape[2:], x.shape[1:])]
    ones = (1,) * len(extents)
    conv = Conv(ones, ones, op.groups, tuple(pads), channels_last=True)

    shape = [batch, *counts, len(filter_)]
    epilogue = _phase_epilogue(e, op, post_ops, shape)
    no_post_ops = Epilogue(ScalarExpression.identity(x.dtype))
    phases = convolve(e, conv, e.view(x), filter_, epilogue or no_post_ops, e.temporary(x.dtype, shape))

    split = View.dense(phases.address, [batch, *counts, op.groups, *op.strides, channels // op.groups]).axes
    pixels, groups, steps = split[1 : len(counts) + 1], split[len(counts) + 1], split[len(counts) + 2 : -1]
    axes = (split[0], *(merged(a + b) for a, b in zip(pixels, steps)), merged(groups + split[-1]))
    result = View(phases.address, axes, phases.buffer)
    for axis, (crop, extent) in enumerate(zip(crops, extents), 1):
        if not (same(crop, 0) and same(extent, result.shape[axis])):
            result = e.strided(result).part(axis, crop, extent)
    return result if epilogue else apply_post_ops(e, result, post_ops)


def _phase_by_phase(e: Emitter, op: ConvTranspose, image: View, stored: Array, output: View) -> View:
    grouped = stored.reshape(op.groups, -1, *stored.shape[1:]).swapaxes(1, 2)
    whole = grouped.reshape(-1, *grouped.shape[2:])
    no_post_ops = Epilogue(ScalarExpression.identity(output.dtype))
    dilations = tuple(dilation // math.gcd(dilation, stride) for dilation, stride in zip(op.dilations, op.strides))
    for phases in np.ndindex(*op.strides):
        part, filter_, pads = output, whole, []
        for axis, (phase, stride, dilation, (crop, _)) in enumerate(zip(phases, op.strides, op.dilations, op.pads), 1):
            taps = [tap for tap in reversed(range(whole.shape[1 + axis])) if tap * dilation % stride == phase]
            first = (phase - crop) % stride
            count = maximum(ceil_divide(output.shape[axis] - first, stride), 0)
            part, filter_ = part.part(axis, first, count, stride), filter_.take(np.array(taps, int), 1 + axis)
            before = max(taps, default=0) * dilation // stride - (first + crop) // stride
            pads.append((before, count + (len(taps) - 1) * dilations[axis - 1] - image.shape[axis] - before))
        if filter_.size:
            conv = Conv((1,) * len(dilations), dilations, op.groups, tuple(pads), channels_last=True)
            convolve(e, conv, image, filter_, no_post_ops, part)
        else:
            e.fill(part, 0)
    return output


def _phase_filter(op: ConvTranspose, filter_: Array) -> Array:
    """[channels, outputs / groups, ...] as [(groups, phases..., outputs / groups), channels / groups, taps...]."""
    rank, (channels, outputs, *window) = len(op.strides), filter_.shape
    taps = [size // stride for size, stride in zip(window, op.strides)]
    split = filter_.reshape(op.groups, -1, outputs, *(size for pair in zip(taps, op.strides) for size in pair))
    tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    ordered = np.flip(split, tuple(tap_axes)).transpose(0, *phase_axes, 2, 1, *tap_axes)
    return ordered.reshape(-1, channels // op.groups, *taps)


def _phase_epilogue(e: Emitter, op: ConvTranspose, post_ops: PostOps, shape: Sequence[Size]) -> Epilogue | None:
    """The epilogue on phases, if its operands are constants that differ only by channel."""
    operands = []
    for value in post_ops.operands:
        elements = value.constant
        if elements is None or elements.size not in (1, *elements.shape[-1:]):
            return None
        if elements.size > 1:
            elements = np.tile(elements.reshape(op.groups, -1), math.prod(op.strides))
        view = e.constant(elements.reshape([1] * (len(shape) - 1) + [-1]))
        operands.append(as_matrix(e, view.broadcast(shape)))
    return Epilogue(post_ops.expression, tuple(operands))
