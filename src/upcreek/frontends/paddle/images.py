"""What the operators on images share: data formats, padding, and constants that vary by channel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from upcreek.errors import ModelError
from upcreek.frontends.paddle.values import Tensor
from upcreek.ir import Size, prod
from upcreek.ir.sizes import ceil_divide, maximum
from upcreek.ops import Builder

DataFormat: TypeAlias = Literal["NCHW", "NHWC", "NCDHW", "NDHWC", "NCW", "NWC", "NCL", "NLC", "NC", "AnyLayout"]
PaddingAlgorithm: TypeAlias = Literal["EXPLICIT", "SAME", "VALID", ""]
Pads: TypeAlias = tuple[tuple[Size, Size], ...]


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


def per_axis(name: str, numbers: Sequence[int] | None, count: int) -> tuple[int, ...]:
    """A window, strides or dilations, for `count` spatial axes. They default to 1."""
    if numbers is None:
        return (1,) * count
    if len(numbers) != count or min(numbers) < 1:
        raise ModelError(f"{name} must be {count} positive numbers, not {list(numbers)}")
    return tuple(numbers)


def settle_pads(
    paddings: Sequence[int] | None,
    algorithm: PaddingAlgorithm,
    extents: Sequence[Size],
    window: Sequence[int],
    strides: Sequence[int],
) -> Pads:
    """The padding before and after each spatial axis. Files give one number for an axis, or two."""
    if algorithm == "SAME":
        return tuple(map(_same_padding, extents, window, strides))
    if algorithm == "VALID" or paddings is None:
        return ((0, 0),) * len(extents)
    if len(paddings) == len(extents):
        return tuple(zip(paddings, paddings))
    if len(paddings) == 2 * len(extents):
        return tuple(zip(paddings[::2], paddings[1::2]))
    raise ModelError(f"paddings must be {len(extents)} or {2 * len(extents)} numbers, not {list(paddings)}")


def _same_padding(size: Size, window: int, stride: int) -> tuple[Size, Size]:
    total = (ceil_divide(size, stride) - 1) * stride + window - size
    # Only a stride longer than the window can leave elements over, and a needless maximum would clutter later sizes.
    if window < stride:
        total = 0 if window == 1 else maximum(total, 0)
    return total // 2, total - total // 2


def window_places(
    g: Builder, extents: Sequence[Size], window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> list[Tensor]:
    """For each axis of a padded image, the coordinates that the windows read. They broadcast to [*extents, *window]."""
    spatial, rank = len(extents), 2 * len(extents)
    return [
        g.iota(extent, axis=axis, rank=rank) * stride + g.iota(width, axis=spatial + axis, rank=rank) * gap
        for axis, (extent, width, stride, gap) in enumerate(zip(extents, window, strides, dilations))
    ]


def require_shape(g: Builder, name: str, x: Tensor, shape: Sequence[Size]) -> None:
    for matches in (x.rank == len(shape), *(have == want for have, want in zip(x.shape, shape))):
        g.require(matches, "the {} must have the shape {}, not {}", name, tuple(shape), x.shape)


def along(g: Builder, vector: Tensor, x: Tensor, *axes: int) -> Tensor:
    """A scale or a bias, shaped to vary along `axes` of `x`."""
    chosen = [g.axis(axis, x.rank) for axis in axes]
    shape = [size if axis in chosen else 1 for axis, size in enumerate(x.shape)]
    complaint = "its weights {} do not suit the input {}, which needs {} of them"
    g.require(vector.size == prod(shape), complaint, vector.shape, x.shape, prod(shape))
    return g.reshape(g.cast(vector, x.dtype), shape)


def affine(g: Builder, x: Tensor, scale: Tensor | None, bias: Tensor | None, *axes: int) -> Tensor:
    """`x * scale + bias`, where both vary along `axes` and either may be missing."""
    scaled = x if scale is None else x * along(g, scale, x, *axes)
    return scaled if bias is None else scaled + along(g, bias, x, *axes)
