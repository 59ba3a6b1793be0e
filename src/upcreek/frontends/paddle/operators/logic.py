"""Comparisons, logic, bits and choices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from upcreek.errors import ModelError
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.elements import is_nan, line_up, pointwise, promote
from upcreek.frontends.paddle.operators.reductions import at_least_vector
from upcreek.frontends.paddle.registry import operator
from upcreek.frontends.paddle.values import Sequences, Tensor


def _comparison(name: str, sign: str, compare: Callable[[Lowering, Tensor, Tensor], Tensor]) -> None:
    def definition(g: Lowering, x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
        return compare(g, *line_up(g, x, y, axis))

    definition.__name__ = name
    definition.__doc__ = f"`x {sign} y`. The operands broadcast as in `elementwise_add`."
    operator(name, inputs=["X", "Y"], pir=name, offsets="x")(definition)


_comparison("equal", "==", lambda g, x, y: g.equal(x, y))
_comparison("not_equal", "!=", lambda g, x, y: ~g.equal(x, y))
_comparison("less_than", "<", lambda g, x, y: x < y)
_comparison("less_equal", "<=", lambda g, x, y: x <= y)
_comparison("greater_than", ">", lambda g, x, y: x > y)
_comparison("greater_equal", ">=", lambda g, x, y: x >= y)


def _connective(function: str, meaning: str) -> None:
    def logical(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
        return g.apply(function, g.cast(x, bool), g.cast(y, bool))

    def bitwise(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
        return g.apply(function, *promote(g, x, y))

    logical.__doc__ = f"Whether {meaning} true, as anything but zero is. The operands broadcast."
    bitwise.__doc__ = f"For each bit, whether {meaning} 1. The operands broadcast."
    for definition in (logical, bitwise):
        name = definition.__name__ = f"{definition.__name__}_{function}"
        operator(name, inputs=["X", "Y"], pir=name, offsets="x")(definition)


_connective("and", "both `x` and `y` are")
_connective("or", "at least one of `x` and `y` is")
_connective("xor", "exactly one of `x` and `y` is")


@pointwise("logical_not")
def logical_not(g: Lowering, x: Tensor) -> Tensor:
    """Whether `x` is false, or zero."""
    return ~g.cast(x, bool)


@pointwise("bitwise_not")
def bitwise_not(g: Lowering, x: Tensor) -> Tensor:
    """`x` with every bit flipped."""
    return ~x


@operator("where", inputs=["Condition", "X", "Y"], pir="where", offsets="x")
def where(g: Lowering, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`x` where the condition is true, and `y` elsewhere. All three broadcast."""
    return g.where(g.cast(condition, bool), *promote(g, x, y))


@operator("isnan_v2", pir="isnan")
def isnan(g: Lowering, x: Tensor) -> Tensor:
    """Whether each element is NaN."""
    return is_nan(g, x)


@operator("isinf_v2", pir="isinf")
def isinf(g: Lowering, x: Tensor) -> Tensor:
    """Whether each element is infinite."""
    return g.equal(g.apply("abs", x), math.inf) if x.dtype.kind == "f" else g.full(x.shape, False, bool)


@operator("isfinite_v2", pir="isfinite")
def isfinite(g: Lowering, x: Tensor) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return g.apply("abs", x) < math.inf if x.dtype.kind == "f" else g.full(x.shape, True, bool)


@operator("isnan")
def any_nan(g: Lowering, x: Tensor) -> Tensor:
    """Whether any element is NaN, as a vector of one."""
    return g.reshape(g.reduce("max", isnan(g, x)), [1])


@operator("isinf")
def any_infinite(g: Lowering, x: Tensor) -> Tensor:
    """Whether any element is infinite, as a vector of one."""
    return g.reshape(g.reduce("max", isinf(g, x)), [1])


@operator("isfinite")
def all_finite(g: Lowering, x: Tensor) -> Tensor:
    """Whether every element is finite, as a vector of one."""
    return g.reshape(g.reduce("min", isfinite(g, x)), [1])


@operator("equal_all", inputs=["X", "Y"], pir="equal_all")
def equal_all(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """Whether two tensors have the same shape and the same elements."""
    alike = x.rank == y.rank and all(g.decide(a == b, likely=True) for a, b in zip(x.shape, y.shape))
    return at_least_vector(g, g.reduce("min", g.equal(*promote(g, x, y))) if alike else g.constant(False))


_CLOSENESS: dict[str, Any] = {"inputs": ["Input", "Other"], "aliases": {"rtol": "Rtol", "atol": "Atol"}}


@operator("isclose", pir="isclose(x, y, rtol, atol)", **_CLOSENESS)
def isclose(
    g: Lowering, x: Tensor, y: Tensor, *, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each element of `x` is within `atol + rtol * abs(y)` of `y`. `equal_nan` makes NaN close to NaN."""
    x, y = g.cast(x, "float64"), g.cast(y, "float64")
    allowed = _tolerance(g, atol) + _tolerance(g, rtol) * g.apply("abs", y)
    close = g.equal(x, y) | ((g.apply("abs", x - y) <= allowed) & isfinite(g, y))
    return close | (is_nan(g, x) & is_nan(g, y)) if equal_nan else close


@operator("allclose", pir="allclose(x, y, rtol, atol)", **_CLOSENESS)
def allclose(
    g: Lowering, x: Tensor, y: Tensor, *, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds for every element."""
    return at_least_vector(g, g.reduce("min", isclose(g, x, y, rtol=rtol, atol=atol, equal_nan=equal_nan)))


def _tolerance(g: Lowering, stored: Any) -> Tensor:
    """Paddle 1 stores a tolerance as a number, Paddle 2 as text and PIR as a tensor."""
    if isinstance(stored, Sequences):
        return g.reshape(g.cast(stored.data, "float64"), ())
    try:
        return g.constant(float(stored))
    except (TypeError, ValueError):
        raise ModelError(f"the tolerance {stored!r:.40} is not a number") from None
