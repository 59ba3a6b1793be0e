"""Conversions between float32 and bfloat16, which is its upper half. Generated code and NumPy hold it as uint16."""

from __future__ import annotations

import numpy as np

from upcreek.backends.cpu.native.values import FLOAT32, UINT32, SimdValue
from upcreek.ir import Array

BFLOAT16 = np.dtype("uint16")
_NAN = 0x7FC0


def bits_of(finite: Array) -> Array:
    """To the nearest, with ties to even."""
    bits = finite.view(UINT32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(BFLOAT16)


def narrow(x: SimdValue) -> SimdValue:
    bits = x.bits_as(UINT32)
    return x.code.select(x.differs(x), _NAN, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to(BFLOAT16)


def widen(x: SimdValue) -> SimdValue:
    return (x.to(UINT32) << 16).bits_as(FLOAT32)
