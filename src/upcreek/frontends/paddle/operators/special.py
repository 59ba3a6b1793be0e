"""The gamma, Bessel and inverse error functions. They need SciPy: pip install 'upcreek[special]'."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.elements import as_float, promote, require_float
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array
from upcreek.ops import special

_FUNCTIONS = {
    "i0": "The modified Bessel function of the first kind, of order 0.",
    "i0e": "`exp(-abs(x)) * i0(x)`.",
    "i1": "The modified Bessel function of the first kind, of order 1.",
    "i1e": "`exp(-abs(x)) * i1(x)`.",
}
"""By the name that Paddle and SciPy share."""


def _in_scipy(g: Lowering, function: Callable[..., Array], operands: Sequence[Tensor], *arguments: Any) -> Tensor:
    special.scipy_special()  # refuses the model at load, and not at its first run
    operands = g.broadcast(*promote(g, *(as_float(g, x) for x in operands)))
    require_float(g, operands[0])
    return g.opaque(function, operands, [operands[0].type], *arguments)[0]


def _define(name: str, documentation: str) -> None:
    def definition(g: Lowering, x: Tensor) -> Tensor:
        return _in_scipy(g, special.special_function, [x], name)

    definition.__name__, definition.__doc__ = name, documentation
    operator(name, outputs=["out"], pir=name, offsets="x")(definition)


for _name, _documentation in _FUNCTIONS.items():
    _define(_name, _documentation)


@operator("erfinv", pir="erfinv", offsets="x")
def inverse_erf(g: Lowering, x: Tensor) -> Tensor:
    """The inverse of the error function. Beyond 1 and -1 it is infinite, as it is there."""
    return _in_scipy(g, special.inverse_erf, [x])


@operator("lgamma", pir=["lgamma", "gammaln"], offsets="x")
def log_gamma(g: Lowering, x: Tensor) -> Tensor:
    """The logarithm of the magnitude of the gamma function."""
    return _in_scipy(g, special.log_gamma, [x])


@operator("digamma", pir="digamma", offsets="x")
def digamma(g: Lowering, x: Tensor) -> Tensor:
    """The derivative of `lgamma`. At 0 it is minus infinity, but NaN before Paddle 3.1."""
    result = _in_scipy(g, special.special_function, [x], "digamma")
    return g.where(g.equal(x, 0), math.nan, result) if g.written_before(3, 1) else result


@operator("polygamma", outputs=["out"], pir="polygamma", offsets="x")
def polygamma(g: Lowering, x: Tensor, *, n: int) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    return _in_scipy(g, special.polygamma, [x], n)


@operator(inputs=["X", "Y"], pir="gammaincc")
def upper_incomplete_gamma(g: Lowering, a: Tensor, x: Tensor) -> Tensor:
    """The regularised upper incomplete gamma function of order `a`, from `x` to infinity."""
    return _in_scipy(g, special.upper_incomplete_gamma, [a, x])
