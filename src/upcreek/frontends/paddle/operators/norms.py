"""Lengths of vectors, and distances and angles between them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.arithmetic import power
from upcreek.frontends.paddle.operators.reductions import at_least_vector, chosen_axes, drop_axes, reduction
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import prod


@reduction("frobenius_norm", "frobenius_norm")
def euclidean_norm(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The square root of the sum of squares along `axis`."""
    return g.apply("sqrt", g.reduce("sum", x * x, axes, keep=True))


def _norm(g: Lowering, x: Tensor, axes: Sequence[int], order: float) -> Tensor:
    if order == 2:
        return euclidean_norm(g, x, axes)
    if order == 0:
        return g.reduce("sum", g.cast(~g.equal(x, 0), x.dtype), axes, keep=True)
    magnitudes = g.apply("abs", x)
    if math.isinf(order):
        return g.reduce("max" if order > 0 else "min", magnitudes, axes, keep=True)
    return power(g, g.reduce("sum", power(g, magnitudes, factor=order), axes, keep=True), factor=1 / order)


@operator("p_norm", pir="p_norm", ignores="epsilon")
def p_norm(
    g: Lowering, x: Tensor, *, porder: float = 2.0, axis: int = -1, keepdim: bool = False, asvector: bool = False
) -> Tensor:
    """`sum(abs(x) ** porder) ** (1 / porder)` along `axis`, or with `asvector` over all elements.

    Order 0 counts the elements that are not zero, and the infinite orders give the extreme magnitudes.
    """
    axes = chosen_axes(g, x, [] if asvector else [axis])
    return drop_axes(g, _norm(g, x, axes, porder), axes, keepdim)


@operator("dist", inputs=["X", "Y"], pir="dist")
def distance(g: Lowering, x: Tensor, y: Tensor, *, p: float = 2.0) -> Tensor:
    """The norm of order `p` of all elements of `x - y`. The operands broadcast."""
    return p_norm(g, x - y, porder=p, asvector=True)


@operator("l1_norm", pir="l1_norm")
def l1_norm(g: Lowering, x: Tensor) -> Tensor:
    """The sum of the magnitudes of all elements."""
    return at_least_vector(g, g.reduce("sum", g.apply("abs", x)))


@operator("squared_l2_norm", pir="squared_l2_norm")
def squared_l2_norm(g: Lowering, x: Tensor) -> Tensor:
    """The sum of the squares of all elements, as a vector of one."""
    return g.reshape(g.reduce("sum", x * x), [1])


@operator("norm", outputs=["Out", "Norm"], pir="norm")
def l2_normalize(g: Lowering, x: Tensor, *, axis: int = 1, epsilon: float = 1e-10) -> tuple[Tensor, Tensor]:
    """`x` divided by `sqrt(sum(x * x) + epsilon)` along `axis`, and that divisor."""
    length = g.apply("sqrt", g.reduce("sum", x * x, [axis], keep=True) + epsilon)
    return x / length, length


@operator("clip_by_norm", pir="clip_by_norm", offsets="x")
def clip_by_norm(g: Lowering, x: Tensor, *, max_norm: float) -> Tensor:
    """`x`, scaled down if the Euclidean norm of all its elements is above `max_norm`."""
    return x * (max_norm / g.maximum(euclidean_norm(g, x, range(x.rank)), max_norm))


@operator("renorm", pir="renorm", offsets="x")
def renorm(g: Lowering, x: Tensor, *, p: float, axis: int, max_norm: float) -> Tensor:
    """`x`, with each entry along `axis` scaled down if its norm of order `p` is above `max_norm`."""
    norms = _norm(g, x, [other for other in range(x.rank) if other != g.axis(axis, x.rank)], p)
    return x * g.where(norms > max_norm, max_norm / norms, 1)


@operator("cos_sim", inputs=["X", "Y"], outputs=["Out", "XNorm", "YNorm"], offsets="x")
def cosine_similarity(g: Lowering, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The cosine between each row of `x` and that of `y`, and the lengths of the rows. One row of `y` serves all."""
    g.require(x.rank == y.rank >= 2, "it takes rows of one shape, not {} and {}", x.shape, y.shape)
    width = prod(x.shape[1:])
    x, y = (g.reshape(rows, (rows.shape[0], width)) for rows in (x, y))
    x_length, y_length = euclidean_norm(g, x, [1]), euclidean_norm(g, y, [1])
    return g.reduce("sum", x * y, [1], keep=True) / (x_length * y_length), x_length, y_length
