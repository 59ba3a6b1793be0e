"""Operators that give the same elements another shape or another order."""

from __future__ import annotations

from upcreek.frontends.common.shapes import resolve_shape
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import reshape_rows, with_offsets_of
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size, prod, same
from upcreek.ir.sizes import choose, maximum, minimum


def unless_negative(g: Lowering, size: Size, default: Size) -> Size:
    """A size, or `default` where it is negative: Paddle's way to leave one open."""
    if g.should_guard(size):
        return size if g.decide(size >= 0, likely=True) else default
    return size if (size >= 0) is True else choose(size < 0, default, maximum(size, 0))


@operator(
    "reshape",
    "reshape2",
    outputs=["Out", "XShape"],
    pir=["reshape(x, shape)", "view_shape"],
    aliases={"shape": "ShapeTensor Shape dims"},
)
def reshape(g: Lowering, x: Sequences, *, shape: list[Size] | None) -> Sequences:
    """The same elements under `shape`, in which 0 keeps the input's size on that axis and one -1 takes what is left.

    Offsets survive if the rows do, and from Paddle 2 on always.
    """
    sizes = resolve_shape(g, x.data.shape, shape or [])
    return reshape_rows(g, x, sizes) if g.written_before(2) else with_offsets_of(x, g.reshape(x.data, sizes))


@operator("flatten", "flatten2", outputs=["Out", "XShape"])
def flatten(g: Lowering, x: Sequences, *, axis: int = 1) -> Sequences:
    """Collapse a tensor into a matrix, splitting its dimensions at `axis`. Offsets survive if the rows do."""
    shape = x.data.shape
    g.require(0 <= axis <= len(shape), "axis {} is outside [0, {}]", axis, len(shape))
    return reshape_rows(g, x, (prod(shape[:axis]), prod(shape[axis:])))


@operator("flatten_contiguous_range", outputs=["Out", "XShape"], pir="flatten")
def flatten_range(g: Lowering, x: Sequences, *, start_axis: int = 1, stop_axis: int = 1) -> Sequences:
    """Merge the axes from `start_axis` to `stop_axis`, both included. A scalar becomes a vector of one."""
    shape = x.data.shape or (1,)
    start, stop = g.axis(start_axis, len(shape)), g.axis(stop_axis, len(shape))
    g.require(start <= stop, "start_axis {} comes after stop_axis {}", start_axis, stop_axis)
    return reshape_rows(g, x, (*shape[:start], prod(shape[start : stop + 1]), *shape[stop + 1 :]))


@operator("squeeze", "squeeze2", outputs=["Out", "XShape"], pir="squeeze(x, axes)")
def squeeze(g: Lowering, x: Sequences, *, axes: list[int] | None) -> Sequences:
    """Drop those of `axes` whose size is 1, or every such axis if none is named. Offsets survive if the rows do."""
    shape = x.data.shape
    named = {g.axis(axis, len(shape) or 1) for axis in axes} if axes else range(len(shape))
    kept = [size for axis, size in enumerate(shape) if not (axis in named and g.decide(size == 1, likely=bool(axes)))]
    return reshape_rows(g, x, tuple(kept))


@operator(
    "unsqueeze",
    "unsqueeze2",
    outputs=["Out", "XShape"],
    pir="unsqueeze(x, axes)",
    aliases={"axes": "AxesTensorList AxesTensor"},
)
def unsqueeze(g: Lowering, x: Sequences, *, axes: list[int] | None) -> Sequences:
    """Insert an axis of size 1 at each of `axes`, one after another. Offsets survive if the rows do."""
    shape = x.data.shape
    for axis in axes or []:
        position = g.axis(axis, len(shape) + 1)
        shape = (*shape[:position], 1, *shape[position:])
    return reshape_rows(g, x, shape)


@operator(
    "transpose",
    "transpose2",
    outputs=["Out", "XShape"],
    pir="transpose",
    aliases={"perm": "axis"},
    ignores="data_format",
)
def transpose(g: Lowering, x: Tensor, *, perm: list[int]) -> Tensor:
    """Reorder the axes: axis `i` of the result is axis `perm[i]` of the input."""
    return g.transpose(x, perm)


@operator("flip", "reverse", pir=["flip", "reverse(x, axis)"], aliases={"axis": "dims"})
def flip(g: Lowering, x: Sequences, *, axis: list[int] | None) -> Sequences:
    """Reverse the order of the entries along each of the axes in `axis`."""
    flipped = x.data
    for each in sorted({g.axis(each, flipped.rank) for each in axis or []} if flipped.rank else []):
        flipped = g.flip(flipped, each)
    return with_offsets_of(x, flipped, when=g.spelling == "flip" or not g.written_before(2))


@operator("roll", pir="roll(x, shifts)", aliases={"shifts": "ShiftsTensor", "axis": "dims"}, offsets="x")
def roll(g: Lowering, x: Tensor, *, shifts: list[Size], axis: list[int] | None) -> Tensor:
    """Move the entries along each of the axes in `axis` forwards, and those that fall off the end to the front.

    With no axis, the elements move as one vector.
    """
    rolled, axes = (x, axis) if axis else (g.flatten(x), [0])
    g.require(len(shifts) == len(axes), "it has {} shifts for {} axes", len(shifts), len(axes))
    for each, shift in zip(axes, shifts):
        size = rolled.shape[g.axis(each, rolled.rank)]
        moved = minimum(maximum(shift % size, 0), size) if not same(size, 0) else 0
        rolled = g.concat(g.split(rolled, each, [size - moved, moved])[::-1], each)
    return g.reshape(rolled, x.shape)
