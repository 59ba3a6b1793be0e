"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.codegen.table import Finish, not_float32
from upcreek.backends.cpu.converters.elementwise import as_matrix, prepare
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.formula import Epilogue
from upcreek.backends.cpu.kernels.matrix import Matrix, unbounded
from upcreek.backends.cpu.kernels.product import Panels, Product, Source
from upcreek.backends.cpu.kernels.tile import Tile
from upcreek.ir import Array, Value, prod, same
from upcreek.ops import MatMul
from upcreek.runtime.views import Axis, Run, View, is_contiguous


@converts(MatMul, unless=[not_float32], takes_epilogue=True)
def matmul(e: Emitter, op: MatMul, inputs: Sequence[Value], finish: Finish) -> View:
    a, b = inputs
    *batch, rows, columns = finish.output.shape
    left = e.view(a).broadcast([*batch, rows, a.shape[-1]])
    if b.constant is not None and b.rank == 2:
        epilogue, output = prepare(e, finish, left)
        return multiply_weights(e, as_matrix(e, left), b.constant, epilogue, output)
    right = e.view(b)
    if len(right.axes[-2]) > 1 or not is_contiguous(right.axes[-1]):
        right = e.dense(b)
    epilogue, output = prepare(e, finish, left, right)
    if all(same(size, 1) for size in b.shape[:-2]):
        batch, rows, batches = [], prod(batch) * rows, unbounded(())
    else:
        batches = unbounded(right.broadcast([*batch, *b.shape[-2:]]).runs(0, -2))
    matrix, depth = as_matrix(e, left), a.shape[-1]
    tile = _fitted(Tile.choose(e.target, columns), matrix)
    panels = Panels(right.address, batches, right.stride(-2), tile.width, packed=False)
    split = Product.plan(matrix, prod(batch), rows, depth, columns, tile, e.threads)
    along = (Run(depth, matrix.step),)
    e.call(Product(matrix, along, panels, Matrix.of(output), epilogue, prod(batch), rows, columns, tile, split))
    return output


def multiply_weights(
    e: Emitter, left: Matrix | Source, weights: Array, epilogue: Epilogue, output: View, along: Axis = ()
) -> View:
    """Multiply by a constant [depth, columns]. The output's last axis is the columns.

    `along` says where the elements of a left row lie, if they are not simply its columns.
    """
    (depth, columns), rows = weights.shape, prod(output.shape[:-1])
    along = along or (Run(depth, left.step if isinstance(left, Matrix) else 1),)
    tile = _fitted(Tile.choose(e.target, columns, along[-1].extent if same(along[-1].stride, 1) else 1), left)
    panels = Panels(e.weights(tile.pack(weights)), (), tile.width, depth * tile.width, packed=True)
    split = Product.plan(left, 1, rows, depth, columns, tile, e.threads)
    e.call(Product(left, along, panels, Matrix.of(output), epilogue, 1, rows, columns, tile, split))
    return output


def _fitted(tile: Tile, left: Matrix | Source) -> Tile:
    regular = isinstance(left, Source) or (left.is_even and all(isinstance(run.stride, int) for run in left.rows))
    return tile if regular else tile.for_scattered_rows()
