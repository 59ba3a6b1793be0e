"""Complex numbers. NumPy computes with them, since no device has them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.elements import pointwise
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array, DType


def _real_valued(g: Lowering, function: Callable[[Array], Array], x: Tensor) -> Tensor:
    """A function from complex numbers to real ones of the same precision."""
    return g.opaque(function, [x], [(real_type(g, x), x.shape)])[0]


def real_type(g: Lowering, x: Tensor) -> DType:
    g.require(x.dtype.kind in "fc", "it takes floats or complex numbers, not {}", x.dtype)
    return np.finfo(x.dtype).dtype


def complex_type(g: Lowering, x: Tensor) -> DType:
    return np.promote_types(real_type(g, x), np.complex64)


@pointwise("real")
def real(g: Lowering, x: Tensor) -> Tensor:
    """The real parts."""
    return _real_valued(g, np.real, x) if x.dtype.kind == "c" else x


@pointwise("imag")
def imaginary(g: Lowering, x: Tensor) -> Tensor:
    """The imaginary parts."""
    return _real_valued(g, np.imag, x)


@operator("angle", pir="angle")
def angle(g: Lowering, x: Tensor) -> Tensor:
    """The angle from the positive real axis, in radians. For the real number -0 it is 0."""
    return _real_valued(g, np.angle, g.where(g.equal(x, 0), 0, x) if x.dtype.kind == "f" else x)


@pointwise("conj")
def conjugate(g: Lowering, x: Tensor) -> Tensor:
    """The complex conjugates. Real numbers stay as they are."""
    return g.opaque(np.conjugate, [x], [x.type])[0] if x.dtype.kind == "c" else x


@operator("complex", inputs=["X", "Y"], pir="complex")
def complex_(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """Complex numbers with the real parts `x` and the imaginary parts `y`, which broadcast."""
    return as_complex(g, g.stack(g.broadcast(x, y), -1))


def parts(g: Lowering, x: Tensor) -> tuple[Tensor, Tensor]:
    return real(g, x), imaginary(g, x)


def each_part(g: Lowering, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A function of real numbers, applied to the real and the imaginary parts separately."""
    return complex_(g, *map(function, parts(g, x)))


def magnitude(g: Lowering, x: Tensor) -> Tensor:
    """The absolute value, which is real for a complex number too."""
    return _real_valued(g, np.abs, x) if x.dtype.kind == "c" else g.apply("abs", x)


def convert(g: Lowering, x: Tensor, dtype: DType) -> Tensor:
    """A conversion that the model asks for, which alone may drop the imaginary part."""
    return g.cast(x if dtype.kind in "cb" else real(g, x), dtype)


@pointwise("as_real")
def as_real(g: Lowering, x: Tensor) -> Tensor:
    """Complex numbers as pairs of a real and an imaginary part, along a new last axis."""
    return g.stack(parts(g, x), -1)


@pointwise("as_complex")
def as_complex(g: Lowering, x: Tensor) -> Tensor:
    """Complex numbers from pairs of a real and an imaginary part along the last axis."""
    g.require(x.dtype.char in "fd", "it takes float32 or float64, not {}", x.dtype)
    g.require(x.rank > 0 and x.shape[-1] == 2, "the last axis of {} does not hold pairs", x.shape)
    dtype = complex_type(g, x)
    return g.opaque(_pair_up, [x], [(dtype, x.shape[:-1])], dtype)[0]


def _pair_up(x: Array, dtype: DType) -> Array:
    return x.copy().view(dtype)[..., 0]
