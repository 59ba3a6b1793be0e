"""Reading and writing regular parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from upcreek.errors import ModelError
from upcreek.frontends.common.indices import fit
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import with_offsets_of
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.constants import stored_tensor
from upcreek.frontends.paddle.operators.reshaping import unless_negative
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Shape, Size, prod, same, same_shape
from upcreek.ir.sizes import choose, maximum
from upcreek.ops import Scatter, Slice, UpdateSlice
from upcreek.ops.builder import slice_range
from upcreek.ops.movement import with_size

_BOUNDS = {"starts": "StartsTensor StartsTensorList", "ends": "EndsTensor EndsTensorList"}


class _Region(NamedTuple):
    starts: Shape
    steps: Shape
    shape: Shape
    indexed: frozenset[int]
    """The axes of which one entry is picked, and which the part does not show."""

    def covers(self, x: Tensor) -> bool:
        return (
            same_shape(self.shape, x.shape)
            and all(same(n, 0) for n in self.starts)
            and all(same(step, 1) for step in self.steps)
        )

    @property
    def fixed_steps(self) -> tuple[int, ...]:
        """With 1 for each step that only the run knows. The core slice cannot take those, so they become indices."""
        return tuple(step if isinstance(step, int) else 1 for step in self.steps)

    @property
    def indexed_by_run(self) -> list[int]:
        return [axis for axis, step in enumerate(self.steps) if not isinstance(step, int)]

    def indices(self, g: Lowering, axis: int) -> Tensor:
        return g.iota(self.shape[axis]) * self.steps[axis] + self.starts[axis]

    @property
    def visible_shape(self) -> Shape:
        return tuple(size for axis, size in enumerate(self.shape) if axis not in self.indexed)


def _region(
    g: Lowering,
    x: Tensor,
    axes: Sequence[int],
    starts: Sequence[Size],
    ends: Sequence[Size],
    steps: Sequence[Size],
    decreased: Sequence[int] | None,
) -> _Region:
    if not len(axes) == len(starts) == len(ends) == len(steps):
        raise ModelError(f"it has {len(axes)} axes for {len(starts)} starts, {len(ends)} ends and {len(steps)} steps")
    for step in steps:
        g.require(step != 0, "a step is zero")
    indexed = frozenset(g.axis(axis, x.rank) for axis in decreased or [])
    firsts: list[Size] = [0] * x.rank
    strides: list[Size] = [1] * x.rank
    counts = list(x.shape)
    for stored, start, end, step in zip(axes, starts, ends, steps):
        axis = g.axis(stored, x.rank)
        size = x.shape[axis]
        if axis in indexed:
            # The end adds nothing here, and is even wrong for an index of -1 that a run computes.
            firsts[axis], counts[axis] = choose(start < 0, start + size, start), 1
        else:
            (firsts[axis], counts[axis]), strides[axis] = _range(g, size, start, end, step), step
    return _Region(tuple(firsts), tuple(strides), tuple(counts), indexed)


def _range(g: Lowering, size: Size, start: Size, end: Size, step: Size) -> tuple[Size, Size]:
    """The first index, and the number of indices."""
    backward_end = _old_backward_end(g, size, end) if g.written_before(3) else end
    # Paddle 1 steps forward from the end of a backward slice, and reverses what it finds.
    counts_from_end = g.written_before(2) and g.spelling == "strided_slice" and g.program.format != "Lite"
    if isinstance(step, int) and not (counts_from_end and step < -1):
        return slice_range(size, start, end if step > 0 else backward_end, step)
    ways = zip(slice_range(size, start, end), slice_range(size, start, backward_end, -1))
    first, span = (choose(step > 0, forward, backward) for forward, backward in ways)
    stride = maximum(maximum(step, -step), 1)
    skipped = choose(step < 0, maximum(span - 1, 0) % stride, 0) if counts_from_end else 0
    return first - skipped, maximum((span - 1) // stride + 1, 0)


def _old_backward_end(g: Lowering, size: Size, end: Size) -> Size | None:
    """What the end of a backward slice meant before Paddle 3, by Python's rules."""
    if same(end, -1):
        return None
    # From 2.3 on, an end before the front of the axis stops `strided_slice` short of index 0.
    stops_short = g.spelling == "strided_slice" and not g.written_before(2, 3)
    return choose(end == -1, -size - 1, choose(end < 0, maximum(end + size, 0), end) if stops_short else end)


def _read(g: Lowering, x: Tensor, region: _Region) -> Tensor:
    starts = region.starts
    for axis in region.indexed_by_run:
        x, starts = g.gather(x, region.indices(g, axis), axis), with_size(starts, axis, 0)
    region = region._replace(starts=starts, steps=region.fixed_steps)
    part = x if region.covers(x) else g.emit(Slice(starts, region.fixed_steps, region.shape), x)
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
    return with_offsets_of(x, part, when=any(axes[:1]))


@operator(
    "strided_slice",
    inputs=["Input"],
    pir="strided_slice(x, starts, ends, strides)",
    aliases={**_BOUNDS, "strides": "StridesTensor StridesTensorList"},
    ignores="infer_flags",
    offsets="x",
)
def strided_slice(
    g: Lowering,
    x: Tensor,
    *,
    axes: list[int],
    starts: list[Size],
    ends: list[Size],
    strides: list[Size],
    decrease_axis: list[int] | None,
) -> Tensor:
    """`x[start:end:stride]` along each of `axes`. Those in `decrease_axis` are indexed, and dropped.

    In files from before Paddle 3, an end of -1 with a negative stride runs through index 0.
    """
    return _read(g, x, _region(g, x, axes, starts, ends, strides, decrease_axis))


@operator(
    "crop",
    "crop_tensor",
    inputs=["X", "Y"],
    pir="crop(x, shape, offsets)",
    aliases={"shape": "ShapeTensor Shape", "offsets": "OffsetsTensor Offsets"},
)
def crop(
    g: Lowering, x: Sequences, like: Tensor | None, *, shape: list[Size] | None, offsets: list[Size] | None
) -> Sequences:
    """The part that starts at `offsets` and has `shape`, or that of a second input. A size of -1 takes the rest."""
    whole, rank = x.data.shape, x.data.rank
    starts = tuple(offsets or [0] * rank)
    sizes = tuple(shape or [-1] * rank) if like is None else like.shape
    g.require(len(starts) == len(sizes) == rank, "cannot crop {} at {} from {}", sizes, starts, whole)
    counts = (unless_negative(g, count, size - start) for count, size, start in zip(sizes, whole, starts))
    part = _read(g, x.data, _Region(starts, (1,) * rank, tuple(counts), frozenset()))
    return with_offsets_of(x, part, when=not g.written_before(2))


@operator(
    "set_value",
    inputs=["Input", "ValueTensor"],
    pir=["set_value(x, starts, ends, steps)", "set_value_with_tensor(x, value, starts, ends, steps)"],
    aliases={
        **_BOUNDS,
        "steps": "StepsTensorList",
        "values": "bool_values fp16_values fp32_values fp64_values int32_values int64_values",
    },
    ignores="dtype",
)
def set_value(
    g: Lowering,
    x: Tensor,
    value: Tensor | None,
    *,
    axes: list[int],
    starts: list[Size] | None,
    ends: list[Size] | None,
    steps: list[Size] | None,
    decrease_axes: list[int] | None,
    none_axes: list[int] | None,
    values: Any = (),
    shape: list[int] | None,
) -> Tensor:
    """`x[start:end:step] = value` along each of `axes`. The value, a tensor or stored `values`, broadcasts to the part.

    The part lacks `decrease_axes`, and has an axis of size 1 before each of `none_axes`.
    """
    region = _region(g, x, axes, starts or [], ends or [], steps or [1] * len(axes), decrease_axes)
    if any(same(count, 0) for count in region.shape):
        return x
    if value is None:
        value = stored_tensor(g, values, shape or [], x.dtype)
    seen: list[Size] = []
    for axis in range(x.rank + 1):
        seen += [1] * (none_axes or []).count(axis)
        seen += [] if axis in region.indexed else region.shape[axis : axis + 1]
    update = g.reshape(fit(g, value, x.dtype, seen), region.shape)
    if not region.indexed_by_run:
        return update if region.covers(x) else g.emit(UpdateSlice(region.starts, region.fixed_steps), x, update)
    # The axes after the last that is sliced move as whole rows.
    rank = 1 + max(g.axis(axis, x.rank) for axis in axes)
    coordinates = [g.reshape(region.indices(g, a), with_size((1,) * rank, a, region.shape[a])) for a in range(rank)]
    rows, width = g.flatten(g.flat_index(coordinates, x.shape[:rank])), prod(x.shape[rank:])
    matrix, updates = g.reshape(x, (prod(x.shape[:rank]), width)), g.reshape(update, (rows.size, width))
    return g.reshape(g.emit(Scatter(), matrix, rows, updates), x.shape)
