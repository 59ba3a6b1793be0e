"""Diagonals and triangles of matrices. Diagonal 0 is the main one, and positive ones lie above it."""

from __future__ import annotations

from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.constants import FLOAT32
from upcreek.frontends.paddle.operators.reshaping import unless_negative
from upcreek.frontends.paddle.registry import operator
from upcreek.frontends.paddle.values import Tensor
from upcreek.ir import DType, Size
from upcreek.ir.sizes import maximum, minimum
from upcreek.ops.movement import invert


def _diagonal_numbers(g: Lowering, rows: Size, columns: Size) -> Tensor:
    """A matrix that holds the diagonal on which each of its elements lies."""
    return g.iota(columns, axis=1, rank=2) - g.iota(rows, axis=0, rank=2)


@operator("eye", inputs=[], pir="eye(num_rows, num_columns)")
def eye(g: Lowering, *, num_rows: Size, num_columns: Size = -1, dtype: DType = FLOAT32) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere. It is square if `num_columns` is -1."""
    columns = unless_negative(g, num_columns, num_rows)
    return g.cast(g.equal(g.iota(num_rows, axis=0, rank=2), g.iota(columns, axis=1, rank=2)), dtype)


@operator("tril_triu", pir=["tril", "triu"], offsets="x")
def triangle(g: Lowering, x: Tensor, *, diagonal: int = 0, lower: bool = False) -> Tensor:
    """Keep what lies on and above `diagonal` in the last two axes, or on and below it for `tril` and `lower`."""
    g.require(x.rank >= 2, "it takes matrices, not {}", x.shape)
    numbers = _diagonal_numbers(g, *x.shape[-2:])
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


def _embed(g: Lowering, x: Tensor, offset: int, background: float) -> Tensor:
    by_column = g.pad(x, [(0, 0)] * (x.rank - 1) + [(max(offset, 0), max(-offset, 0))])
    size = by_column.shape[-1]
    return g.where(g.equal(_diagonal_numbers(g, size, size), offset), g.unsqueeze(by_column, -2), background)


def _matrix_axes_last(g: Lowering, rank: int, first: int, second: int) -> list[int]:
    pair = [g.axis(first, rank), g.axis(second, rank)]
    g.require(pair[0] != pair[1], "axes {} and {} are the same", first, second)
    return [axis for axis in range(rank) if axis not in pair] + pair
