"""Resizing and adaptive pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcreek.backends.cpu.converters.reduction import along
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.matrix import Matrix, unbounded
from upcreek.backends.cpu.kernels.resampling import Bins, Interpolation, Resample
from upcreek.errors import UnsupportedError
from upcreek.ir import Node, Shape, Size, prod, same
from upcreek.ops import AdaptivePool, Resize
from upcreek.runtime.views import Run, View, merged

Step = Interpolation | Bins

_LONGEST_EXACT = 1 << 22
"""Up to this extent, float32 is too fine for rounding to move a place on to the next pixel."""


@converts(Resize)
def resize(e: Emitter, op: Resize, node: Node) -> View:
    (x,) = node.inputs
    sizes = [x.shape[axis] for axis in op.axes]
    factors = [_repeats(op, position, size) for position, size in enumerate(sizes)]
    if not all(factors):
        changes = zip(sizes, op.extents, op.ratios)
        steps = [Interpolation(size, extent, op.method, op.alignment, ratio) for size, extent, ratio in changes]
        return _resample(e, node, op.axes, steps)
    view = e.view(x)
    axes, error = list(view.axes), f"{node.origin}: the cpu device cannot make an image over {_LONGEST_EXACT} long"
    for axis, factor, extent in zip(op.axes, factors, op.extents):
        axes[axis] = merged([*axes[axis], Run(factor, 0)])
        if not isinstance(extent, int):
            e.program.require(_LONGEST_EXACT - extent, lambda *_: UnsupportedError(error))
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
    # A ratio that is rounded down can fall short of a pixel. Signals, unlike images, may pass `_LONGEST_EXACT`.
    ratio = np.float32(1) / np.float32(factor)
    exact = float(ratio) * factor >= 1 and (given is None or np.float32(given) == ratio)
    return factor if exact and op.alignment == "origin" and len(op.axes) > 1 else 0


@converts(AdaptivePool)
def adaptive_pool(e: Emitter, op: AdaptivePool, node: Node) -> View:
    shape = node.inputs[0].shape
    return _resample(e, node, op.axes, [Bins(shape[axis], n, op.kind) for axis, n in zip(op.axes, op.extents)])


def _resample(e: Emitter, node: Node, axes: Sequence[int], steps: Sequence[Step]) -> View:
    x, passes = e.dense(node.inputs[0]), _passes(axes, steps, node.inputs[0].shape, e.target.lanes)
    for position, (axis, vertical, horizontal) in enumerate(passes, 1):
        extents = [step.extent for step in (vertical, horizontal) if step]
        end = axis + len(extents)
        shape, pixels = [*x.shape[:axis], *extents, *x.shape[end:]], range(end - bool(horizontal), end)
        output = e.output(node.output, strided=True) if position == len(passes) else None
        if output is None or (target := along(output, pixels)) is None:
            output = e.temporary(x.dtype, shape)
            target = Matrix(output.address, unbounded(output.runs(0, pixels.start)), prod(shape[end:]))
        e.call(Resample(x.address, target, prod(shape[:axis]), vertical, horizontal, prod(shape[end:])))
        x = output
    return x


def _passes(
    axes: Sequence[int], steps: Sequence[Step], shape: Shape, lanes: int
) -> list[tuple[int, Step | None, Step | None]]:
    """Each pass's first axis, and its vertical and horizontal steps. The last two axes go together if they can.

    Pixels of a few channels are slow to blend, so an image of those gets its new width before it has more rows.
    """
    paired = len(axes) > 1 and axes[-2] + 1 == axes[-1]
    if paired and (prod(shape[axes[-1] + 1 :]) < 2 * lanes) is True:
        paired = isinstance(steps[-2], Bins) or (steps[-2].extent <= steps[-2].size) is True
    first = (axes[-2], steps[-2], steps[-1]) if paired else (axes[-1], None, steps[-1])
    return [first, *((axis, step, None) for axis, step in zip(axes[: -1 - paired], steps))]
