"""Functions along an axis: reductions, sorting, softmax and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from upcreek.compat.tensor_functions.elementwise import as_floats, promote
from upcreek.ir import Array


def axes_of(axis: Any) -> tuple[int, ...] | None:
    """None, and an empty list, mean every axis."""
    return None if axis is None else tuple(map(int, np.ravel(axis))) or None


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis=None, keepdim=False: function(x, axis=axes_of(axis), keepdims=keepdim)


def _arg_reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def find(x: Array, axis: Any = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> Any:
        return function(x, axis=None if axis is None else int(axis), keepdims=keepdim).astype(dtype)

    return find


def _deviation(function: Callable[..., Any]) -> Callable[..., Any]:
    def measure(x: Array, axis: Any = None, unbiased: bool = True, keepdim: bool = False) -> Any:
        return function(as_floats(x), axis=axes_of(axis), ddof=int(unbiased), keepdims=keepdim)

    return measure


def _sum_type(x: Array, dtype: DTypeLike | None) -> DTypeLike:
    return dtype if dtype is not None else x.dtype if x.dtype.kind in "fc" else np.int64


def _sum(x: Array, axis: Any = None, dtype: DTypeLike | None = None, keepdim: bool = False) -> Any:
    if isinstance(dtype, bool):  # Paddle 3 also takes PyTorch's order
        dtype, keepdim = None, dtype
    return x.sum(axis=axes_of(axis), dtype=_sum_type(x, dtype), keepdims=keepdim)


def _mean(x: Array, **options: Any) -> Any:
    """Paddle rounds the mean of integers towards zero, and that of bools is whether any is true."""
    return x.mean(**options).astype(x.dtype)


def _cumsum(x: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    return x.cumsum(axis, _sum_type(x, dtype))


def _argsort(x: Array, axis: int = -1, descending: bool = False, stable: bool = False) -> Array:
    """Equal elements keep their order, and NaN is the greatest."""
    if not descending:
        return x.argsort(axis, kind="stable").astype(np.int64)
    return x.shape[axis] - 1 - np.flip(_argsort(np.flip(x, axis), axis), axis)


def _sort(x: Array, axis: int = -1, descending: bool = False, stable: bool = False) -> Array:
    return np.take_along_axis(x, _argsort(x, axis, descending), axis)


class TopK(NamedTuple):
    values: Any
    indices: Any


def _topk(x: Array, k: Any, axis: int | None = None, largest: bool = True, sorted: bool = True) -> TopK:
    axis, k = -1 if axis is None else axis, np.asarray(k).item()
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k is {k}, but the axis has {x.shape[axis]} elements")
    indices = _argsort(x, axis, descending=largest).take(np.arange(k), axis)
    return TopK(np.take_along_axis(x, indices, axis), indices)


def _shifted(x: Array, axis: int, dtype: DTypeLike | None) -> Array:
    x = as_floats(np.asarray(x, dtype))
    return x - x.max(axis, keepdims=True, initial=-np.inf)


def _softmax(x: Array, axis: int = -1, dtype: DTypeLike | None = None) -> Array:
    powers = np.exp(_shifted(x, axis, dtype))
    return powers / powers.sum(axis, keepdims=True)


def _log_softmax(x: Array, axis: int = -1, dtype: DTypeLike | None = None) -> Array:
    x = _shifted(x, axis, dtype)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def _norm(x: Array, p: Any = None, axis: int | None = None, keepdim: bool = False) -> Any:
    """A vector norm, along one axis or of all the elements."""
    order = 2 if p in (None, "fro") else p
    if axis is None:
        return np.linalg.norm(x.ravel(), order).reshape((1,) * x.ndim * keepdim)
    return np.linalg.norm(x, order, np.asarray(axis).item(), keepdim)


def _normalize(x: Array, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Array:
    return x / np.maximum(_norm(x, p, axis, keepdim=True), epsilon)


def _matmul(x: Array, y: Array, transpose_x: bool = False, transpose_y: bool = False) -> Array:
    x, y = promote(x, y)
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    y = y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y
    return x @ y


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _reduction(getattr(np, name)) for name in ("max", "min", "amax", "amin", "all", "any")},
    **{name: _arg_reduction(getattr(np, name)) for name in ("argmax", "argmin")},
    **{name: _deviation(getattr(np, name)) for name in ("std", "var")},
    "sum": _sum,
    "prod": _reduction(lambda x, **options: x.prod(**options, dtype=x.dtype)),
    "mean": _reduction(_mean),
    "cumsum": _cumsum,
    "argsort": _argsort,
    "sort": _sort,
    "topk": _topk,
    "softmax": _softmax,
    "norm": _norm,
    "matmul": _matmul,
}
FUNCTIONAL: dict[str, Callable[..., Any]] = {"log_softmax": _log_softmax, "normalize": _normalize}
"""Those that only `paddle.nn.functional` has."""
