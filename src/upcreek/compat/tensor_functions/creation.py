"""Functions that make a tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from upcreek.compat.tensor_functions.elementwise import promote
from upcreek.compat.tensor_functions.movement import sizes_of
from upcreek.ir import Array

_random = np.random.default_rng()


def seed(number: int) -> None:
    """The numbers then repeat from run to run, but are not Paddle's."""
    global _random
    _random = np.random.default_rng(number % 2**64)


def _filled(draw: Callable[[list[int]], Any]) -> Callable[..., Array]:
    return lambda shape, dtype=None: np.asarray(draw(sizes_of(shape)), dtype or np.float32)


def _full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None) -> Array:
    default = np.bool_ if isinstance(fill_value, bool) else np.float32
    return np.full(sizes_of(shape), fill_value, dtype or default)


def _arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: DTypeLike | None = None) -> Array:
    bounds = (0, start, step) if end is None else (start, end, step)
    return np.arange(*sizes_of(bounds)).astype(dtype or promote(*bounds)[0].dtype)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "zeros": _filled(np.zeros),
    "ones": _filled(np.ones),
    "rand": _filled(lambda shape: _random.random(shape, np.float32)),
    "randn": _filled(lambda shape: _random.standard_normal(shape)),
    "full": _full,
    "arange": _arange,
    "zeros_like": lambda x, dtype=None: np.zeros_like(x, dtype),
    "ones_like": lambda x, dtype=None: np.ones_like(x, dtype),
    "full_like": lambda x, fill_value, dtype=None: np.full_like(x, fill_value, dtype),
    "shape": lambda input: np.array(input.shape, np.int64),
}
