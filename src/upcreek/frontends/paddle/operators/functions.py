"""The functions of one variable: roots, logarithms, trigonometry and rounding."""

from __future__ import annotations

import math

from upcreek.frontends.common import formulas
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import early_offsets
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.arithmetic import multiply
from upcreek.frontends.paddle.operators.complex_numbers import each_part, magnitude
from upcreek.frontends.paddle.operators.elements import as_float, is_paddle_1, pointwise
from upcreek.frontends.paddle.registry import operator

_SCALAR_FUNCTIONS = {
    "sqrt": "The square root.",
    "exp": "e to the power of `x`.",
    "expm1": "`exp(x) - 1`, accurate near zero.",
    "log": "The natural logarithm.",
    "log1p": "`log(1 + x)`, accurate near zero.",
    "erf": "The error function.",
    "sin": "The sine of an angle in radians.",
    "cos": "The cosine of an angle in radians.",
    "tan": "The tangent of an angle in radians.",
    "asin": "The inverse of the sine, in radians.",
    "acos": "The inverse of the cosine, in radians.",
    "atan": "The inverse of the tangent, in radians.",
    "sinh": "The hyperbolic sine.",
    "cosh": "The hyperbolic cosine.",
    "asinh": "The inverse of the hyperbolic sine.",
    "acosh": "The inverse of the hyperbolic cosine.",
    "atanh": "The inverse of the hyperbolic tangent.",
}


def _define(name: str, documentation: str) -> None:
    def definition(g: Lowering, x: Tensor) -> Tensor:
        return g.apply(name, as_float(g, x))

    definition.__name__, definition.__doc__ = name, documentation
    pointwise(name)(definition)


for _name, _documentation in _SCALAR_FUNCTIONS.items():
    _define(_name, _documentation)


@pointwise("abs")
def absolute(g: Lowering, x: Sequences) -> Sequences:
    """The absolute value, or the magnitude of a complex number."""
    return early_offsets(g, magnitude(g, x.data), x)


@pointwise("sign")
def sign(g: Lowering, x: Tensor) -> Tensor:
    """1 where `x` is positive, -1 where it is negative, and 0 at zero. NaN stays NaN, but gives 0 before Paddle 2.

    A complex number is divided by its magnitude.
    """
    if x.dtype.kind == "c":
        return g.where(g.equal(x, 0), 0, x / g.cast(magnitude(g, x), x.dtype))
    signs = g.cast(x > 0, x.dtype) - g.cast(x < 0, x.dtype)
    return g.where(formulas.is_nan(g, x), math.nan, signs) if x.dtype.kind == "f" and not is_paddle_1(g) else signs


@pointwise("square")
def square(g: Lowering, x: Tensor) -> Tensor:
    """`x * x`."""
    return multiply(g, x, x)


@pointwise("reciprocal")
def reciprocal(g: Lowering, x: Tensor) -> Tensor:
    """`1 / x`."""
    return 1 / as_float(g, x)


@pointwise("rsqrt")
def reciprocal_root(g: Lowering, x: Tensor) -> Tensor:
    """`1 / sqrt(x)`."""
    return 1 / g.apply("sqrt", as_float(g, x))


@pointwise("log2")
def log2(g: Lowering, x: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return _logarithm(g, as_float(g, x), 2)


@pointwise("log10")
def log10(g: Lowering, x: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return _logarithm(g, as_float(g, x), 10)


def _logarithm(g: Lowering, x: Tensor, base: int) -> Tensor:
    # Models round log2 down to choose a level of a pyramid, so a power of the base must give its exact exponent.
    estimate = g.apply("log", x) * (1 / math.log(base))
    if x.dtype.kind == "c":
        return estimate
    whole = g.clip(g.apply("round", estimate), -32, 32) if x.dtype.itemsize > 2 else g.tensor(0, x.dtype)
    return whole + g.apply("log", x / base**whole) * (1 / math.log(base))


@pointwise("logit")
def logit(g: Lowering, x: Tensor, *, eps: float = 1e-6) -> Tensor:
    """`log(x / (1 - x))`, the inverse of the sigmoid. A nonzero `eps` first keeps `x` that far inside 0 and 1."""
    x = g.clip(x, eps, 1 - eps) if eps else x
    return g.apply("log", x / (1 - x))


@pointwise("floor")
def floor(g: Lowering, x: Tensor) -> Tensor:
    """Round down."""
    return x if x.dtype.kind in "iu" else g.apply("floor", x)


@pointwise("ceil")
def ceil(g: Lowering, x: Tensor) -> Tensor:
    """Round up."""
    return x if x.dtype.kind in "iu" else formulas.ceil(g, x)


@pointwise("trunc")
def trunc(g: Lowering, x: Tensor) -> Tensor:
    """Round towards zero."""
    return x if x.dtype.kind in "iu" else formulas.truncate(g, x)


@operator("round", pir=["round", "rint"], offsets="x")
def round_(g: Lowering, x: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to `decimals` places. Halves go to the even neighbour, but from Paddle 2.0 to 3.0 away from zero."""
    if x.dtype.kind in "iu":
        return x
    if x.dtype.kind == "c":
        return each_part(g, lambda part: round_(g, part, decimals=decimals), x)
    if decimals:
        unit = g.tensor(10, x.dtype) ** decimals
        return round_(g, x * unit) / unit
    return round_half_away(g, x) if g.written_before(3, 1) and not is_paddle_1(g) else g.apply("round", x)


def round_half_away(g: Lowering, x: Tensor) -> Tensor:
    # Adding a half and truncating would round the float just below 0.5 up.
    is_half = g.equal(g.apply("abs", x - formulas.truncate(g, x)), 0.5)
    return g.where(is_half, g.where(x < 0, x - 0.5, x + 0.5), g.apply("round", x))
