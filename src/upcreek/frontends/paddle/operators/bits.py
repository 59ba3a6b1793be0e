"""Operators on the bits of numbers: shifts of integers, and the signs and neighbours of floats."""

from __future__ import annotations

import numpy as np

from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.elements import promote, require_float
from upcreek.frontends.paddle.registry import operator


def _shift_operands(g: Lowering, x: Tensor, places: Tensor) -> list[Tensor]:
    g.require(x.dtype.kind in "iu", "it takes integers, not {}", x.dtype)
    return g.broadcast(x, g.cast(places, x.dtype))


@operator(inputs=["X", "Y"], pir="bitwise_left_shift", ignores="is_arithmetic")
def shift_left(g: Lowering, x: Tensor, places: Tensor) -> Tensor:
    """`x << places`. A negative count, or one of the type's width or more, shifts every bit out."""
    x, places = _shift_operands(g, x, places)
    return g.opaque(np.left_shift, [x, places], [x.type])[0]


@operator(inputs=["X", "Y"], pir="bitwise_right_shift")
def shift_right(g: Lowering, x: Tensor, places: Tensor, *, is_arithmetic: bool = True) -> Tensor:
    """`x >> places`, filling with the sign bit or, unless `is_arithmetic`, with zeros.

    A negative count, or one of the type's width or more, shifts every bit out.
    """
    x, places = _shift_operands(g, x, places)
    (shifted,) = g.opaque(np.right_shift, [x, places], [x.type])
    if is_arithmetic or x.dtype.kind == "u":
        return shifted
    sign = g.where(x < 0, g.tensor(np.iinfo(x.dtype).min, x.dtype), 0)
    (filling,) = g.opaque(np.right_shift, [sign, places - 1], [x.type])
    return g.where(g.equal(places, 0), x, g.apply("xor", shifted, filling))


@operator(inputs=["X", "Y"], pir="copysign")
def copysign(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The magnitude of `x` with the sign bit of `y`, which zeros and NaN have too."""
    x, y = g.broadcast(*promote(g, x, y))
    if x.dtype.kind == "f":
        return g.opaque(np.copysign, [x, y], [x.type])[0]
    return g.where(g.equal(x < 0, y < 0), x, -x) if x.dtype.kind == "i" else x


@operator("nextafter", inputs=["X", "Y"], outputs=["out"], pir="nextafter")
def nextafter(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The float next to `x` in the direction of `y`."""
    x, y = g.broadcast(*promote(g, x, y))
    require_float(g, x)
    return g.opaque(np.nextafter, [x, y], [x.type])[0]
