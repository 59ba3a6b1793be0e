"""Scalar functions on vectors, where they take more than one instruction. None calls a library."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from upcreek.backends.cpu.native.terms import FLOAT32, INT32, Term


def maximum(a: Term, b: Term) -> Term:
    return _extreme(a, b, lambda x, y: x > y)


def minimum(a: Term, b: Term) -> Term:
    return _extreme(a, b, lambda x, y: x < y)


def _extreme(a: Term, b: Term, beats: Callable[[Term, Term], Term]) -> Term:
    """NaN if either is. Against a constant, which is the usual case, that is one instruction."""
    k = a.code
    if a.is_plain_constant:
        a, b = b, a
    chosen = k.select(beats(b, a), b, a)
    return chosen if b.is_plain_constant or a.dtype.kind != "f" else k.select(b.differs(b), b, chosen)


def absolute(x: Term) -> Term:
    return x.code.intrinsic("fabs", x) if x.dtype.kind == "f" else x.code.select(x < 0, -x, x)


def nearest(x: Term) -> Term:
    """Halves go to the even neighbour."""
    k = x.code
    if k.target.rounds:
        return k.intrinsic("rint", x)
    # Floats this large have no fraction, so adding one rounds it away.
    large, size = 2.0 ** (23 if x.dtype == FLOAT32 else 52), absolute(x)
    return k.select(size < large, k.intrinsic("copysign", size + large - large, x), x)


def floor(x: Term) -> Term:
    if x.code.target.rounds:
        return x.code.intrinsic("floor", x)
    rounded = nearest(x)
    return x.code.select(rounded > x, rounded - 1, rounded)


def floor_divide(a: Term, b: Term) -> Term:
    """Of integers. Dividing by zero, or the most negative number by -1, would kill the process, so neither is done."""
    k = a.code
    if a.dtype.kind == "u":
        return a / k.select(b.equals(0), 1, b)
    quotient = k.select(b.equals(-1), -a, a / k.select(b.equals(0) | b.equals(-1), 1, b))
    return quotient - ((quotient * b).differs(a) & ((a ^ b) < 0)).to(a.dtype)


def remainder(a: Term, b: Term) -> Term:
    return a - floor_divide(a, b) * b


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """From the constant coefficient up."""
    result = x.code.constant(coefficients[-1], x.dtype, x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        result = x.code.intrinsic("fmuladd", result, x, coefficient)
    return result


_LOG_2_HIGH = 0.693359375
"""So few bits that its product with any exponent is exact."""
_EXP_TERMS = (1.0, 1.0, 0.4999999345, 0.1666652069, 0.04166838737, 0.008368709832, 0.001381461318)


def exp(x: Term) -> Term:
    """2^n times a polynomial of what is left. Results below 2e-38 are zero, which also spares slow denormals."""
    k = x.code
    x = k.select(x < -87.5, -87.5, x)
    x = k.select(x > 89.0, 89.0, x)
    # The sum's low bits are n + 126, the exponent field of 2^(n - 1); 2^n itself may be too large for a float.
    magic = 1.5 * 2**23 + 126
    shifted = k.intrinsic("fmuladd", x, 1 / math.log(2), magic)
    n = shifted - magic
    rest = k.intrinsic("fmuladd", n, _LOG_2_HIGH - math.log(2), k.intrinsic("fmuladd", n, -_LOG_2_HIGH, x))
    return polynomial(rest, [2 * term for term in _EXP_TERMS]) * (shifted.bits_as(INT32) << 23).bits_as(FLOAT32)


def exp_of_negative(x: Term) -> Term:
    return exp(x)


def log(x: Term) -> Term:
    """Of a normal number: its exponent, and a series for the rest."""
    bits = x.bits_as(INT32)
    exponent = (bits - 0x3F3504F3) >> 23
    rest = (bits - (exponent << 23)).bits_as(FLOAT32)
    s = (rest - 1) / (rest + 1)
    return exponent.to(FLOAT32) * math.log(2) + s * polynomial(s * s, [2 / n for n in (1, 3, 5, 7, 9)]) + (x - x)


def sigmoid(x: Term) -> Term:
    return 1 / (1 + exp(-x))


_TANH_ABOVE = (1.0, 0.129303577, 2.95581089e-3, 1.14751478e-5)
_TANH_BELOW = (1.0, 0.462636119, 0.0238357984, 2.39315375e-4, 2.4732435e-7)


def tanh(x: Term) -> Term:
    """x times a ratio of polynomials of its square, within 4e-7 of the result. Past 8 that is a line, cut off at 1."""
    k, square = x.code, x * x
    square = k.select(square > 64.0, 64.0, square)
    ratio = x * polynomial(square, _TANH_ABOVE) / polynomial(square, _TANH_BELOW)
    ratio = k.select(ratio > 1.0, 1.0, ratio)
    return k.select(ratio < -1.0, -1.0, ratio)


FLOAT32_FUNCTIONS: dict[str, Callable[..., Term]] = {"exp": exp, "sigmoid": sigmoid, "tanh": tanh}
