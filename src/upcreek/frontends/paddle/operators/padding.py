"""Padding. A negative amount cuts entries off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from upcreek.frontends.common.shapes import fill_around, pad_sources
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import keep_offsets
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size, same
from upcreek.ops.builder import Operand

Pads = Sequence[tuple[Size, Size]]
Mode = Literal["constant", "reflect", "replicate", "edge", "circular"]


@operator("pad", pir="pad(x, pad_value)")
def pad(g: Lowering, x: Sequences, *, paddings: list[Size], pad_value: Operand = 0) -> Sequences:
    """Surround a tensor with `pad_value`. `paddings` holds the amounts before and after each axis in turn."""
    return keep_offsets(g, x, fill_around(g, x.data, _pairs(g, paddings, x.data.rank), pad_value))


@operator("pad_constant_like", inputs=["X", "Y"], offsets="target")
def pad_constant_like(g: Lowering, target: Tensor, x: Tensor, *, pad_value: float = 0) -> Tensor:
    """The second input, with `pad_value` added at the end of each axis until it has the first input's shape."""
    return g.pad(x, [(0, want - have) for want, have in zip(target.shape, x.shape)], pad_value)


@operator("pad2d", aliases={"paddings": "Paddings"}, offsets="x")
def pad2d(
    g: Lowering,
    x: Tensor,
    *,
    paddings: list[Size],
    mode: Mode = "constant",
    pad_value: float = 0,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Tensor:
    """Pad images by (top, bottom, left, right): with `pad_value`, their mirror image or copies of their edge."""
    return _pad_images(g, x, _pairs(g, paddings, 2), mode, pad_value, data_format)


@operator("pad3d", pir="pad3d(x, paddings)", aliases={"paddings": "Paddings", "pad_value": "value"}, offsets="x")
def pad3d(
    g: Lowering,
    x: Tensor,
    *,
    paddings: list[Size],
    mode: Mode = "constant",
    pad_value: float = 0,
    data_format: Literal["NCDHW", "NDHWC"] = "NCDHW",
) -> Tensor:
    """Pad volumes by (left, right, top, bottom, front, back).

    The new entries hold a constant, the mirror image, copies of the edge, or what lies at the other end.
    """
    return _pad_images(g, x, _pairs(g, paddings, 3)[::-1], mode, pad_value, data_format)


def _pairs(g: Lowering, paddings: Sequence[Size], count: int) -> Pads:
    g.require(len(paddings) == 2 * count, "it needs {} paddings, not {}", 2 * count, tuple(paddings))
    return list(zip(paddings[::2], paddings[1::2]))


def _pad_images(g: Lowering, x: Tensor, spatial: Pads, mode: Mode, value: float, data_format: str) -> Tensor:
    g.require(x.rank == len(data_format), "the input {} is not {}", x.shape, data_format)
    pads = [(0, 0), *spatial, (0, 0)] if data_format.endswith("C") else [(0, 0), (0, 0), *spatial]
    if mode == "constant":
        return fill_around(g, x, pads, value)
    for axis, (before, after) in enumerate(pads):
        if not (same(before, 0) and same(after, 0)):
            x = g.gather(x, pad_sources(g, x.shape[axis], before, after, mode), axis)
    return x
