"""Transposed convolution, as an ordinary one whose channels are then spread over pixels.

With stride `s`, the outputs `q * s + r` of each phase `r` see only the taps `t * s + r`. So one convolution computes
all phases of a pixel `q` as channels, and multiplies by none of the zeros that a stretched input would have.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from upcreek.backends.codegen.table import Finish, not_float32
from upcreek.backends.cpu.converters.convolution import convolve
from upcreek.backends.cpu.converters.elementwise import as_matrix, finish_separately
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.formula import Epilogue
from upcreek.ir import Array, Size, Value, same
from upcreek.ir.sizes import ceil_divide
from upcreek.ops import Conv, ConvTranspose
from upcreek.passes.fusion import Formula
from upcreek.runtime.views import View, merged


@converts(ConvTranspose, unless=[not_float32], takes_epilogue=True)
def conv_transpose(e: Emitter, op: ConvTranspose, inputs: Sequence[Value], finish: Finish) -> View:
    x, stored = inputs
    assert stored.constant is not None
    filter_, (batch, *extents, channels) = _phase_filter(op, stored.constant), finish.output.shape
    crops = [before % stride for (before, _), stride in zip(op.pads, op.strides)]
    counts = [ceil_divide(crop + extent, stride) for crop, extent, stride in zip(crops, extents, op.strides)]
    befores = [taps - 1 - before // s for taps, (before, _), s in zip(filter_.shape[2:], op.pads, op.strides)]
    pads = [(b, n + taps - 1 - size - b) for b, n, taps, size in zip(befores, counts, filter_.shape[2:], x.shape[1:])]
    ones = (1,) * len(extents)
    conv = Conv(ones, ones, op.groups, tuple(pads), channels_last=True)

    shape = [batch, *counts, len(filter_)]
    epilogue = _phase_epilogue(e, op, finish, shape)
    plain = Epilogue(Formula.identity(x.dtype))
    phases = convolve(e, conv, e.view(x), filter_, epilogue or plain, e.temporary(x.dtype, shape))

    split = View.dense(phases.address, [batch, *counts, op.groups, *op.strides, channels // op.groups]).axes
    pixels, groups, steps = split[1 : len(counts) + 1], split[len(counts) + 1], split[len(counts) + 2 : -1]
    axes = (split[0], *(merged(a + b) for a, b in zip(pixels, steps)), merged(groups + split[-1]))
    result = View(phases.address, axes, phases.buffer)
    for axis, (crop, extent) in enumerate(zip(crops, extents), 1):
        if not (same(crop, 0) and same(extent, result.shape[axis])):
            result = e.strided(result).part(axis, crop, extent)
    return result if epilogue else finish_separately(e, result, finish)


def _phase_filter(op: ConvTranspose, filter_: Array) -> Array:
    """[channels, outputs / groups, ...] as [(groups, phases..., outputs / groups), channels / groups, taps...]."""
    rank, (channels, outputs, *window) = len(op.strides), filter_.shape
    taps = [-(-((size - 1) * gap + 1) // stride) for size, gap, stride in zip(window, op.dilations, op.strides)]
    spread = np.zeros((channels, outputs, *(n * stride for n, stride in zip(taps, op.strides))), filter_.dtype)
    spread[(slice(None), slice(None), *(slice(0, n * gap, gap) for n, gap in zip(window, op.dilations)))] = filter_
    split = spread.reshape(op.groups, -1, outputs, *(size for pair in zip(taps, op.strides) for size in pair))
    tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    ordered = np.flip(split, tuple(tap_axes)).transpose(0, *phase_axes, 2, 1, *tap_axes)
    return ordered.reshape(-1, channels // op.groups, *taps)


def _phase_epilogue(e: Emitter, op: ConvTranspose, finish: Finish, shape: Sequence[Size]) -> Epilogue | None:
    """The epilogue on phases, if its operands are constants that differ only by channel."""
    operands = []
    for value in finish.operands:
        elements = value.constant
        if elements is None or elements.size not in (1, *elements.shape[-1:]):
            return None
        if elements.size > 1:
            elements = np.tile(elements.reshape(op.groups, -1), math.prod(op.strides))
        view = e.constant(elements.reshape([1] * (len(shape) - 1) + [-1]))
        operands.append(as_matrix(e, view.broadcast(shape)))
    return Epilogue(finish.formula, tuple(operands))
