"""Trigonometric functions of float32 vectors and their inverses, accurate to a few ULP."""

from __future__ import annotations

import math

from upcreek.backends.cpu.kernels.functions import FLOAT64, absolute, copy_sign, nearest, polynomial, square_root
from upcreek.backends.cpu.native.values import FLOAT32, INT32, SimdValue

_INVERSE_PI = 0x517CC1B727220A94FE13ABE8FA9A6EE06DB14ACC9E21C820F
"""2^196 / π."""
_INVERSE_PI_PARTS = [(_INVERSE_PI >> shift) % 2**28 * 2.0 ** (shift - 196) for shift in range(168, -1, -28)]
"""Each has 28 bits, so that its product with a float32 is exact in float64."""

_SINE = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(7)]
_ARCTANGENT = [(-1) ** n / (2 * n + 1) for n in range(9)]


def _half_turns(x: SimdValue) -> SimdValue:
    """Range reduction: `x / π` in float64, between -1 and 1. Whole turns are dropped exactly, however large `x` is."""
    wide, total = x.to(FLOAT64), x.code.constant(0, FLOAT64, x.lanes)
    for part in _INVERSE_PI_PARTS:
        total = _wrapped(total + _wrapped(wide * part))
    return total


def _wrapped(half_turns: SimdValue) -> SimdValue:
    return half_turns - 2 * nearest(half_turns * 0.5)


def _sine(half_turns: SimdValue) -> SimdValue:
    magnitude = absolute(half_turns)
    folded = copy_sign(magnitude.code.select(magnitude > 0.5, 1 - magnitude, magnitude), half_turns)
    return folded * polynomial(folded * folded, _SINE)


def _cosine(half_turns: SimdValue) -> SimdValue:
    return _sine(0.5 - absolute(half_turns))


def sin(x: SimdValue) -> SimdValue:
    return _sine(_half_turns(x)).to(FLOAT32)


def cos(x: SimdValue) -> SimdValue:
    return _cosine(_half_turns(x)).to(FLOAT32)


def tan(x: SimdValue) -> SimdValue:
    half_turns = _half_turns(x)
    return (_sine(half_turns) / _cosine(half_turns)).to(FLOAT32)


def atan2(y: SimdValue, x: SimdValue) -> SimdValue:
    """A series within π/8 of an axis or a diagonal, and symmetry for the rest of the circle."""
    k, height, width = y.code, absolute(y), absolute(x)
    steep = height > width
    slope = k.select(steep, width, height) / k.select(steep, height, width)
    slope = k.select(height.equals(width), (height > 0).to(FLOAT32), slope)  # for zeros and infinities
    diagonal = slope > math.tan(math.pi / 8)
    rest = k.select(diagonal, (slope - 1) / (slope + 1), slope)
    angle = rest * polynomial(rest * rest, _ARCTANGENT)
    angle = k.select(diagonal, angle + math.pi / 4, angle)
    angle = k.select(steep, math.pi / 2 - angle, angle)
    return copy_sign(k.select(x.bits_as(INT32) < 0, math.pi - angle, angle), y)


def atan(x: SimdValue) -> SimdValue:
    return atan2(x, x.code.constant(1, FLOAT32, x.lanes))


def asin(x: SimdValue) -> SimdValue:
    return atan2(x, square_root((1 - x) * (1 + x)))


def acos(x: SimdValue) -> SimdValue:
    return atan2(square_root((1 - x) * (1 + x)), x)
