"""Elementwise functions, and Paddle's rules for the types of their results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from upcreek.ir import Array


def as_array(data: Any, dtype: DTypeLike | None = None) -> Array:
    """As in Paddle, Python's floats become float32 and an array keeps its type."""
    array = np.asarray(data, dtype)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"a tensor holds numbers, not {type(data).__name__} of {array.dtype}")
    is_default = dtype is None and array.dtype == np.float64 and not hasattr(data, "dtype")
    return array.astype(np.float32) if is_default else array


def as_floats(x: Array) -> Array:
    return x if x.dtype.kind in "fc" else x.astype(np.float32)


def promote(*operands: Any) -> list[Array]:
    """Give operands one type. Floats beat integers, which beat bools. Then tensors with axes beat scalars."""
    arrays = [as_array(operand) for operand in operands]

    def precedence(operand: Any, array: Array) -> tuple[int, int]:
        return "bifc".index(array.dtype.kind.replace("u", "i")), isinstance(operand, np.ndarray) + bool(array.ndim)

    ranks = list(map(precedence, operands, arrays))
    dtype = np.result_type(*(array.dtype for array, rank in zip(arrays, ranks) if rank == max(ranks)))
    return [np.asarray(operand, dtype) for operand in operands]


def _binary(function: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    return lambda x, y: function(*promote(x, y))


def _unary(function: Callable[[Array], Any]) -> Callable[..., Any]:
    return lambda x: function(x)


def _of_floats(function: Callable[[Array], Any]) -> Callable[..., Any]:
    return lambda x: function(as_floats(x))


def _rounding(function: Callable[[Array], Any]) -> Callable[..., Any]:
    return lambda x: function(x) if x.dtype.kind == "f" else x.copy()


def _dividing(function: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    def divide(x: Array, y: Array) -> Array:
        if y.dtype.kind in "iu" and not y.all():
            raise ValueError("an integer is divided by zero")
        return function(x, y)

    return _binary(divide)


def _cast(x: Array, dtype: DTypeLike) -> Array:
    return x.astype(dtype)


def _clip(x: Array, min: Any = None, max: Any = None) -> Array:
    x, low, high = promote(x, x if min is None else min, x if max is None else max)
    x = x if min is None else np.maximum(x, low)
    return np.minimum(x, x if max is None else high)


def _where(condition: Array, x: Any = None, y: Any = None) -> Array | tuple[Array, ...]:
    if x is None and y is None:
        return tuple(index.astype(np.int64) for index in np.nonzero(condition))
    return np.where(condition, *promote(x, y))


def _allclose(x: Array, y: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return np.allclose(x, y, rtol, atol, equal_nan)


_BINARY: dict[str, Callable[[Array, Array], Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": lambda x, y: as_floats(x) / as_floats(y),
    "pow": np.power,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
    "equal_all": np.array_equal,
    **{name: getattr(np, name) for name in ("maximum", "minimum")},
    **{name: getattr(np, name) for op in ("and", "or", "xor") for name in (f"logical_{op}", f"bitwise_{op}")},
}
_KEEPING_TYPE = ("abs", "sign", "square", "isnan", "isinf", "isfinite", "logical_not", "bitwise_not")

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _binary(function) for name, function in _BINARY.items()},
    **{name: _unary(getattr(np, name)) for name in _KEEPING_TYPE},
    **{name: _of_floats(getattr(np, name)) for name in ("exp", "log", "log2", "log10", "sqrt", "sin", "cos", "tanh")},
    **{name: _rounding(getattr(np, name)) for name in ("floor", "ceil", "round")},
    **dict.fromkeys(("mod", "remainder"), _dividing(np.mod)),
    **dict.fromkeys(("cast", "astype"), _cast),
    "floor_divide": _dividing(np.floor_divide),
    "neg": _unary(np.negative),
    "sigmoid": _of_floats(lambda x: 1 / (1 + np.exp(-x))),
    "clone": _unary(np.copy),
    "clip": _clip,
    "where": _where,
    "allclose": _allclose,
}
