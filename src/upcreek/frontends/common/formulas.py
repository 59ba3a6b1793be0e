"""Mathematical functions that are written in the core operators. They multiply by constants instead of dividing."""

from __future__ import annotations

import math
from collections.abc import Sequence

from upcreek.frontends.common.values import Tensor
from upcreek.ops import Builder


def truncate(g: Builder, x: Tensor) -> Tensor:
    return g.where(x < 0, -g.apply("floor", -x), g.apply("floor", x))


def is_nan(g: Builder, x: Tensor) -> Tensor:
    return ~g.equal(x, x)


def truncated_remainder(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    magnitude = g.apply("abs", x) % g.apply("abs", y)
    return g.where(x < 0, -magnitude, magnitude)


def truncated_quotient(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "f":
        return truncate(g, x / y)
    if x.dtype.kind == "u":
        return x // y
    return g.where((x < 0) ^ (y < 0), -(-x // y), x // y)


def gelu(g: Builder, x: Tensor, *, approximate: bool) -> Tensor:
    if approximate:
        # (1 + tanh(u)) / 2 is sigmoid(2u).
        slope = 2 * math.sqrt(2 / math.pi)
        return x * g.apply("sigmoid", x * (x * x * (0.044715 * slope) + slope))
    return x * (g.apply("erf", x * math.sqrt(0.5)) * 0.5 + 0.5)


def ceil(g: Builder, x: Tensor) -> Tensor:
    return -g.apply("floor", -x)


def leaky_relu(g: Builder, x: Tensor, alpha: float) -> Tensor:
    return g.maximum(x, x * alpha) if 0 < alpha <= 1 else g.where(x < 0, x * alpha, x)


def finite_or_zero(g: Builder, x: Tensor) -> Tensor:
    """A shift for exponents that never makes NaN of an infinity."""
    return g.where(g.apply("abs", x) < math.inf, x, 0)


def log_sum_exp(g: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    """`log(sum(exp(x)))` without overflow. The reduced axes stay, with size 1."""
    peak = finite_or_zero(g, g.reduce("max", x, axes, keep=True))
    return peak + g.apply("log", g.reduce("sum", g.apply("exp", x - peak), axes, keep=True))
