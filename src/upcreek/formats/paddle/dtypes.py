"""Paddle's element types, which ProgramDesc and Lite store as numbers and PIR as names."""

from __future__ import annotations

from typing import Any

import numpy as np

from upcreek.errors import ModelError, UnsupportedError

BFLOAT16 = 22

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
    BFLOAT16: "bfloat16",
    23: "complex64",
    24: "complex128",
    29: "pstring",
    32: "float8_e4m3fn",
    33: "float8_e5m2",
    36: "uint16",
    37: "uint32",
    38: "uint64",
}
_NOT_IN_NUMPY = {"bfloat16", "pstring", "float8_e4m3fn", "float8_e5m2"}
_DTYPES: dict[int | str, np.dtype[Any]] = {
    spelling: np.dtype(name)
    for number, name in _NUMBERS.items()
    if name not in _NOT_IN_NUMPY
    for spelling in (number, name)
}


def dtype_of(stored: int | str) -> np.dtype[Any]:
    """The NumPy type for one of Paddle's numbers (5) or names ("float32")."""
    if isinstance(stored, int | str):
        if stored in _DTYPES:
            return _DTYPES[stored]
        name = _NUMBERS.get(stored) if isinstance(stored, int) else stored
        if name in _NOT_IN_NUMPY:
            raise UnsupportedError(f"the element type {name} is not supported; export the model in float32 or float16")
    raise ModelError(f"{stored!r} is not an element type of Paddle's")


def declared_dtype(stored: int | str) -> np.dtype[Any] | None:
    """As `dtype_of`, but None where that fails: the declaration of an unused variable must not stop a model."""
    return _DTYPES.get(stored)
