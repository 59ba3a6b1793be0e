"""The cost volume of optical flow networks such as FlowNet and PWC-Net."""

from __future__ import annotations

from itertools import product

from upcreek.errors import ModelError, UnsupportedError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir.sizes import ceil_divide
from upcreek.ops.reduction import require_floats

_MOST_PRODUCTS = 4096


@operator(
    "correlation", inputs=["Input1", "Input2"], outputs=["Output"], pir="correlation", ignores="corr_type_multiply"
)
def correlation(
    g: Lowering,
    x: Tensor,
    y: Tensor,
    *,
    pad_size: int,
    kernel_size: int,
    max_displacement: int,
    stride1: int,
    stride2: int,
) -> Tensor:
    """The mean product of a patch of `x` and a displaced patch of `y`, with a channel for each displacement.

    Patches are `stride1` apart, and displacements `stride2`. Paddle and Lite place the patches differently unless
    `kernel_size` and `stride1` are 1, and each kind of file gets its own.
    """
    require_floats(g.require, x, y)
    g.require(x.rank == y.rank == 4, "it takes two maps of 4 axes, not {} and {}", x.shape, y.shape)
    y = g.reshape(g.expand(y, x.shape), x.shape)
    if min(kernel_size, stride1, stride2) < 1 or min(pad_size, max_displacement) < 0:
        raise ModelError("kernel_size and the strides must be positive, and pad_size and max_displacement not negative")
    radius, reach = (kernel_size - 1) // 2, max_displacement // stride2 * stride2
    patch, shifts = range(-radius, radius + 1), range(-reach, reach + 1, stride2)
    if (len(patch) * len(shifts)) ** 2 > _MOST_PRODUCTS:
        raise UnsupportedError(f"it would multiply more than {_MOST_PRODUCTS} pairs of shifted maps")
    if g.program.format == "Lite":
        first = max_displacement + radius - pad_size * stride1
    elif max_displacement - reach >= radius:
        first = max_displacement - pad_size
    else:
        raise UnsupportedError("with this kernel_size, Paddle reads outside the padded maps")
    counts = [ceil_divide(size + 2 * (pad_size - radius - max_displacement), stride1) for size in x.shape[2:]]
    for count in counts:
        g.require(count > 0, "the maps {} are too small for a displacement of {}", x.shape, max_displacement)
    margin = pad_size * stride1
    x, y = (g.pad(image, [(0, 0), (0, 0), (margin, margin), (margin, margin)]) for image in (x, y))

    def shifted(image: Tensor, down: int, across: int) -> Tensor:
        rows = g.part(image, 2, margin + first + down, counts[0], stride1)
        return g.part(rows, 3, margin + first + across, counts[1], stride1)

    def cost(down: int, across: int) -> Tensor:
        total, *others = (shifted(x, i, j) * shifted(y, i + down, j + across) for i, j in product(patch, patch))
        return g.reduce("mean", sum(others, total), [1], keep=True)

    return g.concat([cost(*shift) for shift in product(shifts, shifts)], 1) / kernel_size**2
