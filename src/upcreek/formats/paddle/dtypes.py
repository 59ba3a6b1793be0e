"""Paddle's element types, which ProgramDesc and Lite store as numbers and PIR as names."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcreek.errors import ModelError, UnsupportedError

_NUMBERS = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    19: "uint64",
    20: "uint8",
    21: "int8",
    22: "bfloat16",
    23: "complex64",
    24: "complex128",
    29: "pstring",
    32: "float8_e4m3fn",
    33: "float8_e5m2",
    36: "uint16",
    37: "uint32",
    38: "uint64",
}


class NarrowFloat(NamedTuple):
    """A floating-point type whose every value is also a float32."""

    itemsize: int
    mantissa_bits: int
    min_exponent: int
    max_exponent: int
    largest: float
    saturates: bool = False
    """Whether Paddle converts what is too large to the largest number, and not to infinity."""


NARROW_FLOATS = {
    "float16": NarrowFloat(2, 10, -14, 15, 65504.0),
    "bfloat16": NarrowFloat(2, 7, -126, 127, 255 * 2.0**120),
    "float8_e4m3fn": NarrowFloat(1, 3, -6, 8, 448.0, saturates=True),
    "float8_e5m2": NarrowFloat(1, 2, -14, 15, 57344.0, saturates=True),
}
HELD_IN_FLOAT32 = frozenset(NARROW_FLOATS) - {"float16"}
"""The types that NumPy lacks."""

_DTYPES = {name: np.dtype(name) for name in _NUMBERS.values() if name not in (*HELD_IN_FLOAT32, "pstring")}


def name_of(stored: object) -> str:
    """The name for one of Paddle's numbers (5) or names ("float32"). It is empty for anything else."""
    return _NUMBERS.get(stored, "") if isinstance(stored, int) else stored if isinstance(stored, str) else ""


def dtype_of(stored: int | str) -> np.dtype[Any]:
    """The NumPy type that holds the elements of one of Paddle's types."""
    name = name_of(stored)
    if name == "pstring":
        raise UnsupportedError("tensors of strings are not supported")
    if name in HELD_IN_FLOAT32:
        return _DTYPES["float32"]
    if name not in _DTYPES:
        raise ModelError(f"{stored!r} is not an element type of Paddle's")
    return _DTYPES[name]


def declared_dtype(stored: int | str) -> np.dtype[Any] | None:
    """NumPy's own form of a type, or None: the declaration of an unused variable must not stop a model."""
    return _DTYPES.get(name_of(stored))


def declared_narrow_float(stored: int | str) -> str | None:
    return name if (name := name_of(stored)) in NARROW_FLOATS else None


def stored_itemsize(stored: int | str) -> int:
    narrow = NARROW_FLOATS.get(name_of(stored))
    return narrow.itemsize if narrow else dtype_of(stored).itemsize


def decode(data: NDArray[np.uint8], name: str) -> NDArray[np.float32]:
    """The numbers that bytes stand for, in one of the types that NumPy lacks."""
    if name == "bfloat16":
        return (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if name == "float8_e5m2":
        return (data.astype(np.uint16) << 8).view(np.float16).astype(np.float32)
    exponent, mantissa = np.divmod(np.arange(128), 8)
    magnitudes = np.where(exponent > 0, 8 + mantissa, 2 * mantissa) * 2.0 ** (exponent - 10)
    magnitudes[-1] = np.nan
    return np.concatenate([magnitudes, -magnitudes]).astype(np.float32)[data]
