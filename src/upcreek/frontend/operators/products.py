"""Matrix products."""

from __future__ import annotations

from upcreek.frontend import Lowering, Tensor, operator
from upcreek.frontend.operators.activations import affine
from upcreek.ir import prod


@operator(
    "matmul",
    "matmul_v2",
    inputs=["X", "Y"],
    pir="matmul",
    aliases={"transpose_x": "transpose_X trans_x", "transpose_y": "transpose_Y trans_y"},
    offsets="x",
)
def matmul(
    g: Lowering,
    x: Tensor,
    y: Tensor,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    head_number: int = 1,
) -> Tensor:
    """The product of the matrices in the last two axes, times `alpha`. The other axes broadcast."""
    x = g.move_axis(x, -1, -2) if transpose_x and x.rank > 1 else x
    y = g.move_axis(y, -1, -2) if transpose_y and y.rank > 1 else y
    return affine(g.matmul(x, y), alpha)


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
