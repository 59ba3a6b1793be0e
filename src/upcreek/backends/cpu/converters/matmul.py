"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cpu.converters.elementwise import as_matrix, prepare
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.gemm import AProducer, BPanels, Gemm
from upcreek.backends.cpu.kernels.matrix import Matrix, unbounded
from upcreek.backends.cpu.kernels.microkernel import Microkernel
from upcreek.ir import Array, Value, prod, same
from upcreek.ops import MatMul
from upcreek.runtime.views import Axis, Dimension, View, is_contiguous


@converts(MatMul, unless=[not_float32], takes_epilogue=True)
def matmul(e: Emitter, op: MatMul, inputs: Sequence[Value], post_ops: PostOps) -> View:
    a, b = inputs
    *batch, rows, columns = post_ops.output.shape
    left = e.view(a).broadcast([*batch, rows, a.shape[-1]])
    if b.constant is not None and b.rank == 2:
        epilogue, output = prepare(e, post_ops, left)
        return multiply_weights(e, as_matrix(e, left), b.constant, epilogue, output)
    right = e.view(b)
    if len(right.axes[-2]) > 1 or not is_contiguous(right.axes[-1]):
        right = e.dense(b)
    epilogue, output = prepare(e, post_ops, left, right)
    if all(same(size, 1) for size in b.shape[:-2]):
        batch, rows, batches = [], prod(batch) * rows, unbounded(())
    else:
        batches = unbounded(right.broadcast([*batch, *b.shape[-2:]]).dimensions(0, -2))
    matrix, depth = as_matrix(e, left), a.shape[-1]
    tile = _fitted(Microkernel.choose(e.target, columns), matrix)
    panels = BPanels(right.address, batches, right.stride(-2), tile.width, packed=False)
    split = Gemm.plan(matrix, prod(batch), rows, depth, columns, tile, e.threads)
    along = (Dimension(depth, matrix.step),)
    e.call(Gemm(matrix, along, panels, Matrix.of(output), epilogue, prod(batch), rows, columns, tile, split))
    return output


def multiply_weights(
    e: Emitter, left: Matrix | AProducer, weights: Array, epilogue: Epilogue, output: View, along: Axis = ()
) -> View:
    """Multiply by a constant [depth, columns]. The output's last axis is the columns.

    `along` says where the elements of a left row lie, if they are not simply its columns.
    """
    (depth, columns), rows = weights.shape, prod(output.shape[:-1])
    along = along or (Dimension(depth, left.step if isinstance(left, Matrix) else 1),)
    tile = _fitted(Microkernel.choose(e.target, columns, along[-1].extent if same(along[-1].stride, 1) else 1), left)
    panels = BPanels(e.weights(tile.pack(weights)), (), tile.width, depth * tile.width, packed=True)
    split = Gemm.plan(left, 1, rows, depth, columns, tile, e.threads)
    e.call(Gemm(left, along, panels, Matrix.of(output), epilogue, 1, rows, columns, tile, split))
    return output


def _fitted(tile: Microkernel, left: Matrix | AProducer) -> Microkernel:
    regular = isinstance(left, AProducer) or (left.is_even and all(isinstance(run.stride, int) for run in left.rows))
    return tile if regular else tile.for_scattered_rows()
