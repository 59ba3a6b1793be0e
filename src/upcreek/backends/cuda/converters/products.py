"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cuda.converters.elementwise import prepare
from upcreek.backends.cuda.converters.table import converts
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.kernels.expression import Epilogue
from upcreek.backends.cuda.kernels.gemm import Gemm, Tile, Windows
from upcreek.ir import Array, Size, Value, prod
from upcreek.ir.sizes import negate
from upcreek.ops import MatMul
from upcreek.runtime.views import View

_SHALLOWEST_LARGE = 96
"""A shallower product is bound by memory, whatever its tile."""


@converts(MatMul, unless=[not_float32], takes_epilogue=True)
def matmul(e: Emitter, op: MatMul, inputs: Sequence[Value], post_ops: PostOps) -> View:
    (a, b), (*batch, _, columns) = inputs, post_ops.output.shape
    epilogue, output = prepare(e, post_ops)
    if b.constant is not None and b.rank == 2:
        multiply_weights(e, e.view(a), b.constant[None], epilogue, output, (0, a.rank - 1, 1))
        return output
    axes = (0, a.rank - 1, 1) if b.rank == 2 else (len(batch), 1, 1)
    left, right = batched(e.view(a), batch), batched(e.view(b), batch[: axes[0]])
    dtype = e.multiplied_type(*(x.constant for x in inputs if x.constant is not None))
    tile = Tile.small(columns, a.shape[-1], dtype)
    _launch(e, Gemm(left, right, False, epilogue, output, axes, a.shape[-1], dtype, tile))
    return output


def batched(matrices: View, batch: Sequence[Size]) -> View:
    """Repeated to fill the batch."""
    axes = ((),) * (len(batch) + 2 - len(matrices.axes)) + matrices.axes
    return replace(matrices, axes=axes).broadcast([*batch, *matrices.shape[-2:]])


def multiply_weights(
    e: Emitter, left: View | Windows, weights: Array, epilogue: Epilogue, output: View, axes: tuple[int, int, int]
) -> None:
    """Multiply by a constant [batches, depth, columns]. It is stored with the depth last, as tensor cores read it."""
    (_, depth, columns), dtype = weights.shape, e.multiplied_type(weights)
    tiles = Tile.small(columns, depth, dtype), Tile.large(columns, depth, dtype)
    pads = (0, 0), (0, -columns % max(t.columns for t in tiles)), (0, -depth % max(t.depth for t in tiles))
    right = e.constant(np.pad(weights.astype(dtype).swapaxes(1, 2), pads)).transposed([0, 2, 1])
    right = replace(right, axes=right.axes[1 - axes[0] :])
    _launch(e, Gemm(left, right, True, epilogue, output, axes, depth, dtype, tiles[0]))


def _launch(e: Emitter, small: Gemm) -> None:
    """Compile a large tile too, for the shapes that have one of them for every multiprocessor."""
    batches, rows, columns = small.extents
    tile = Tile.large(columns, small.depth, small.dtype)
    worthwhile = (small.depth < _SHALLOWEST_LARGE) is not True and (rows < tile.rows) is not True
    fills = worthwhile and prod([batches, tile.blocks(rows, columns)]) >= e.multiprocessors
    e.call(small, when=negate(fills))
    if fills is not False:
        e.call(replace(small, tile=tile), when=fills)
