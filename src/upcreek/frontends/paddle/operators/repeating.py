"""Operators that repeat elements."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.frontends.common.shapes import tiled
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import keep_offsets
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.reshaping import unless_negative
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size, same
from upcreek.ir.sizes import maximum
from upcreek.ops import Cumsum, SearchSorted
from upcreek.ops.movement import with_size


@operator("expand_v2", pir="expand(x, shape)", aliases={"shape": "Shape expand_shapes_tensor"})
def expand(g: Lowering, x: Sequences, *, shape: list[Size] | None) -> Sequences:
    """Broadcast to `shape`, in which -1 keeps the input's size. Offsets survive if the rows do."""
    return keep_offsets(g, x, _expand(g, x.data, shape or []))


@operator("expand_as_v2", inputs=["X", "Y"], pir="expand_as")
def expand_as(g: Lowering, x: Tensor, other: Tensor | None, *, target_shape: list[Size] | None) -> Tensor:
    """Broadcast to the shape of the second input or, if there is none, to `target_shape`."""
    return _expand(g, x, target_shape or []) if other is None else g.expand(x, other.shape)


def _expand(g: Lowering, x: Tensor, shape: Sequence[Size]) -> Tensor:
    x = g.with_rank(x, len(shape))
    g.require(x.rank == len(shape), "cannot expand {} to {}", x.shape, tuple(shape))
    return g.expand(x, [unless_negative(g, want, have) for want, have in zip(shape, x.shape)])


@operator("broadcast_tensors", pir="broadcast_tensors")
def broadcast_tensors(g: Lowering, parts: list[Tensor]) -> list[Tensor]:
    """Each input, broadcast to the shape that they have in common."""
    return g.broadcast(*parts)


@operator(
    "tile",
    "expand",
    pir="tile(x, repeat_times)",
    aliases={"repeat_times": "RepeatTimes repeat_times_tensor ExpandTimes expand_times_tensor expand_times"},
)
def tile(g: Lowering, x: Sequences, *, repeat_times: list[Size] | None) -> Sequences:
    """Repeat the whole tensor along each axis; `repeat_times` lines up with the last axes.

    Offsets survive if the rows do.
    """
    return keep_offsets(g, x, tiled(g, x.data, repeat_times or []))


@operator("expand_as", inputs=["X", "target_tensor"])
def tile_as(g: Lowering, x: Tensor, target: Tensor) -> Tensor:
    """Repeat the whole tensor to fill the shape of the second input, whose sizes are multiples of its own."""
    complaint = ("cannot fill {} with copies of {}", target.shape, x.shape)
    g.require(x.rank == target.rank, *complaint)
    for want, have in zip(target.shape, x.shape):
        g.require(have > 0, *complaint)
        g.require(want % have == 0, *complaint)
    return g.reshape(tiled(g, x, [want // have for want, have in zip(target.shape, x.shape)]), target.shape)


@operator(
    "repeat_interleave",
    pir=["repeat_interleave", "repeat_interleave_with_tensor_index(x, repeats)"],
    aliases={"repeats": "RepeatsTensor Repeats", "axis": "dim"},
    ignores="output_size",
    offsets="x",
)
def repeat_interleave(g: Lowering, x: Tensor, *, repeats: Tensor, axis: int = 0) -> Tensor:
    """Repeat each entry along `axis` where it stands: all equally often, or each as often as a vector says."""
    axis = g.axis(axis, x.rank)
    size = x.shape[axis]
    if same(repeats.size, 1):
        (count,) = g.sizes_of(repeats)
        copies = g.expand(g.unsqueeze(x, axis + 1), with_size(x.shape, axis, size, count))
        return g.reshape(copies, with_size(x.shape, axis, size * count))
    g.require(repeats.size == size, "it has {} repeats for {} entries", repeats.size, size)
    counts = g.flatten(g.indices(repeats))
    counts = g.ensure(counts, counts >= 0, "a number of repeats is negative")
    (total,) = g.sizes_of(g.reduce("sum", counts))
    return g.gather(x, g.emit(SearchSorted(right=True), g.emit(Cumsum(0), counts), g.iota(maximum(total, 0))), axis)
