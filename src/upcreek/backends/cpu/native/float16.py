"""Conversions between float32 and float16, whose bits generated code holds as 16-bit integers.

They are written in integer arithmetic, since LLVM's own call a C library on processors that lack F16C.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from upcreek.backends.cpu.native.values import SimdValue

FLOAT16, _FLOAT32, _INT16, _INT32 = map(np.dtype, ("float16", "float32", "int16", "int32"))

_DROPPED_BITS = 23 - 10
_REBIAS = (127 - 15) << 23
_INFINITY, _NAN, _SMALLEST_NORMAL = 0x7C00, 0x7E00, 0x0400


def widen(x: SimdValue) -> SimdValue:
    bits = x.bits_as(_INT16).to(_INT32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << _DROPPED_BITS) + _REBIAS
    subnormal = (magnitude.to(_FLOAT32) * 2.0**-24).bits_as(_INT32)
    result = x.code.select(magnitude < _SMALLEST_NORMAL, subnormal, normal)
    result = x.code.select(magnitude >= _INFINITY, normal + _REBIAS, result)
    return (result | ((bits >> 15) << 31)).bits_as(_FLOAT32)


def narrow(x: SimdValue) -> SimdValue:
    """To the nearest, with ties to even."""
    code, bits = x.code, x.bits_as(_INT32)
    magnitude = bits & 0x7FFFFFFF
    is_odd = (magnitude >> _DROPPED_BITS) & 1
    normal = (magnitude - _REBIAS + (1 << _DROPPED_BITS - 1) - 1 + is_odd) >> _DROPPED_BITS
    # The last bit of 0.5 is worth 2**-24, as that of a subnormal float16 is, so the addition does the rounding.
    subnormal = (magnitude.bits_as(_FLOAT32) + 0.5).bits_as(_INT32) & 0xFFFF
    result = code.select(normal < _SMALLEST_NORMAL, subnormal, code.minimum(normal, _INFINITY))
    result = code.select(x.differs(x), _NAN, result)
    return (result | ((bits >> 16) & 0x8000)).to(_INT16).bits_as(FLOAT16)
