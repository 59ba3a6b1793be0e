"""Fourier transforms. NumPy computes them, since no device has complex numbers."""

from __future__ import annotations

from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.complex_numbers import complex_type, conjugate, real_type
from upcreek.frontends.paddle.registry import operator
from upcreek.ops.movement import with_size

Normalization = Literal["forward", "backward", "ortho"]
"""The direction that divides by the length; with "ortho" both divide by its square root."""

_OPPOSITE: dict[Normalization, Normalization] = {"forward": "backward", "backward": "forward", "ortho": "ortho"}


@operator("fft_c2c", pir="fft_c2c")
def fft(
    g: Lowering, x: Tensor, *, axes: list[int], normalization: Normalization = "backward", forward: bool = True
) -> Tensor:
    """The discrete Fourier transform along `axes`, or without `forward` its inverse."""
    transform = np.fft.fftn if forward else np.fft.ifftn
    return g.opaque(transform, [x], [(complex_type(g, x), x.shape)], None, _axes(g, x, axes), normalization)[0]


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
    return g.opaque(np.fft.irfftn, [x], [(real_type(g, x), shape)], sizes, chosen, normalization)[0]


def _axes(g: Lowering, x: Tensor, axes: list[int]) -> tuple[int, ...]:
    chosen = tuple(g.axis(axis, x.rank) for axis in axes)
    if not chosen or len(set(chosen)) < len(chosen):
        raise ModelError(f"axes must name at least one axis, and each only once, but it is {axes}")
    for axis in chosen:
        g.require(x.shape[axis] > 0, "axis {} of {} is empty", axis, x.shape)
    return chosen
