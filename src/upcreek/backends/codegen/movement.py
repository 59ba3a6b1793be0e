"""Converters of the operators that rearrange elements. Most are views; the rest are copies between views."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.emitter import ViewEmitter
from upcreek.backends.codegen.table import KernelTable
from upcreek.ir import Node, Shape, Size, same
from upcreek.ops import Concat, Expand, Pad, Reshape, Resize, Slice, Transpose
from upcreek.runtime.views import Dimension, View, merged

LONGEST_EXACT = 1 << 22
"""Up to this extent, float32 is too fine for rounding to move a coordinate on to the next pixel."""


def add_to(table: KernelTable) -> None:
    table.converts(Reshape)(reshape)
    table.converts(Transpose)(transpose)
    table.converts(Expand)(expand)
    table.converts(Slice)(slice_)
    table.converts(Concat)(concat)
    table.converts(Pad)(pad)


def reshape(e: ViewEmitter, op: Reshape, node: Node) -> View:
    (x,) = node.inputs
    if view := e.view(x).reshaped(op.shape):
        return view
    output = e.output(node.output)
    e.copy(e.view(x), View.dense(output.address, x.shape, output.buffer))
    return output


def transpose(e: ViewEmitter, op: Transpose, node: Node) -> View:
    return e.view(node.inputs[0]).transposed(op.permutation)


def expand(e: ViewEmitter, op: Expand, node: Node) -> View:
    (x,) = node.inputs
    unsure = [axis for axis, size in enumerate(x.shape) if not (same(size, 1) or same(size, op.shape[axis]))]
    view = e.strided(x) if unsure else e.view(x)
    for axis in unsure:
        view = view.expanded(axis, op.shape[axis])
    return view.broadcast(op.shape)


def part(view: View, starts: Shape, steps: tuple[int, ...], shape: Shape) -> View:
    for axis, (start, step, count) in enumerate(zip(starts, steps, shape)):
        view = view.part(axis, start, count, step)
    return view


def slice_(e: ViewEmitter, op: Slice, node: Node) -> View:
    return part(e.strided(node.inputs[0]), op.starts, op.steps, op.shape)


def concat(e: ViewEmitter, op: Concat, node: Node) -> View:
    for value, destination in zip(node.inputs, e.parts(node)):
        e.copy(e.view(value), destination)
    return e.destinations[node.output]


def pad(e: ViewEmitter, op: Pad, node: Node) -> View:
    return write_padded(e, e.view(node.inputs[0]), op.pads, op.value, e.output(node.output, strided=True))


def write_padded(e: ViewEmitter, x: View, pads: Sequence[tuple[Size, Size]], value: float, output: View) -> View:
    inside = output
    for axis, (size, (before, after)) in enumerate(zip(x.shape, pads)):
        for start, count in ((0, before), (before + size, after)):
            if not same(count, 0):
                e.fill(inside.part(axis, start, count), value)
        inside = inside.part(axis, before, size)
    e.copy(x, inside)
    return output


def repeated(e: ViewEmitter, op: Resize, node: Node) -> View | None:
    """A resize that only repeats pixels, as a view. It holds for symbolic extents up to `LONGEST_EXACT`."""
    (x,) = node.inputs
    view = e.view(x)
    axes = list(view.axes)
    for position, axis in enumerate(op.axes):
        if not (factor := _repeats(op, position, x.shape[axis])):
            return None
        axes[axis] = merged([*axes[axis], Dimension(factor, 0)])
    return replace(view, axes=tuple(axes))


def _repeats(op: Resize, position: int, size: Size) -> int:
    """How many times each pixel is repeated along an axis, or 0 unless that is sure to be all that happens."""
    extent, given = op.extents[position], op.ratios[position]
    factor = extent // size
    if op.method != "nearest" or not (isinstance(factor, int) and factor > 0 and same(size * factor, extent)):
        return 0
    if isinstance(size, int):
        pixels = replace(op, axes=(0,), extents=(extent,), ratios=(given,)).compute(np.arange(size))
        return factor if np.array_equal(pixels, np.arange(size).repeat(factor)) else 0
    # A ratio that is rounded down can fall short of a pixel. Signals, unlike images, may pass `LONGEST_EXACT`.
    ratio = np.float32(1) / np.float32(factor)
    exact = float(ratio) * factor >= 1 and (given is None or np.float32(given) == ratio)
    return factor if exact and op.alignment == "origin" and len(op.axes) > 1 else 0
