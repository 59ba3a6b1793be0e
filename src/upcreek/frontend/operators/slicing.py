"""Reading and writing regular parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from upcreek.errors import ModelError
from upcreek.frontend import Lowering, Sequences, Tensor, operator
from upcreek.ir import Shape, Size, same, same_shape
from upcreek.ir.sizes import choose
from upcreek.ops import Slice
from upcreek.ops.builder import slice_range

_BOUNDS = {"starts": "StartsTensor StartsTensorList", "ends": "EndsTensor EndsTensorList"}


class _Region(NamedTuple):
    starts: Shape
    steps: tuple[int, ...]
    shape: Shape
    indexed: frozenset[int]
    """The axes of which one entry is picked, and which the part does not show."""

    @property
    def visible_shape(self) -> Shape:
        return tuple(size for axis, size in enumerate(self.shape) if axis not in self.indexed)


def _region(
    g: Lowering,
    x: Tensor,
    axes: Sequence[int],
    starts: Sequence[Size],
    ends: Sequence[Size],
    steps: Sequence[int],
    decreased: Sequence[int] | None,
) -> _Region:
    if not len(axes) == len(starts) == len(ends) == len(steps):
        raise ModelError(f"it has {len(axes)} axes for {len(starts)} starts, {len(ends)} ends and {len(steps)} steps")
    g.require(all(steps), "a step is zero")
    indexed = frozenset(g.axis(axis, x.rank) for axis in decreased or [])
    firsts: list[Size] = [0] * x.rank
    strides, counts = [1] * x.rank, list(x.shape)
    for stored, start, end, step in zip(axes, starts, ends, steps):
        axis = g.axis(stored, x.rank)
        size = x.shape[axis]
        if axis in indexed:
            # The end adds nothing here, and is even wrong for an index of -1 that a run computes.
            firsts[axis], counts[axis] = choose(start < 0, start + size, start), 1
        else:
            (firsts[axis], counts[axis]), strides[axis] = slice_range(size, start, end, step), step
    return _Region(tuple(firsts), tuple(strides), tuple(counts), indexed)


def _read(g: Lowering, x: Tensor, region: _Region) -> Tensor:
    whole = same_shape(region.shape, x.shape) and all(same(start, 0) for start in region.starts)
    part = x if whole and set(region.steps) <= {1} else g.emit(Slice(region.starts, region.steps, region.shape), x)
    return g.reshape(part, region.visible_shape or ((1,) if g.written_before(2, 5) else ()))


@operator("slice", inputs=["Input"], pir="slice(x, starts, ends)", aliases=_BOUNDS, ignores="infer_flags")
def slice_(
    g: Lowering, x: Sequences, *, axes: list[int], starts: list[Size], ends: list[Size], decrease_axis: list[int] | None
) -> Sequences:
    """`x[start:end]` along each of `axes`, by Python's rules. Those in `decrease_axis` are indexed, and dropped.

    Where no axis is left, files from before Paddle 2.5 give a vector of one. Offsets survive unless `axes` starts
    with 0.
    """
    part = _read(g, x.data, _region(g, x.data, axes, starts, ends, [1] * len(axes), decrease_axis))
    return Sequences(part, x.offsets if axes and axes[0] != 0 and part.rank else ())
