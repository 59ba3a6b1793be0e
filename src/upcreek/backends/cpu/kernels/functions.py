"""Arithmetic on vectors that takes more than one instruction, but no approximation. None of it calls a library."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from upcreek.backends.cpu.native.values import FLOAT32, SimdValue

FLOAT64 = np.dtype("float64")


def maximum(a: SimdValue, b: SimdValue) -> SimdValue:
    return _extreme(a, b, lambda x, y: x > y)


def minimum(a: SimdValue, b: SimdValue) -> SimdValue:
    return _extreme(a, b, lambda x, y: x < y)


def _extreme(a: SimdValue, b: SimdValue, beats: Callable[[SimdValue, SimdValue], SimdValue]) -> SimdValue:
    """NaN if either is. Against a constant, which is the usual case, that is one instruction."""
    k = a.code
    if a.is_plain_constant:
        a, b = b, a
    chosen = k.select(beats(b, a), b, a)
    return chosen if b.is_plain_constant or a.dtype.kind != "f" else k.select(b.differs(b), b, chosen)


def absolute(x: SimdValue) -> SimdValue:
    return x.code.intrinsic("fabs", x) if x.dtype.kind == "f" else x.code.select(x < 0, -x, x)


def copy_sign(magnitude: SimdValue, sign: SimdValue) -> SimdValue:
    return magnitude.code.intrinsic("copysign", magnitude, sign)


def square_root(x: SimdValue) -> SimdValue:
    return x.code.intrinsic("sqrt", x)


def clamp(x: SimdValue, low: float | None = None, high: float | None = None) -> SimdValue:
    """NaN stays NaN."""
    x = x if low is None else x.code.select(x < low, low, x)
    return x if high is None else x.code.select(x > high, high, x)


def nearest(x: SimdValue) -> SimdValue:
    """Halves go to the even neighbour."""
    k = x.code
    if k.target.rounds:
        return k.intrinsic("rint", x)
    # Floats this large have no fraction, so adding one rounds it away.
    large, magnitude = 2.0 ** (23 if x.dtype == FLOAT32 else 52), absolute(x)
    return k.select(magnitude < large, copy_sign(magnitude + large - large, x), x)


def floor(x: SimdValue) -> SimdValue:
    if x.code.target.rounds:
        return x.code.intrinsic("floor", x)
    rounded = nearest(x)
    return x.code.select(rounded > x, rounded - 1, rounded)


def floor_divide(a: SimdValue, b: SimdValue) -> SimdValue:
    """Of integers. Dividing by zero, or the most negative number by -1, would kill the process, so neither is done."""
    k = a.code
    if a.dtype.kind == "u":
        return a / k.select(b.equals(0), 1, b)
    quotient = k.select(b.equals(-1), -a, a / k.select(b.equals(0) | b.equals(-1), 1, b))
    return quotient - ((quotient * b).differs(a) & ((a ^ b) < 0)).to(a.dtype)


def remainder(a: SimdValue, b: SimdValue) -> SimdValue:
    """Of integers. It has the divisor's sign."""
    return a - floor_divide(a, b) * b


def float_remainder(a: SimdValue, b: SimdValue) -> SimdValue:
    """Of float32, exactly, by long division in float64: twelve digits of 24 bits hold any quotient."""
    k = a.code
    left, divisor = k.variable(absolute(a).to(FLOAT64)), k.variable(absolute(b).to(FLOAT64) * 2.0 ** (11 * 24))
    for _ in k.range(12):
        rest, step = left.value, divisor.value
        left.value, divisor.value = k.select(rest < step, rest, rest - floor(rest / step) * step), step * 2.0**-24
    magnitude = left.value.to(FLOAT32)
    return k.select(magnitude.differs(0) & ((a < 0) ^ (b < 0)), copy_sign(magnitude, a) + b, copy_sign(magnitude, b))


def integer_power(base: SimdValue, exponent: SimdValue) -> SimdValue:
    """By squaring. With a negative exponent it truncates to zero, unless the base is 1 or -1."""
    k = base.code
    result, square, bits = map(k.variable, (k.constant(1, base.dtype, base.lanes), base, absolute(exponent)))
    with k.loop() as loop:
        loop.leave_if(~(bits.value > 0).reduce_lanes(operator.or_))
        result.value = k.select((bits.value & 1).differs(0), result.value * square.value, result.value)
        square.value, bits.value = square.value * square.value, bits.value >> 1
    return k.select((exponent < 0) & absolute(base).differs(1), 0, result.value)


def polynomial(x: SimdValue, coefficients: Sequence[float]) -> SimdValue:
    """From the constant coefficient up."""
    result = x.code.constant(coefficients[-1], x.dtype, x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        result = x.code.intrinsic("fmuladd", result, x, coefficient)
    return result
