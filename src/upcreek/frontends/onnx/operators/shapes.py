"""Constants, sizes, and operators that rearrange elements."""

from __future__ import annotations

import numpy as np

from upcreek.errors import ModelError
from upcreek.formats.onnx.tensors import dtype_of
from upcreek.frontends.common.indices import diagonal_numbers
from upcreek.frontends.common.shapes import fill_around, pad_sources, resolve_shape, stepped_range, tiled
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Content, Lowering, choice
from upcreek.frontends.onnx.registry import operator
from upcreek.ir import Array, Size, prod, same
from upcreek.ir.sizes import ceil_divide, choose, either, maximum
from upcreek.ops.indexing import INT64
from upcreek.ops.movement import invert, permute

_TO_THE_END = (2**31 - 1, 2**63 - 1)


@operator("Identity")
def identity(g: Lowering, x: Content) -> Content:
    return x


@operator("Constant")
def constant(
    g: Lowering,
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    forms = [(value, None), (value_float, "f4"), (value_floats, "f4"), (value_int, "i8"), (value_ints, "i8")]
    given = [g.constant(elements, dtype) for elements, dtype in forms if elements is not None]
    if len(given) != 1:
        raise ModelError(f"it has {len(given)} values")
    return given[0]


@operator("ConstantOfShape")
def constant_of_shape(g: Lowering, shape: Tensor, *, value: Array | None = None) -> Tensor:
    element = g.constant(np.float32(0) if value is None else value)
    return g.full(g.sizes_of(shape), element, element.dtype)


@operator("Range", ignores="stash_type")
def range_(g: Lowering, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    return stepped_range(g, *(g.cast(g.scalar(x), start.dtype) for x in (start, limit, delta)))


@operator("EyeLike")
def eye_like(g: Lowering, x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    g.require(x.rank == 2, "it takes a matrix, not {}", x.shape)
    return g.cast(g.equal(diagonal_numbers(g, *x.shape), k), x.dtype if dtype is None else dtype_of(dtype))


@operator("Trilu")
def triangle(g: Lowering, x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    g.require(x.rank >= 2, "it takes matrices, not {}", x.shape)
    diagonal = g.constant(0, INT64) if k is None else g.scalar(g.indices(k))
    numbers = diagonal_numbers(g, *x.shape[-2:])
    return g.where(numbers >= diagonal if upper else numbers <= diagonal, x, 0)


@operator("Shape")
def shape_of(g: Lowering, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return g.sizes(x.shape[start:end])


@operator("Size")
def size_of(g: Lowering, x: Tensor) -> Tensor:
    return g.sizes(x.size)


@operator("Reshape")
def reshape(g: Lowering, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = resolve_shape(g, x.shape, g.sizes_of(shape), zero_keeps=not allowzero)
    if same(x.size, 1):
        # Our exports assert by such a Reshape, with the message as its name. Its result is a constant if it passes.
        for size in sizes:
            g.require(size == 1, "cannot reshape {} to {}, in the node {!r}", x.shape, sizes, g.node.name)
        sizes = (1,) * len(sizes)
    return g.reshape(x, sizes)


@operator("Flatten")
def flatten(g: Lowering, x: Tensor, *, axis: int) -> Tensor:
    g.require(abs(axis) <= x.rank, "axis {} is outside a tensor of {} axes", axis, x.rank)
    return g.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@operator("Squeeze")
def squeeze(g: Lowering, x: Tensor, axes: Tensor | None = None) -> Tensor:
    named = g.integers(axes) or [axis for axis, size in enumerate(x.shape) if g.decide(size == 1)]
    for axis in named:
        g.require(x.shape[g.axis(axis, x.rank)] == 1, "axis {} of {} does not have size 1", axis, x.shape)
    return g.squeeze(x, *named)


@operator("Unsqueeze")
def unsqueeze(g: Lowering, x: Tensor, axes: Tensor) -> Tensor:
    named, sizes = g.integers(axes), list(x.shape)
    for axis in sorted(g.axis(axis, x.rank + len(named)) for axis in named):
        sizes.insert(axis, 1)
    return g.reshape(x, sizes)


@operator("Transpose")
def transpose(g: Lowering, x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return g.transpose(x, range(x.rank)[::-1] if perm is None else perm)


@operator("Concat")
def concat(g: Lowering, *parts: Tensor, axis: int) -> Tensor:
    return g.concat(parts, axis)


@operator("Split", ignores="num_outputs")
def split(g: Lowering, x: Tensor, split: Tensor | None = None, *, axis: int) -> list[Tensor]:
    size, count = x.shape[g.axis(axis, x.rank)], len(g.node.outputs)
    if not (lengths := [] if split is None else g.sizes_of(split)):
        each = size // count if g.is_before(18) else ceil_divide(size, count)
        lengths = [each] * (count - 1) + [each if g.is_before(18) else size - each * (count - 1)]
    for fits in (len(lengths) == count, sum(lengths) == size):
        g.require(fits, "cannot split axis {} of {} into {} parts of {}", axis, x.shape, count, tuple(lengths))
    return g.split(x, axis, lengths)


@operator("Slice")
def slice_(
    g: Lowering, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    firsts, stops = g.sizes_of(starts), g.sizes_of(ends)
    cut, strides = g.integers(axes) or range(len(firsts)), g.integers(steps) or [1] * len(firsts)
    if not len(firsts) == len(stops) == len(cut) == len(strides) or not all(strides):
        raise ModelError("it needs a start, an end and a step other than 0 for each axis")
    for axis, start, stop, step in zip(cut, firsts, stops, strides):
        if step < 0 and (start >= -1) is not True:
            start = maximum(start, -x.shape[g.axis(axis, x.rank)])
        # As in ONNX Runtime, the largest integer stands for the end in whichever direction the step goes.
        x = g.slice(x, axis, start, None if any(same(stop, end) for end in _TO_THE_END) else stop, step)
    return x


@operator("Expand")
def expand(g: Lowering, x: Tensor, shape: Tensor) -> Tensor:
    """Unlike the core operator, it also broadcasts the shape."""
    sizes = g.sizes_of(shape)
    x = g.with_rank(x, len(sizes))

    def common(have: Size, want: Size) -> Size:
        if same(have, 1) or same(have, want):
            return want
        if isinstance(have, int):
            g.require(either(want == have, want == 1), "cannot expand {} to {}", x.shape, tuple(sizes))
            return have
        return (have if g.decide(want == 1) else want) if g.should_guard(want) else choose(want == 1, have, want)

    return g.expand(x, list(map(common, x.shape, [1] * (x.rank - len(sizes)) + sizes)))


@operator("Tile")
def tile(g: Lowering, x: Tensor, repeats: Tensor) -> Tensor:
    return tiled(g, x, g.sizes_of(repeats))


@operator("Pad")
def pad(
    g: Lowering, x: Tensor, pads: Tensor, value: Tensor | None = None, axes: Tensor | None = None, *, mode: str
) -> Tensor:
    amounts, padded = g.sizes_of(pads), range(x.rank) if axes is None else g.integers(axes)
    g.require(len(amounts) == 2 * len(padded), "it needs {} paddings, not {}", 2 * len(padded), tuple(amounts))
    pairs = {g.axis(axis, x.rank): pair for axis, pair in zip(padded, zip(amounts, amounts[len(padded) :]))}
    source = choice("mode", mode, {"constant": None, "reflect": "reflect", "edge": "edge", "wrap": "circular"})
    if source is None:
        filler = g.scalar(g.cast(g.constant(0) if value is None else value, x.dtype))
        around = [pairs.get(axis, (0, 0)) for axis in range(x.rank)]
        return fill_around(g, x, around, filler if filler.constant is None else filler.constant.item())
    for axis, (before, after) in pairs.items():
        # A negative amount cuts before the other end is padded.
        cuts = maximum(-before, 0), maximum(-after, 0)
        x = g.part(x, axis, cuts[0], x.shape[axis] - sum(cuts))
        if not (same(before + cuts[0], 0) and same(after + cuts[1], 0)):
            x = g.gather(x, pad_sources(g, x.shape[axis], before + cuts[0], after + cuts[1], source), axis)
    return x


@operator("DepthToSpace", "SpaceToDepth")
def shuffle_pixels(g: Lowering, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    """The mode says whether a block's depth comes before its column and row in the channels, or after."""
    g.require(x.rank == 4 and 0 < blocksize < 1 << 16, "it cannot move blocks of {} in {}", blocksize, x.shape)
    (batch, channels, height, width), side = x.shape, blocksize
    order = choice("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    if g.node.type == "SpaceToDepth":
        blocks = g.reshape(x, (batch, channels, height // side, side, width // side, side))
        return g.reshape(g.transpose(blocks, order), (batch, channels * side * side, height // side, width // side))
    depth = channels // side**2
    blocks = g.reshape(x, permute((batch, depth, height, side, width, side), order))
    return g.reshape(g.transpose(blocks, invert(order)), (batch, depth, height * side, width * side))
