"""Matrix multiplication, C[M, N] = A[M, K] B[K, N], and the choice of its tiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cuda.converters.elementwise import prepare
from upcreek.backends.cuda.converters.table import converts
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.kernels.expression import Epilogue
from upcreek.backends.cuda.kernels.gemm import Gemm, Im2col, Tile
from upcreek.ir import Array, Size, Value, prod
from upcreek.ir.sizes import negate
from upcreek.ops import MatMul
from upcreek.runtime.views import View

_MIN_K_FOR_LARGE_TILE = 96
"""With a smaller K, a GEMM is bound by memory bandwidth, whatever its tile."""


@converts(MatMul, unless=[not_float32], takes_epilogue=True)
def matmul(e: Emitter, op: MatMul, inputs: Sequence[Value], post_ops: PostOps) -> View:
    (a, b), (*batch, _, n) = inputs, post_ops.output.shape
    epilogue, output = prepare(e, post_ops)
    if b.constant is not None and b.rank == 2:
        multiply_weights(e, e.view(a), b.constant[None], epilogue, output, (0, a.rank - 1, 1))
        return output
    axes = (0, a.rank - 1, 1) if b.rank == 2 else (len(batch), 1, 1)
    a_view, b_view = batched(e.view(a), batch), batched(e.view(b), batch[: axes[0]])
    dtype = e.multiplied_type
    tile = Tile.small(n, a.shape[-1], dtype)
    _launch(e, Gemm(a_view, b_view, False, epilogue, output, axes, a.shape[-1], dtype, tile))
    return output


def batched(matrices: View, batch: Sequence[Size]) -> View:
    """The matrices, broadcast to the batch."""
    axes = ((),) * (len(batch) + 2 - len(matrices.axes)) + matrices.axes
    return replace(matrices, axes=axes).broadcast([*batch, *matrices.shape[-2:]])


def multiply_weights(
    e: Emitter, a: View | Im2col, weights: Array, epilogue: Epilogue, output: View, axes: tuple[int, int, int]
) -> None:
    """Multiply by a constant B of [batches, K, N]. It is packed with K last, as tensor cores read it."""
    (_, k, n), dtype = weights.shape, e.multiplied_type
    tiles = Tile.small(n, k, dtype), Tile.large(n, k, dtype)
    pads = (0, 0), (0, -n % max(t.n for t in tiles)), (0, -k % max(t.k for t in tiles))
    packed_b = e.constant(np.pad(weights.astype(dtype).swapaxes(1, 2), pads)).transposed([0, 2, 1])
    packed_b = replace(packed_b, axes=packed_b.axes[1 - axes[0] :])
    _launch(e, Gemm(a, packed_b, True, epilogue, output, axes, k, dtype, tiles[0]))


def _launch(e: Emitter, small: Gemm) -> None:
    """Compile a kernel with a large tile too, for the shapes that then have a thread block for every multiprocessor."""
    batches, m, n = small.extents
    tile = Tile.large(n, small.k_extent, small.dtype)
    worthwhile = (small.k_extent < _MIN_K_FOR_LARGE_TILE) is not True and (m < tile.m) is not True
    fills = worthwhile and prod([batches, tile.blocks(m, n)]) >= e.multiprocessors
    e.call(small, when=negate(fills))
    if fills is not False:
        e.call(replace(small, tile=tile), when=fills)
