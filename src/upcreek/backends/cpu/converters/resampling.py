"""Resizing and adaptive pooling."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.codegen.movement import LONGEST_EXACT, repeated
from upcreek.backends.cpu.converters.reduction import as_lines
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.matrix import Matrix, without_outer_extent
from upcreek.backends.cpu.kernels.resampling import AxisResampler, Interpolation, PoolingBins, Resample
from upcreek.errors import UnsupportedError
from upcreek.ir import Node, Shape, prod
from upcreek.ops import AdaptivePool, Check, Resize
from upcreek.runtime.views import View


@converts(Resize)
def resize(e: Emitter, op: Resize, node: Node) -> View:
    if (view := repeated(e, op, node)) is None:
        changes = zip((node.inputs[0].shape[axis] for axis in op.axes), op.extents, op.ratios)
        resamplers = [Interpolation(size, extent, op.method, op.alignment, ratio) for size, extent, ratio in changes]
        return _resample(e, node, op.axes, resamplers)
    error = f"the cpu device cannot make an image over {LONGEST_EXACT} long"
    for extent in op.extents:
        if not isinstance(extent, int):
            e.program.require(Check(extent <= LONGEST_EXACT, error, error=UnsupportedError), node.origin)
    return view


@converts(AdaptivePool)
def adaptive_pool(e: Emitter, op: AdaptivePool, node: Node) -> View:
    shape = node.inputs[0].shape
    return _resample(e, node, op.axes, [PoolingBins(shape[axis], n, op.kind) for axis, n in zip(op.axes, op.extents)])


def _resample(e: Emitter, node: Node, axes: Sequence[int], resamplers: Sequence[AxisResampler]) -> View:
    x = e.dense(node.inputs[0])
    passes = _passes(axes, resamplers, node.inputs[0].shape, e.target.lanes)
    for position, (axis, vertical, horizontal) in enumerate(passes, 1):
        extents = [resampler.output_size for resampler in (vertical, horizontal) if resampler]
        end = axis + len(extents)
        shape, pixels = [*x.shape[:axis], *extents, *x.shape[end:]], range(end - bool(horizontal), end)
        output = e.output(node.output, strided=True) if position == len(passes) else None
        if output is None or (target := as_lines(output, pixels)) is None:
            output = e.temporary(x.dtype, shape)
            target = Matrix(output.address, without_outer_extent(output.dimensions(0, pixels.start)), prod(shape[end:]))
        e.call(Resample(x.address, target, prod(shape[:axis]), vertical, horizontal, prod(shape[end:])))
        x = output
    return x


def _passes(
    axes: Sequence[int], resamplers: Sequence[AxisResampler], shape: Shape, lanes: int
) -> list[tuple[int, AxisResampler | None, AxisResampler | None]]:
    """Each pass's first axis, and vertical and horizontal resamplers. The last two axes share a pass if they can.

    Pixels of a few channels are slow to blend, so an image of those gets its new width before it has more rows.
    """
    paired = len(axes) > 1 and axes[-2] + 1 == axes[-1]
    if paired and (prod(shape[axes[-1] + 1 :]) < 2 * lanes) is True:
        paired = (
            isinstance(resamplers[-2], PoolingBins) or (resamplers[-2].output_size <= resamplers[-2].input_size) is True
        )
    first = (axes[-2], resamplers[-2], resamplers[-1]) if paired else (axes[-1], None, resamplers[-1])
    return [first, *((axis, resampler, None) for axis, resampler in zip(axes[: -1 - paired], resamplers))]
