"""Fractional max pooling, whose windows lie a non-integer stride apart (Graham, 2014)."""

from __future__ import annotations

import numpy as np

from upcreek.errors import ModelError, UnsupportedError
from upcreek.frontends.common.images import find_maxima
from upcreek.frontends.common.indices import gather_along
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array, prod
from upcreek.ops.movement import with_size


def _windows(size: int, count: int, width: int, shift: float) -> tuple[Array, Array]:
    """The first and last index of each window. Paddle works in float32, and its rounding decides some edges."""
    one, u = np.float32(1), np.float32(shift)
    stride = np.float32(size - width) / np.float32(max(count - (width > 0), 1))
    if not width:
        base = size // count
        u *= min(np.float32(base + 2) / stride - one, np.float32(size + 1 - base) / stride - np.float32(count - 1))
    edges = ((np.arange(count + 1, dtype=np.float32) + u) * stride).astype(np.int64) - int(u * stride)
    ends = edges[:-1] + width if width else edges[1:]
    return np.maximum(edges[:-1], 0), np.minimum(ends, size) - 1


@operator(outputs=["Out", "Mask"], pir=["fractional_max_pool2d", "fractional_max_pool3d"], ignores="return_mask")
def fractional_max_pool(
    g: Lowering, x: Tensor, *, output_size: list[int], kernel_size: list[int] | None, random_u: float = 0
) -> tuple[Tensor, Tensor]:
    """The maxima of `output_size` windows, and their int32 positions as `max_pool2d_with_index` gives them.

    `random_u`, between 0 and 1, shifts the windows. They adjoin, unless `kernel_size` gives their size.
    """
    if not random_u:
        raise UnsupportedError("it draws its windows at random: export the model with a random_u between 0 and 1")
    spatial, widths = len(output_size), kernel_size or [0] * len(output_size)
    if len(widths) != spatial or min(output_size, default=0) < 1 or min(widths) < 0 or not 0 < random_u < 1:
        raise ModelError("its output_size, kernel_size and random_u do not fit together")
    g.require(x.rank == spatial + 2, "it pools {} axes, which {} does not have", spatial, x.shape)
    starts, lasts, longest = [], [], []
    for axis, (size, count, width) in enumerate(zip(x.shape[2:], output_size, widths)):
        g.require(size >= count + max(width - 1, 0), "{} is too small for {} windows", x.shape, tuple(output_size))
        first, last = _windows(g.pin(size), count, width, random_u)
        shape = with_size((1,) * 2 * spatial, axis, count)
        starts.append(g.reshape(g.constant(first), shape))
        lasts.append(g.reshape(g.constant(last), shape))
        longest.append(int((last - first).max()) + 1)
    positions = g.reshape(find_maxima(g, x, starts, lasts, longest), (*x.shape[:2], prod(output_size)))
    maxima = gather_along(g, g.reshape(x, (*x.shape[:2], prod(x.shape[2:]))), positions, 2)
    pooled = (*x.shape[:2], *output_size)
    return g.reshape(maxima, pooled), g.reshape(positions, pooled)
