"""The dense layer, which the optimisers of both Paddle and Lite make of a product and a bias."""

from __future__ import annotations

from typing import Literal

from upcreek.frontends.common.images import affine_along
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import prod

_PADDING = 4


@operator("fc", inputs=["Input", "W", "Bias"], pir="fc", offsets="x")
def fully_connected(
    g: Lowering,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    in_num_col_dims: int = 1,
    activation_type: Literal["", "relu"] = "",
    padding_weights: bool = False,
) -> Tensor:
    """`x @ w + bias`, once the axes of `x` from `in_num_col_dims` on are flattened into one.

    With `padding_weights`, `w` has four spare rows and columns.
    """
    g.require(w.rank == 2, "the weights must be a matrix, not {}", w.shape)
    if padding_weights:
        w = g.slice(g.slice(w, 0, 0, -_PADDING), 1, 0, -_PADDING)
    split = g.axis(in_num_col_dims, x.rank)
    product = g.matmul(g.reshape(x, (*x.shape[:split], prod(x.shape[split:]))), w)
    result = affine_along(g, product, None, bias, -1)
    return g.maximum(result, 0) if activation_type else result
