"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.cpu.converters.elementwise import as_matrix, prepare
from upcreek.backends.cpu.converters.table import Finish, converts, not_float32
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.formula import Epilogue
from upcreek.backends.cpu.kernels.matrix import Matrix, unbounded
from upcreek.backends.cpu.kernels.product import Panels, Product, Source
from upcreek.backends.cpu.kernels.tile import Tile
from upcreek.backends.cpu.views import View, is_contiguous
from upcreek.ir import Array, Value, prod, same
from upcreek.ops import MatMul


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
    tile = Tile.choose(e.target, columns, depth)
    panels = Panels(right.address, batches, right.stride(-2), tile.width, packed=False)
    sizes = prod(batch), rows, depth, columns, tile
    e.call(Product(matrix, panels, Matrix.of(output), epilogue, *sizes, Product.plan(matrix, *sizes, e.threads)))
    return output


def multiply_weights(e: Emitter, left: Matrix | Source, weights: Array, epilogue: Epilogue, output: View) -> View:
    """Multiply by a constant [depth, columns]. The output's last axis is the columns."""
    depth, columns = weights.shape
    tile = Tile.choose(e.target, columns, depth)
    panels = Panels(e.constant(tile.pack(weights)).address, (), tile.width, depth * tile.width, packed=True)
    sizes = 1, prod(output.shape[:-1]), depth, columns, tile
    e.call(Product(left, panels, Matrix.of(output), epilogue, *sizes, Product.plan(left, *sizes, e.threads)))
    return output
