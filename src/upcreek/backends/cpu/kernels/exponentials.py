"""Exponentials, logarithms and hyperbolic functions on vectors, accurate to a few ULP.

Those that networks spend time in have minimax coefficients, fitted for the least relative error. The rest are plain
series, or are worked out in float64, where a naive expression is accurate enough.
"""

from __future__ import annotations

import math

import numpy as np

from upcreek.backends.cpu.kernels.functions import FLOAT64, absolute, clamp, copy_sign, floor, polynomial, square_root
from upcreek.backends.cpu.native.values import FLOAT32, INT32, INT64, SimdValue

_LOG_2_PARTS = {FLOAT32: (0.693359375, -2.1219444e-4), FLOAT64: (0.6931471803691238, 1.9082149292705877e-10)}
"""The first has so few bits that its product with any exponent is exact."""
_BITS = {FLOAT32: INT32, FLOAT64: INT64}

_EXP = (1.0, 0.999999702, 0.499991506, 0.166676372, 0.0418979675, 0.00829030853)
_ERF = (
    (1.12837911, 0.189667717, 0.0526682027, 0.00373838446, 0.000285063114, 2.066467e-06),
    (1.0, 0.501421392, 0.113819323, 0.0149143543, 0.00115738553, 3.82700018e-05),
)
_TANH = (
    (1.0, 0.133810252, 0.00349558843, 2.06090863e-05, 1.33546658e-08),
    (1.0, 0.467143416, 0.025876984, 0.000328563532, 7.77656055e-07),
)
_NEARLY_LINEAR = 1e-4
"""Below this size, an odd function that starts as `x` is `x` in float32."""


def _reduce_range(x: SimdValue, *, negative: bool = False, one_part: bool = False) -> tuple[SimdValue, SimdValue]:
    """Range reduction: 2^(n - 1) and `x - n log 2`, for the n that makes the latter least. 2^n itself may overflow.

    Where 2^(n - 1) would be denormal it is zero, which spares whatever follows the slow arithmetic on such numbers.
    `one_part` takes log 2 in one part, which with a fused multiply-add loses only two bits at the ends of the range.
    """
    k, limits, (high, low) = x.code, np.finfo(x.dtype), _LOG_2_PARTS[x.dtype]
    x = clamp(x, limits.minexp * math.log(2), None if negative else (limits.maxexp + 0.25) * math.log(2))
    # Adding a number this large rounds the fraction away, and leaves the exponent field in the sum's low bits.
    magic = 1.5 * 2**limits.nmant - limits.minexp
    shifted = k.intrinsic("fmuladd", x, 1 / math.log(2), magic)
    n = shifted - magic
    for part in [high + low] if one_part and k.target.fused_multiply_add else [high, low]:
        x = k.intrinsic("fmuladd", n, -part, x)
    return (shifted.bits_as(_BITS[x.dtype]) << limits.nmant).bits_as(x.dtype), x


def _exp_series(x: SimdValue) -> list[float]:
    return [1 / math.factorial(n) for n in range(8 if x.dtype == FLOAT32 else 14)]


def exp(x: SimdValue, *, negative: bool = False) -> SimdValue:
    """`negative` promises that `x` is not above zero, which saves an instruction."""
    half_power, rest = _reduce_range(x, negative=negative, one_part=x.dtype == FLOAT32)
    return (
        polynomial(rest, [2 * coefficient for coefficient in (_EXP if x.dtype == FLOAT32 else _exp_series(x))])
        * half_power
    )


def expm1(x: SimdValue) -> SimdValue:
    half_power, rest = _reduce_range(x)
    return 2 * (rest * polynomial(rest, _exp_series(x)[1:]) * half_power + (half_power - 0.5))


def log(x: SimdValue) -> SimdValue:
    """The exponent, and a series in `(m - 1) / (m + 1)` for a mantissa m between √½ and √2."""
    k, limits, whole = x.code, np.finfo(x.dtype), _BITS[x.dtype]
    denormal = x < float(limits.smallest_normal)
    bits = k.select(denormal, x * 2.0**limits.nmant, x).bits_as(whole)
    exponent = (bits - int(np.sqrt(0.5, dtype=x.dtype).view(whole))) >> limits.nmant
    mantissa = (bits - (exponent << limits.nmant)).bits_as(x.dtype)
    n = exponent.to(INT32).to(x.dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = polynomial(ratio * ratio, [2 / odd for odd in range(1, 10 if x.dtype == FLOAT32 else 22, 2)])
    result = k.select(denormal, n - limits.nmant, n) * math.log(2) + ratio * series
    outside = k.select(x.equals(0), -math.inf, k.select(x < 0, math.nan, x))
    return k.select((x > 0) & (x < math.inf), result, outside)


def log1p(x: SimdValue) -> SimdValue:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + x.code.select(lost.equals(lost), lost, 0)


def sigmoid(x: SimdValue) -> SimdValue:
    return 1 / (1 + exp(-x))


def _rational(x: SimdValue, flat: float, numerator: tuple[float, ...], denominator: tuple[float, ...]) -> SimdValue:
    """`x P(x²) / Q(x²)`, for an odd float32 function that is 1 from `flat` on. Division overlaps with the FMAs."""
    square = clamp(x * x, high=flat * flat)
    return clamp(x * polynomial(square, numerator) / polynomial(square, denominator), -1, 1)


def erf(x: SimdValue) -> SimdValue:
    return _rational(x, 3.9, *_ERF)


def tanh(x: SimdValue) -> SimdValue:
    if x.dtype == FLOAT32:
        return _rational(x, 9, *_TANH)
    fall = expm1(-2 * absolute(x))
    return copy_sign(fall / (fall + 2), x)


def power(base: SimdValue, exponent: SimdValue) -> SimdValue:
    """With the special cases of C's `pow`."""
    k, magnitude = base.code, absolute(base)
    result = exp(log(magnitude.to(FLOAT64)) * exponent.to(FLOAT64)).to(FLOAT32)
    result = k.select(exponent.equals(0) | magnitude.equals(1) & exponent.equals(exponent) | base.equals(1), 1, result)
    whole, even = (floor(number).equals(number) for number in (exponent, exponent * 0.5))
    result = k.select(whole & ~even, copy_sign(result, base), result)
    return k.select((base < 0) & (base > -math.inf) & ~whole, math.nan, result)


def _odd(x: SimdValue, magnitude: SimdValue) -> SimdValue:
    return x.code.select(absolute(x) < _NEARLY_LINEAR, x, copy_sign(magnitude.to(FLOAT32), x))


def sinh(x: SimdValue) -> SimdValue:
    rise = exp(absolute(x).to(FLOAT64))
    return _odd(x, 0.5 * rise - 0.5 / rise)


def cosh(x: SimdValue) -> SimdValue:
    rise = exp(absolute(x).to(FLOAT64))
    return (0.5 * rise + 0.5 / rise).to(FLOAT32)


def asinh(x: SimdValue) -> SimdValue:
    magnitude = absolute(x).to(FLOAT64)
    return _odd(x, log(magnitude + square_root(magnitude * magnitude + 1)))


def acosh(x: SimdValue) -> SimdValue:
    wide = x.to(FLOAT64)
    return log(wide + square_root(wide - 1) * square_root(wide + 1)).to(FLOAT32)


def atanh(x: SimdValue) -> SimdValue:
    magnitude = absolute(x).to(FLOAT64)
    return _odd(x, 0.5 * log((1 + magnitude) / (1 - magnitude)))
