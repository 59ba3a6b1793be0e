"""Special functions for `Opaque` nodes. SciPy computes them, and is the optional extra `special`."""

from __future__ import annotations

from typing import Any

import numpy as np

from upcreek.errors import UnsupportedError
from upcreek.ir import Array


def scipy_special() -> Any:
    try:
        import scipy.special
    except ImportError:
        raise UnsupportedError("it needs SciPy: pip install 'upcreek[special]'") from None
    return scipy.special


def special_function(x: Array, name: str) -> Array:
    return getattr(scipy_special(), name)(x.astype(np.float64))


def inverse_erf(x: Array) -> Array:
    return special_function(np.clip(x, -1, 1), "erfinv")


def log_gamma(x: Array) -> Array:
    """As C's `lgamma`, which unlike SciPy's gives infinity for minus infinity."""
    return np.where(np.isinf(x), np.inf, special_function(x, "gammaln"))


def polygamma(x: Array, order: int) -> Array:
    return scipy_special().polygamma(order, x.astype(np.float64))


def upper_incomplete_gamma(a: Array, x: Array) -> Array:
    """As Paddle's, which unlike SciPy's gives 1 wherever an argument is 0."""
    return np.where((a == 0) | (x == 0), 1, scipy_special().gammaincc(a.astype(np.float64), x.astype(np.float64)))
