"""Diagonals and triangles of matrices. Diagonal 0 is the main one, and positive ones lie above it."""

from __future__ import annotations

from upcreek.frontends.common.indices import diagonal_numbers
from upcreek.frontends.common.values import FLOAT32, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.reshaping import unless_negative
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, Size, prod
from upcreek.ir.sizes import maximum, minimum
from upcreek.ops.indexing import INT64
from upcreek.ops.movement import invert


@operator("eye", inputs=[], pir="eye(num_rows, num_columns)")
def eye(g: Lowering, *, num_rows: Size, num_columns: Size = -1, dtype: DType = FLOAT32) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere. It is square if `num_columns` is -1."""
    columns = unless_negative(g, num_columns, num_rows)
    return g.cast(g.equal(g.iota(num_rows, axis=0, rank=2), g.iota(columns, axis=1, rank=2)), dtype)


@operator("tril_triu", pir=["tril", "triu"], offsets="x")
def triangle(g: Lowering, x: Tensor, *, diagonal: int = 0, lower: bool = False) -> Tensor:
    """Keep what lies on and above `diagonal` in the last two axes, or on and below it for `tril` and `lower`."""
    g.require(x.rank >= 2, "it takes matrices, not {}", x.shape)
    numbers = diagonal_numbers(g, *x.shape[-2:])
    return g.where(numbers <= diagonal if lower or g.spelling == "tril" else numbers >= diagonal, x, 0)


@operator("diagonal", inputs=["Input"], pir="diagonal")
def diagonal(g: Lowering, x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Diagonal `offset` of the matrices that `axis1` and `axis2` span, as a new last axis in their place."""
    x = g.transpose(x, _matrix_axes_last(g, x.rank, axis1, axis2))
    *batch, rows, columns = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    length = maximum(minimum(rows - row, columns - column), 0)
    positions = g.iota(length) * (columns + 1) + (row * columns + column)
    return g.gather(g.reshape(x, [*batch, rows * columns]), positions, -1)


@operator("diag_embed", inputs=["Input"], pir="diag_embed")
def diag_embed(g: Lowering, x: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices, spanning `dim1` and `dim2`, that hold the input's last axis on diagonal `offset`."""
    g.require(x.rank > 0, "it does not take a scalar")
    return g.transpose(_embed(g, x, offset, 0), invert(_matrix_axes_last(g, x.rank + 1, dim1, dim2)))


@operator("diag", "diag_v2", inputs=["X Diagonal"], pir="diag")
def diag(g: Lowering, x: Tensor, *, offset: int = 0, padding_value: float = 0) -> Tensor:
    """Of a matrix, diagonal `offset`. Of a vector, a matrix with it on that diagonal and `padding_value` elsewhere."""
    g.require(x.rank <= 2, "it takes a vector or a matrix, not {}", x.shape)
    return diagonal(g, x, offset=offset) if x.rank == 2 else _embed(g, g.flatten(x), offset, padding_value)


@operator("fill_diagonal", pir="fill_diagonal", offsets="x")
def fill_diagonal(g: Lowering, x: Tensor, *, value: float = 0, offset: int = 0, wrap: bool = False) -> Tensor:
    """`x` with `value` on diagonal `offset`. With `wrap`, a tall matrix's diagonal starts again after a spare row.

    As in Paddle, without `wrap` only the first matrix of a tensor of more axes is written to.
    """
    g.require(x.rank >= 2, "it takes matrices, not {}", x.shape)
    width, step = maximum(x.shape[1], 1), sum(prod(x.shape[axis + 1 :]) for axis in range(x.rank))
    unshifted = g.iota(x.size) - offset
    column = unshifted % width + offset
    chosen = g.equal(unshifted % maximum(step, 1), 0) & (unshifted >= 0) & (column >= 0) & (column < width)
    return g.where(g.reshape(chosen if wrap else chosen & (unshifted < width * width), x.shape), value, x)


@operator("fill_diagonal_tensor", inputs=["X", "Y"], pir="fill_diagonal_tensor", offsets="x")
def fill_diagonal_tensor(g: Lowering, x: Tensor, y: Tensor, *, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """`x` with `y` in place of what `diagonal` would take from it."""
    order = _matrix_axes_last(g, x.rank, dim1, dim2)
    y = g.reshape(g.cast(y, x.dtype), diagonal(g, x, offset=offset, axis1=dim1, axis2=dim2).shape)
    x = g.transpose(x, order)
    rows, columns = x.shape[-2:]
    padded = g.pad(y, [(0, 0)] * (y.rank - 1) + [(max(offset, 0), columns)])
    by_column = g.unsqueeze(g.part(padded, -1, 0, columns), -2)
    return g.transpose(g.where(g.equal(diagonal_numbers(g, rows, columns), offset), by_column, x), invert(order))


@operator(
    "tril_indices",
    "triu_indices",
    inputs=[],
    outputs=["out"],
    pir=["tril_indices", "triu_indices"],
    aliases={"rows": "row", "cols": "col"},
)
def triangle_indices(g: Lowering, *, rows: int, cols: int, offset: int = 0, dtype: DType = INT64) -> Tensor:
    """The rows, and below them the columns, of the elements that `tril` or `triu` keeps of a matrix."""
    numbers = diagonal_numbers(g, rows, cols)
    positions = g.nonzero(numbers <= offset if g.spelling == "tril_indices" else numbers >= offset)
    return g.cast(g.stack([positions // max(cols, 1), positions % max(cols, 1)], 0), dtype)


def _embed(g: Lowering, x: Tensor, offset: int, background: float) -> Tensor:
    by_column = g.pad(x, [(0, 0)] * (x.rank - 1) + [(max(offset, 0), max(-offset, 0))])
    size = by_column.shape[-1]
    return g.where(g.equal(diagonal_numbers(g, size, size), offset), g.unsqueeze(by_column, -2), background)


def _matrix_axes_last(g: Lowering, rank: int, first: int, second: int) -> list[int]:
    pair = [g.axis(first, rank), g.axis(second, rank)]
    g.require(pair[0] != pair[1], "axes {} and {} are the same", first, second)
    return [axis for axis in range(rank) if axis not in pair] + pair
