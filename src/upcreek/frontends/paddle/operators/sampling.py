"""Reading images at places that a tensor gives."""

from __future__ import annotations

from functools import partial
from typing import Literal

from upcreek.frontends.common.images import per_axis
from upcreek.frontends.common.sampling import deform, sample_grid
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.images import channels_first, settle_pads
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ir.sizes import maximum
from upcreek.ops import Conv
from upcreek.ops.segments import require_shape


@operator("grid_sampler", inputs=["X", "Grid"], outputs=["Output"], pir="grid_sample", offsets="x")
def grid_sample(
    g: Lowering,
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["bilinear", "nearest"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = True,
) -> Tensor:
    """Sample images or volumes at the points (x, y) or (x, y, z) along the last axis of `grid`.

    -1 and 1 are the centres of the outermost pixels with `align_corners`, and their outer edges without.
    `padding_mode` says what lies beyond.
    """
    nearest = partial(_nearest, g, x.rank - 2) if mode == "nearest" else None
    return sample_grid(g, x, grid, padding_mode, align_corners=align_corners, nearest=nearest)


def _nearest(g: Lowering, spatial: int, place: Tensor, size: Size) -> Tensor:
    if not g.written_before(3, 2):
        return g.apply("round", place)
    # Older releases round halves away from zero, and in a volume first drop what lies beyond the outermost centres.
    inside = place > -0.5 if spatial == 2 else (place >= 0) & (place <= size - 1)
    return g.where(inside, g.apply("floor", place + 0.5), -1)


@operator(
    "affine_grid",
    inputs=["Theta"],
    outputs=["Output"],
    pir="affine_grid(theta, output_shape)",
    aliases={"output_shape": "OutputShape"},
    offsets="theta",
)
def affine_grid(g: Lowering, theta: Tensor, *, output_shape: list[Size], align_corners: bool = True) -> Tensor:
    """The grid with which `grid_sampler` applies the affine maps `theta`, [batch, 2, 3] or [batch, 3, 4].

    `output_shape` is that of the sampled images or volumes, batch and channels included.
    """
    extents = output_shape[2:]
    rank = len(extents)
    g.require(rank in (2, 3), "output_shape must be 4 or 5 sizes, not {}", tuple(output_shape))
    require_shape(g.require, "the maps", theta, (*theta.shape[:1], rank, rank + 1))
    columns = [g.reshape(column, (theta.shape[0], *[1] * rank, rank)) for column in g.split(theta, 2, [1] * (rank + 1))]
    grid = columns.pop()
    for axis, (extent, column) in enumerate(zip(extents, reversed(columns)), start=1):
        doubled = g.cast(g.iota(extent, axis=axis, rank=rank + 2), theta.dtype) * 2
        line = doubled / maximum(extent - 1, 1) if align_corners else (doubled + 1) / extent
        grid = grid + (line - 1) * column
    return grid


@operator(
    "deformable_conv",
    "deformable_conv_v1",
    inputs=["Input", "Offset", "Filter", "Mask"],
    outputs=["Output"],
    pir="deformable_conv",
    ignores="im2col_step",
)
def deformable_conv(
    g: Lowering,
    x: Tensor,
    offset: Tensor,
    filter: Tensor,
    mask: Tensor | None = None,
    *,
    strides: list[int] | None = None,
    paddings: list[int] | None = None,
    dilations: list[int] | None = None,
    groups: int = 1,
    deformable_groups: int = 1,
) -> Tensor:
    """A convolution whose taps each move by a (y, x) pair from `offset` and are weighed by `mask`.

    Both have channels for every tap of each of `deformable_groups`, which share the input's channels equally.
    """
    steps, gaps = per_axis("strides", strides, 2), per_axis("dilations", dilations, 2)
    pads = settle_pads(paddings, "EXPLICIT", channels_first(g, x, "NCHW", 4).shape[2:], (), steps)
    return deform(g, Conv(steps, gaps, groups, pads), x, filter, offset, mask, deformable_groups)
