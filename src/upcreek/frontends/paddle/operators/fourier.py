"""Complex numbers and Fourier transforms. NumPy computes them, since no device has complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.elements import pointwise
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array, DType
from upcreek.ops.movement import with_size

Normalization = Literal["forward", "backward", "ortho"]
"""The direction that divides by the length; with "ortho" both divide by its square root."""

_OPPOSITE: dict[Normalization, Normalization] = {"forward": "backward", "backward": "forward", "ortho": "ortho"}


def real_valued(g: Lowering, function: Callable[[Array], Array], x: Tensor) -> Tensor:
    """A function from complex numbers to real ones of the same precision."""
    return g.opaque(function, [x], [(_real_type(g, x), x.shape)])[0]


def _real_type(g: Lowering, x: Tensor) -> DType:
    g.require(x.dtype.kind in "fc", "it takes floats or complex numbers, not {}", x.dtype)
    return np.finfo(x.dtype).dtype


def _complex_type(g: Lowering, x: Tensor) -> DType:
    return np.promote_types(_real_type(g, x), np.complex64)


@pointwise("real")
def real(g: Lowering, x: Tensor) -> Tensor:
    """The real parts."""
    return real_valued(g, np.real, x) if x.dtype.kind == "c" else x


@pointwise("imag")
def imaginary(g: Lowering, x: Tensor) -> Tensor:
    """The imaginary parts."""
    return real_valued(g, np.imag, x)


@operator("angle", pir="angle")
def angle(g: Lowering, x: Tensor) -> Tensor:
    """The angle from the positive real axis, in radians. For the real number -0 it is 0."""
    return real_valued(g, np.angle, g.where(g.equal(x, 0), 0, x) if x.dtype.kind == "f" else x)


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
    return real_valued(g, np.abs, x) if x.dtype.kind == "c" else g.apply("abs", x)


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
    dtype = _complex_type(g, x)
    return g.opaque(_pair_up, [x], [(dtype, x.shape[:-1])], dtype)[0]


def _pair_up(x: Array, dtype: DType) -> Array:
    return x.copy().view(dtype)[..., 0]


@operator("fft_c2c", pir="fft_c2c")
def fft(
    g: Lowering, x: Tensor, *, axes: list[int], normalization: Normalization = "backward", forward: bool = True
) -> Tensor:
    """The discrete Fourier transform along `axes`, or without `forward` its inverse."""
    transform = np.fft.fftn if forward else np.fft.ifftn
    return g.opaque(transform, [x], [(_complex_type(g, x), x.shape)], None, _axes(g, x, axes), normalization)[0]


@operator("fft_r2c", pir="fft_r2c")
def fft_of_real(
    g: Lowering,
    x: Tensor,
    *,
    axes: list[int],
    normalization: Normalization = "backward",
    forward: bool = True,
    onesided: bool = False,
) -> Tensor:
    """`fft_c2c` of real numbers. `onesided` drops the redundant half of the last of `axes`."""
    spectrum = fft(g, x, axes=axes, normalization=normalization, forward=forward)
    return g.part(spectrum, axes[-1], 0, x.shape[axes[-1]] // 2 + 1) if onesided else spectrum


@operator("fft_c2r", pir="fft_c2r")
def fft_to_real(
    g: Lowering,
    x: Tensor,
    *,
    axes: list[int],
    normalization: Normalization = "backward",
    forward: bool = False,
    last_dim_size: int = 0,
) -> Tensor:
    """`fft_c2c` of a symmetric tensor, of which `x` is half along the last of `axes`. The result is real.

    That axis gets the size `last_dim_size`, or if that is 0 the even size that `x` is half of.
    """
    chosen = _axes(g, x, axes)
    length = last_dim_size or 2 * (x.shape[chosen[-1]] - 1)
    g.require(length > 0, "the result would have {} points along axis {}", length, chosen[-1])
    shape = with_size(x.shape, chosen[-1], length)
    if forward:
        # NumPy has only the inverse direction, which is the forward one of the conjugate.
        x = conjugate(g, x)
        normalization = _OPPOSITE[normalization]
    sizes = tuple(shape[axis] for axis in chosen)
    return g.opaque(np.fft.irfftn, [x], [(_real_type(g, x), shape)], sizes, chosen, normalization)[0]


def _axes(g: Lowering, x: Tensor, axes: list[int]) -> tuple[int, ...]:
    chosen = tuple(g.axis(axis, x.rank) for axis in axes)
    if not chosen or len(set(chosen)) < len(chosen):
        raise ModelError(f"axes must name at least one axis, and each only once, but it is {axes}")
    for axis in chosen:
        g.require(x.shape[axis] > 0, "axis {} of {} is empty", axis, x.shape)
    return chosen
