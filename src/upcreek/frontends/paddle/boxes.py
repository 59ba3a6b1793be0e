"""What the detection operators share. A box is (left, top, right, bottom); a point or a size is (x, y)."""

from __future__ import annotations

import numpy as np

from upcreek.frontends.common.offsets import ensure_offsets, from_lengths, last_level, lengths_of
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.ir import Size
from upcreek.ops import SearchSorted, Sort


def require_boxes(g: Lowering, boxes: Tensor, *ranks: int) -> None:
    complaint = f"boxes must have {' or '.join(map(str, ranks))} axes, the last of size 4, not the shape {{}}"
    g.require(boxes.rank in ranks, complaint, boxes.shape)
    g.require(boxes.shape[-1] == 4, complaint, boxes.shape)


def halves(g: Lowering, boxes: Tensor) -> list[Tensor]:
    """The top left and the bottom right corners."""
    return g.split(boxes, -1, [2, 2])


def decode_boxes(g: Lowering, priors: Tensor, codes: Tensor, pixel_offset: int) -> Tensor:
    """Boxes from codes: the shift of a prior's centre in units of its size, then the logarithm of its growth."""
    (start, end), (shift, growth) = halves(g, priors), halves(g, codes)
    size = end - start + pixel_offset
    centre, reach = start + size / 2 + shift * size, g.apply("exp", growth) * size / 2
    return g.concat([centre - reach, centre + reach - pixel_offset], -1)


def clip_boxes(g: Lowering, boxes: Tensor, corner: Tensor) -> Tensor:
    """Boxes that lie between the origin and `corner`."""
    return g.maximum(g.minimum(boxes, g.concat([corner, corner], -1)), 0)


def column(g: Lowering, x: Tensor, position: int) -> Tensor:
    return g.squeeze(g.part(x, -1, position, 1), -1)


def image_sizes(g: Lowering, table: Tensor) -> Tensor:
    """The (x, y) sizes, from rows that begin with a height and a width."""
    g.require(table.rank == 2, "the sizes of the images must be a matrix, not {}", table.shape)
    return g.flip(g.part(table, 1, 0, 2), 1)


def cells(g: Lowering, height: Size, width: Size) -> Tensor:
    """The (x, y) of each cell of a grid, as int64 [height, width, 2]."""
    return g.stack(g.broadcast(g.iota(width, axis=1, rank=2), g.iota(height, rank=2)), -1)


def image_offsets(g: Lowering, rows: Sequences, counts: Tensor | None) -> Tensor:
    """Where each image's rows begin: by `counts` if they are given, or else by the rows' own offsets."""
    offsets = last_level(g, rows, "the list of boxes") if counts is None else from_lengths(g, counts)
    return ensure_offsets(g, offsets, rows.data.shape[0])


def offsets_of_images(g: Lowering, image: Tensor, images: Size) -> Tensor:
    """The offsets of rows that are in the order of their `image`."""
    return g.emit(SearchSorted(), image, g.iota(images + 1))


def counts_of_images(g: Lowering, offsets: Tensor) -> Tensor:
    return g.cast(lengths_of(g, offsets), np.int32)


def order_of(g: Lowering, keys: Tensor, count: Size | None = None, *, descending: bool = False) -> Tensor:
    """The positions of the first `count` keys along the last axis, once sorted."""
    return g.emit_all(Sort(keys.rank - 1, keys.shape[-1] if count is None else count, descending), keys)[1]
