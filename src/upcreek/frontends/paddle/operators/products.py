"""Products of matrices and vectors, and a little linear algebra."""

from __future__ import annotations

from functools import reduce

from upcreek.errors import UnsupportedError
from upcreek.frontends.common.einsum import only_diagonal
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import early_offsets, with_offsets_of
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.elements import affine
from upcreek.frontends.paddle.operators.reductions import at_least_vector
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import prod

_FIRST_OF_THREE = 9


@operator("matmul_v2", inputs=["X", "Y"], pir="matmul", aliases={"transpose_x": "trans_x", "transpose_y": "trans_y"})
def matmul(g: Lowering, x: Sequences, y: Tensor, *, transpose_x: bool = False, transpose_y: bool = False) -> Sequences:
    """The product of the matrices in the last two axes; the other axes broadcast. Vectors are never transposed."""
    product = at_least_vector(g, g.matmul(_transposed(g, x.data, transpose_x), _transposed(g, y, transpose_y)))
    return with_offsets_of(x, product) if g.is_pir else early_offsets(g, product, x)


@operator(
    "matmul", inputs=["X", "Y"], aliases={"transpose_x": "transpose_X", "transpose_y": "transpose_Y"}, offsets="x"
)
def scaled_matmul(
    g: Lowering,
    x: Tensor,
    y: Tensor,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    head_number: int = 1,
) -> Tensor:
    """The product of the matrices in the last two axes, times `alpha`; the other axes broadcast.

    A vector is a row on the left and a column on the right, and may then be transposed.
    """
    if head_number > 1:
        raise UnsupportedError(f"head_number is {head_number}, but only 1 is supported")
    left = g.unsqueeze(x, 0) if x.rank == 1 else x
    right = g.unsqueeze(y, 1) if y.rank == 1 else y
    product = g.matmul(_transposed(g, left, transpose_x), _transposed(g, right, transpose_y))
    added = [axis for axis, operand in ((-2, x), (-1, y)) if operand.rank == 1 and g.decide(product.shape[axis] == 1)]
    return affine(at_least_vector(g, g.squeeze(product, *added)), alpha)


def _transposed(g: Lowering, x: Tensor, wanted: bool) -> Tensor:
    return g.move_axis(x, -1, -2) if wanted and x.rank > 1 else x


@operator("mul", inputs=["X", "Y"], pir="matmul_with_flatten", ignores="scale_x scale_y scale_out", offsets="x")
def mul(g: Lowering, x: Tensor, y: Tensor, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Tensor:
    """A matrix product of flattened tensors.

    The axes of `x` from `x_num_col_dims` on are summed against the first `y_num_col_dims` axes of `y`.
    """
    for name, tensor, split in (("x", x, x_num_col_dims), ("y", y, y_num_col_dims)):
        g.require(0 < split < tensor.rank, "{}_num_col_dims {} does not split the shape {}", name, split, tensor.shape)
    rows, columns = x.shape[:x_num_col_dims], y.shape[y_num_col_dims:]
    left = g.reshape(x, (*rows, prod(x.shape[x_num_col_dims:])))
    right = g.reshape(y, (prod(y.shape[:y_num_col_dims]), prod(columns)))
    return g.reshape(g.matmul(left, right), (*rows, *columns))


@operator("bmm", inputs=["X", "Y"], pir="bmm", offsets="x")
def batch_matmul(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    g.require(x.rank == y.rank == 3, "it takes two batches of matrices, not {} and {}", x.shape, y.shape)
    return g.matmul(x, y)


@operator("mv", inputs=["X", "Vec"], pir="mv", offsets="x")
def matrix_times_vector(g: Lowering, x: Tensor, vector: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    g.require((x.rank, vector.rank) == (2, 1), "it takes a matrix and a vector, not {} and {}", x.shape, vector.shape)
    return g.matmul(x, vector)


@operator("dot", inputs=["X", "Y"], pir="dot")
def dot(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The inner product of two vectors, or of each pair of rows. Before Paddle 2.5 the last axis stays, with size 1."""
    g.require(x.rank == y.rank, "the shapes {} and {} differ", x.shape, y.shape)
    for a, b in zip(x.shape, y.shape):
        g.require(a == b, "the shapes {} and {} differ", x.shape, y.shape)
    return g.reduce("sum", x * y, [-1], keep=g.written_before(2, 5))


@operator(
    "addmm",
    inputs=["Input", "X", "Y"],
    pir=["addmm", "baddbmm"],
    aliases={"alpha": "Alpha", "beta": "Beta"},
    offsets="start",
)
def add_product(g: Lowering, start: Tensor, x: Tensor, y: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    """`beta * start + alpha * matmul(x, y)`. `start` broadcasts, and is not read if `beta` is 0."""
    product = affine(g.matmul(x, y), alpha)
    return product + affine(start, beta) if beta else product


@operator("multi_dot", pir="multi_dot", offsets="factors")
def multi_dot(g: Lowering, factors: list[Tensor]) -> Tensor:
    """The product of a chain of matrices. The first and the last may be vectors."""
    return at_least_vector(g, reduce(g.matmul, factors))


@operator("bilinear_tensor_product", inputs=["X", "Y", "Weight", "Bias"], pir="bilinear", offsets="x")
def bilinear(g: Lowering, x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """For each row and each matrix `k` of the weight, `x @ weight[k] @ y + bias[k]`."""
    ranks = x.rank, y.rank, weight.rank
    g.require(ranks == (2, 2, 3), "its inputs must have 2, 2 and 3 axes, not {}", ranks)
    count, height, width = weight.shape
    side_by_side = g.reshape(g.move_axis(weight, 0, 1), (height, count * width))
    left = g.reshape(g.matmul(x, side_by_side), (x.shape[0], count, width))
    result = g.squeeze(g.matmul(left, g.unsqueeze(y, 2)), 2)
    return result if bias is None else result + g.reshape(bias, [count])


@operator("kron", inputs=["X", "Y"], pir="kron")
def kronecker(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The Kronecker product: a copy of `y` for each element of `x`, multiplied by that element."""
    x, y = g.with_rank(x, y.rank), g.with_rank(y, x.rank)
    outer = g.reshape(x, [size for wide in x.shape for size in (wide, 1)])
    inner = g.reshape(y, [size for wide in y.shape for size in (1, wide)])
    return g.reshape(outer * inner, [a * b for a, b in zip(x.shape, y.shape)])


@operator("cross", inputs=["X", "Y"], pir="cross", aliases={"axis": "dim"}, offsets="x")
def cross(g: Lowering, x: Tensor, y: Tensor, *, axis: int = _FIRST_OF_THREE) -> Tensor:
    """The cross products of the vectors along `axis`. The default, 9, stands for the first axis of size 3."""
    x, y = g.broadcast(x, y)
    if axis == _FIRST_OF_THREE:
        axis = next((i for i, size in enumerate(x.shape) if g.decide(size == 3)), 0)
    g.require(x.shape[g.axis(axis, x.rank)] == 3, "axis {} of {} does not have size 3", axis, x.shape)
    after = g.constant([1, 2, 0])
    return g.gather(x * g.gather(y, after, axis) - g.gather(x, after, axis) * y, after, axis)


@operator("trace", inputs=["Input"], pir="trace", aliases={"axis1": "dim1", "axis2": "dim2"})
def trace(g: Lowering, x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of a diagonal of the matrices in two axes. A positive `offset` chooses one above the main diagonal.

    Before Paddle 3.1 the earlier of the two axes always counts the rows.
    """
    axis1, axis2 = g.axis(axis1, x.rank), g.axis(axis2, x.rank)
    g.require(axis1 != axis2, "axis1 and axis2 are both {}", axis1)
    if g.written_before(3, 1):
        axis1, axis2 = sorted([axis1, axis2])
    return at_least_vector(g, g.reduce("sum", only_diagonal(g, x, axis1, axis2, offset), [axis1, axis2]))
