"""Comparisons, logic, bits and choices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from upcreek.errors import ModelError
from upcreek.frontends.common.formulas import is_nan
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.complex_numbers import magnitude, parts
from upcreek.frontends.paddle.operators.elements import is_paddle_1, line_up, pointwise, promote
from upcreek.frontends.paddle.operators.reductions import at_least_vector
from upcreek.frontends.paddle.registry import operator


def _comparison(name: str, sign: str, compare: Callable[[Lowering, Tensor, Tensor], Tensor], remark: str) -> None:
    def definition(g: Lowering, x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
        return compare(g, *line_up(g, x, y, axis))

    definition.__name__ = name
    definition.__doc__ = f"`x {sign} y`. The operands broadcast as in `elementwise_add`.\n\n{remark}"
    operator(name, inputs=["X", "Y"], pir=name, offsets="x")(definition)


def _equal(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        (a, b), (c, d) = parts(g, x), parts(g, y)
        return _equal(g, a, c) & _equal(g, b, d)
    if x.dtype.char not in "fd":
        return g.equal(x, y)
    distance, bound = g.apply("abs", x - y), 1e-8 if g.written_before(3, 1) else 1e-15
    # Paddle compares in float64, where the float32 nearest to the bound may lie below it.
    close = distance <= bound if float(x.dtype.type(bound)) < bound else distance < bound
    return close if is_paddle_1(g) else close | g.equal(x, y)


def _less(g: Lowering, x: Tensor, y: Tensor, *, or_equal: bool = False) -> Tensor:
    if x.dtype.kind != "c":
        return x <= y if or_equal else x < y
    (a, b), (c, d) = parts(g, x), parts(g, y)
    ordered = ~(is_nan(g, b) | is_nan(g, d))
    return ((a < c) & ordered) | (g.equal(a, c) & _less(g, b, d, or_equal=or_equal))


_EQUALITY = "Floats less than 1e-15 apart are equal, or 1e-8 before Paddle 3.1. In Paddle 1, infinity equals nothing."
_ORDER = "Complex numbers are ordered by their real parts, and then by their imaginary parts."

_comparison("equal", "==", _equal, _EQUALITY)
_comparison("not_equal", "!=", lambda g, x, y: ~_equal(g, x, y), _EQUALITY)
_comparison("less_than", "<", _less, _ORDER)
_comparison("less_equal", "<=", lambda g, x, y: _less(g, x, y, or_equal=True), _ORDER)
_comparison("greater_than", ">", lambda g, x, y: _less(g, y, x), _ORDER)
_comparison("greater_equal", ">=", lambda g, x, y: _less(g, y, x, or_equal=True), _ORDER)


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
    """Whether each element is infinite. A complex number is if either part is."""
    if x.dtype.kind == "c":
        return g.apply("or", *(isinf(g, part) for part in parts(g, x)))
    return g.equal(g.apply("abs", x), math.inf) if x.dtype.kind == "f" else g.full(x.shape, False, bool)


@operator("isfinite_v2", pir="isfinite")
def isfinite(g: Lowering, x: Tensor) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    if x.dtype.kind == "c":
        return g.apply("and", *(isfinite(g, part) for part in parts(g, x)))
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
    """Whether two tensors have the same shape and elements that are `equal`."""
    alike = x.rank == y.rank and all(g.decide(a == b, likely=True) for a, b in zip(x.shape, y.shape))
    return at_least_vector(g, g.reduce("min", _equal(g, *promote(g, x, y))) if alike else g.constant(False))


_CLOSENESS: dict[str, Any] = {"inputs": ["Input", "Other"], "aliases": {"rtol": "Rtol", "atol": "Atol"}}


@operator("isclose", pir="isclose(x, y, rtol, atol)", **_CLOSENESS)
def isclose(
    g: Lowering, x: Tensor, y: Tensor, *, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each element of `x` is within `atol + rtol * abs(y)` of `y`. `equal_nan` makes NaN close to NaN.

    Unlike in NumPy, every number is close to an infinite `y`, unless `rtol` is 0.
    """
    wide = "complex128" if "c" in (x.dtype.kind, y.dtype.kind) else "float64"
    x, y = g.cast(x, wide), g.cast(y, wide)
    allowed = _tolerance(g, atol) + _tolerance(g, rtol) * magnitude(g, y)
    close = g.equal(x, y) | (magnitude(g, x - y) <= allowed)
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
