"""Paddle's data formats and its ways to give padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from upcreek.errors import ModelError
from upcreek.frontends.common.images import Pads, same_padding
from upcreek.frontends.common.values import Tensor
from upcreek.ir import Size
from upcreek.ops import Builder

DataFormat: TypeAlias = Literal["NCHW", "NHWC", "NCDHW", "NDHWC", "NCW", "NWC", "NCL", "NLC", "NC", "AnyLayout"]
PaddingAlgorithm: TypeAlias = Literal["EXPLICIT", "SAME", "VALID", ""]


def channel_axis(data_format: DataFormat) -> int:
    return -1 if data_format.endswith("C") else 1


def channels_first(g: Builder, x: Tensor, data_format: DataFormat, *ranks: int) -> Tensor:
    """`x` in the layout of core operators. It must have one of `ranks` axes."""
    wanted = " or ".join(map(str, ranks))
    g.require(x.rank in ranks, "the input must have {} axes, but its shape is {}", wanted, x.shape)
    return g.move_axis(x, channel_axis(data_format), 1)


def in_format(g: Builder, x: Tensor, data_format: DataFormat) -> Tensor:
    """Undoes `channels_first`."""
    return g.move_axis(x, 1, channel_axis(data_format))


def settle_pads(
    paddings: Sequence[int] | None,
    algorithm: PaddingAlgorithm,
    extents: Sequence[Size],
    window: Sequence[int],
    strides: Sequence[int],
) -> Pads:
    """The padding before and after each spatial axis. Files give one number for an axis, or two."""
    if algorithm == "SAME":
        return tuple(map(same_padding, extents, window, strides))
    if algorithm == "VALID" or paddings is None:
        return ((0, 0),) * len(extents)
    if len(paddings) == len(extents):
        return tuple(zip(paddings, paddings))
    if len(paddings) == 2 * len(extents):
        return tuple(zip(paddings[::2], paddings[1::2]))
    raise ModelError(f"paddings must be {len(extents)} or {2 * len(extents)} numbers, not {list(paddings)}")
