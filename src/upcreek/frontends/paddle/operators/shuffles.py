"""Moving elements among the channels, pixels and frames of images."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.images import DataFormat, channels_first, in_format
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Shape, Size


@operator("pixel_shuffle", pir="pixel_shuffle")
def pixel_shuffle(g: Lowering, x: Tensor, *, upscale_factor: int = 1, data_format: DataFormat = "NCHW") -> Tensor:
    """Enlarge an image by spreading each run of `upscale_factor` squared channels over a square of pixels."""
    x, side = channels_first(g, x, data_format, 4), upscale_factor
    batch, channels, height, width = x.shape
    depth = _share(g, "channels", _share(g, "channels", channels, side), side)
    parts = (batch, depth, side, side, height, width)
    shuffled = _shuffle(g, x, parts, (0, 1, 4, 2, 5, 3), (batch, depth, height * side, width * side))
    return in_format(g, shuffled, data_format)


@operator("pixel_unshuffle", pir="pixel_unshuffle")
def pixel_unshuffle(g: Lowering, x: Tensor, *, downscale_factor: int = 1, data_format: DataFormat = "NCHW") -> Tensor:
    """Shrink an image by gathering each square of pixels into a run of channels. It undoes `pixel_shuffle`."""
    x, side = channels_first(g, x, data_format, 4), downscale_factor
    shape = batch, _, height, width = _shrunk(g, x, side)
    parts = (batch, x.shape[1], height, side, width, side)
    return in_format(g, _shuffle(g, x, parts, (0, 1, 3, 5, 2, 4), shape), data_format)


@operator("space_to_depth", offsets="x")
def space_to_depth(g: Lowering, x: Tensor, *, blocksize: int = 2) -> Tensor:
    """Darknet's reorg layer. The result has the shape that `pixel_unshuffle` would give, but another order.

    The channels must be a multiple of `blocksize` squared.
    """
    batch, channels, height, width = channels_first(g, x, "NCHW", 4).shape
    depth = _share(g, "channels", _share(g, "channels", channels, blocksize), blocksize)
    parts = (batch, blocksize, blocksize, depth, height, width)
    return _shuffle(g, x, parts, (0, 3, 4, 1, 5, 2), _shrunk(g, x, blocksize))


@operator("channel_shuffle", "shuffle_channel", pir=["channel_shuffle", "shuffle_channel"], aliases={"groups": "group"})
def channel_shuffle(g: Lowering, x: Tensor, *, groups: int = 1, data_format: DataFormat = "NCHW") -> Tensor:
    """Split the channels into `groups` runs, and take one from each in turn."""
    x = channels_first(g, x, data_format, 4)
    batch, channels, height, width = x.shape
    parts = (batch, groups, _share(g, "channels", channels, groups), height * width)
    return in_format(g, _shuffle(g, x, parts, (0, 2, 1, 3), x.shape), data_format)


@operator("temporal_shift", pir="temporal_shift", offsets="x")
def temporal_shift(
    g: Lowering, x: Tensor, *, seg_num: int, shift_ratio: float = 0.25, data_format: DataFormat = "NCHW"
) -> Tensor:
    """Mix neighbouring frames, in a batch of clips that are `seg_num` frames long.

    The first `shift_ratio` of the channels come from the frame before, and as many from the frame after. Beyond
    the ends of a clip they are zero.
    """
    if not 0 <= shift_ratio <= 0.5:
        raise ModelError(f"shift_ratio must lie between 0 and 0.5, not {shift_ratio}")
    x = channels_first(g, x, data_format, 4)
    frames, channels, height, width = x.shape
    clips = g.reshape(x, (_share(g, "frames", frames, seg_num), seg_num, channels, height * width))
    first, second = (int(np.float32(g.pin(channels) * count) * np.float32(shift_ratio)) for count in (1, 2))
    earlier, later, still = g.split(clips, 2, [first, second - first, channels - second])
    earlier = g.pad(g.part(earlier, 1, 0, seg_num - 1), [(0, 0), (1, 0), (0, 0), (0, 0)])
    later = g.pad(g.part(later, 1, 1, seg_num - 1), [(0, 0), (0, 1), (0, 0), (0, 0)])
    return in_format(g, g.reshape(g.concat([earlier, later, still], 2), x.shape), data_format)


def _share(g: Lowering, what: str, size: Size, count: int) -> Size:
    if count < 1:
        raise ModelError(f"it cannot divide the {what} by {count}")
    g.require(size % count == 0, "it cannot divide {} {} evenly by {}", size, what, count)
    return size // count


def _shrunk(g: Lowering, x: Tensor, side: int) -> Shape:
    batch, channels, height, width = x.shape
    return batch, channels * side * side, _share(g, "rows", height, side), _share(g, "columns", width, side)


def _shuffle(g: Lowering, x: Tensor, parts: Shape, order: Sequence[int], shape: Shape) -> Tensor:
    return g.reshape(g.transpose(g.reshape(x, parts), order), shape)
