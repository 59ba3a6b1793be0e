"""Pooling and resizing: ONNX's own operators where they are sure to agree, and otherwise the definition."""

from __future__ import annotations

import math
from functools import partial, reduce

import numpy as np

from upcreek.backends.onnx.converters.table import COMPOUND, converts
from upcreek.backends.onnx.operators import emit
from upcreek.ir import Node, Size, Type, Value, same
from upcreek.ir.sizes import maximum, terms_of
from upcreek.ops import AdaptivePool, Pool, Resize, RoiAlign
from upcreek.ops.image import Resampling
from upcreek.ops.movement import with_size
from upcreek.passes.rewrite import Rewriter

_POOLS = {"max": "MaxPool", "mean": "AveragePool"}
_COORDINATES = {"origin": "asymmetric", "centres": "half_pixel", "corners": "align_corners"}


def _is_image(op: Resampling, x: Value) -> bool:
    return x.dtype == np.float32 and 3 <= x.rank <= 5 and op.axes == tuple(range(2, x.rank))


@converts(COMPOUND, Pool, AdaptivePool, Resize)
def channels_first(g: Rewriter, op: Resampling, node: Node) -> Value | None:
    """Undoes the layout pass, for a segment that has been through it."""
    (x,) = node.inputs
    if x.rank < 3 or op.axes != tuple(range(1, x.rank - 1)):
        return None
    order = (0, x.rank - 1, *op.axes)
    return g.move_axis(g.emit(op.permuted(order), g.transpose(x, order)), 1, -1)


@converts(COMPOUND, Pool)
def pool(g: Rewriter, op: Pool, node: Node) -> Value | None:
    (x,) = node.inputs
    if not _is_image(op, x):
        return None
    after = tuple(map(_padding_after, x.shape[2:], op.extents, op.window, op.strides, op.before))
    if None in after:
        return None
    settings = {"kernel_shape": op.window, "strides": op.strides, "pads": op.before + after}
    counted = [amount for side in zip(*op.counted) for amount in side]
    if op.kind == "max" or all(same(amount, 0) for amount in counted):
        return emit(g, _POOLS[op.kind], node.output.type, x, **settings)
    if all((amount >= padding) is True for amount, padding in zip(counted, op.before + after)):
        return emit(g, "AveragePool", node.output.type, x, count_include_pad=1, **settings)
    return None


def _padding_after(size: Size, extent: Size, window: int, stride: int, before: Size) -> int | None:
    """What gives `extent` windows for every size. ONNX Runtime wants all padding shorter than the window."""
    if not (isinstance(before, int) and 0 <= before < window):
        return None

    def fits(after: int) -> bool:
        room = before + size + after - window
        always_one = before + after >= window - 1  # no image is empty
        return same(room // stride + 1, extent) or (always_one and same(maximum(room, 0) // stride + 1, extent))

    return min(filter(fits, range(window)), key=lambda after: abs(after - before), default=None)


@converts(COMPOUND, Pool)
def pad_first(g: Rewriter, op: Pool, node: Node) -> Value | None:
    """Padding that is long, or that depends on the input's size, cannot be an attribute."""
    (x,) = node.inputs
    if not (_is_image(op, x) and all((front >= 0) is True for front in op.before)):
        return None
    axes = zip(x.shape[2:], op.extents, op.window, op.strides, op.before)
    pads = [(front, maximum((n - 1) * step + width - front - size, 0)) for size, n, width, step, front in axes]
    padded = g.pad(x, [(0, 0), (0, 0), *pads], -math.inf if op.kind == "max" else 0)
    windows = zip(padded.shape[2:], op.window, op.strides)
    type_ = Type(x.dtype, (*x.shape[:2], *((size - width) // step + 1 for size, width, step in windows)))
    pooled = emit(g, _POOLS[op.kind], type_, padded, kernel_shape=op.window, strides=op.strides)
    for axis, extent in zip(op.axes, op.extents):
        pooled = g.part(pooled, axis, 0, extent)
    if op.kind == "max":
        return pooled
    shares = []
    for axis, width, step, front, (before, after) in zip(op.axes, op.window, op.strides, op.before, op.counted):
        starts = g.iota(pooled.shape[axis], axis=axis, rank=x.rank) * step - front
        counts = g.minimum(starts + width, x.shape[axis] + after) - g.maximum(starts, -before)
        shares.append(g.cast(g.maximum(counts, 0), x.dtype) / width)
    return pooled / reduce(Value.__mul__, shares)


@converts(COMPOUND, AdaptivePool)
def even_windows(g: Rewriter, op: AdaptivePool, node: Node) -> Value | None:
    (x,) = node.inputs
    window = tuple(_factor(extent, x.shape[axis]) for axis, extent in zip(op.axes, op.extents))
    if not all(window):
        return None
    return g.emit(Pool(op.axes, op.extents, op.kind, window, window, (0,) * len(window), ((0, 0),) * len(window)), x)


def _factor(small: Size, large: Size) -> int:
    """How many times `large` holds `small`, if that is the same whole number in every run; or else 0."""
    factor = terms_of(large)[0][1] // terms_of(small)[0][1]
    return factor if factor > 0 and same(small * factor, large) else 0


@converts(COMPOUND, Resize)
def resize(g: Rewriter, op: Resize, node: Node) -> Value | None:
    """Runtimes round the places differently. That hardly moves a linear blend, but changes which pixel is nearest."""
    (x,) = node.inputs
    if not _is_image(op, x) or x.rank != 4 or op.method == "cubic":
        return None
    factors = list(map(_factor, x.shape[2:], op.extents))
    by_sizes = all(ratio is None or np.isclose(ratio * n, 1, 0, 1e-7) for ratio, n in zip(op.ratios, factors))
    if not (by_sizes or op.alignment == "corners"):
        return None
    settings = {"mode": op.method, "coordinate_transformation_mode": _COORDINATES[op.alignment]}
    if op.method == "nearest":
        if op.alignment != "origin" or any(factor.bit_count() != 1 for factor in factors):
            return None
        settings["nearest_mode"] = "floor"
    if all(factors):
        return emit(g, "Resize", node.output.type, x, None, g.constant([1, 1, *factors], np.float32), **settings)
    return emit(g, "Resize", node.output.type, x, None, None, g.sizes(node.output.shape), **settings)


@converts(COMPOUND, Resize)
def nearest(g: Rewriter, op: Resize, node: Node) -> Value | None:
    if op.method != "nearest":
        return None
    (x,) = node.inputs
    for position, axis in enumerate(op.axes):
        indices, _ = op.taps(g, x, position, partial(_exact_quotient, g))
        x = g.gather(x, g.clip(g.flatten(indices), 0, x.shape[axis] - 1), axis)
    return x


def _exact_quotient(g: Rewriter, a: Value, b: Value) -> Value:
    """OpenVINO divides by multiplying with a reciprocal, so that 61 / 122 falls short of a half and picks other pixels.

    Dividing only what the leading digits leave over makes that error too small to show in float32.
    """
    a, b = g.cast(a, np.float64), g.cast(b, np.float64)
    leading = g.apply("floor", a / b * 1024) / 1024
    return g.cast(leading + (a - leading * b) / b, np.float32)


@converts(COMPOUND, Pool, AdaptivePool, Resize)
def gather_taps(g: Rewriter, op: Resampling, node: Node) -> Value:
    (x,) = node.inputs
    for position, axis in enumerate(op.axes):
        indices, weights = op.taps(g, x, position)
        windows = g.gather(x, g.clip(indices, 0, x.shape[axis] - 1), axis)
        weights = g.reshape(weights, with_size((1,) * x.rank, axis, *indices.shape))
        if op.attributes.get("kind") == "max":
            x = g.reduce("max", g.where(weights > 0, windows, -math.inf), [axis + 1])
        else:
            x = g.reduce("sum", g.where(g.equal(weights, 0), 0, windows * weights), [axis + 1])
    return x


@converts(COMPOUND, RoiAlign)
def roi_align(g: Rewriter, op: RoiAlign, node: Node) -> Value:
    mode = "half_pixel" if op.aligned else "output_half_pixel"
    settings = {"output_height": op.grid[0], "output_width": op.grid[1], "coordinate_transformation_mode": mode}
    settings |= {"sampling_ratio": max(op.samples, 0), "spatial_scale": float(op.scale)}
    return emit(g, "RoiAlign", node.output.type, *node.inputs, **settings)
