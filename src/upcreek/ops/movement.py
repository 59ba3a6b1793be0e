"""Operators that rearrange elements in a pattern that the sizes alone give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from upcreek.ir import Array, Node, Op, Permutation, Require, Shape, Size, Type, Value, prod, same
from upcreek.ir.sizes import both, choose, either, prefix_sums

if TYPE_CHECKING:
    from upcreek.ops.builder import Builder

Item = TypeVar("Item")


def permute(items: Sequence[Item], permutation: Sequence[int]) -> tuple[Item, ...]:
    return tuple(items[axis] for axis in permutation)


def invert(permutation: Sequence[int]) -> Permutation:
    return tuple(permutation.index(axis) for axis in range(len(permutation)))


def with_size(shape: Shape, axis: int, *sizes: Size) -> Shape:
    """A shape with `sizes` in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def sum_to(g: Builder, dy: Value, shape: Shape) -> Value:
    """Undo the broadcasting of an operand of `shape`, a scalar or of `dy`'s rank, by summing where it was repeated."""
    repeated = [axis for axis in range(dy.rank) if not shape or same(shape[axis], 1)]
    return g.reshape(g.reduce("sum", dy, repeated, keep=True), shape)


@dataclass(frozen=True)
class Reshape(Op):
    """The same elements in row-major order, under another shape."""

    shape: Shape

    moves_elements = True

    def infer(self, require: Require, x: Value) -> Type:
        for size in self.shape:
            require(size >= 0, "cannot reshape {} to {}", x.shape, self.shape)
        require(x.size == prod(self.shape), "cannot reshape {} to {}", x.shape, self.shape)
        return Type(x.dtype, self.shape)

    def compute(self, x: Array) -> Array:
        return x.reshape(numbers(self.shape))

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        return [g.reshape(dy, node.inputs[0].shape)]


@dataclass(frozen=True)
class Transpose(Op):
    """Axis `i` of the output is axis `permutation[i]` of the input."""

    permutation: Permutation

    moves_elements = True

    def infer(self, require: Require, x: Value) -> Type:
        valid = sorted(self.permutation) == list(range(x.rank))
        require(valid, "{} is not an order of the axes of {}", self.permutation, x.shape)
        return Type(x.dtype, permute(x.shape, self.permutation))

    def compute(self, x: Array) -> Array:
        return x.transpose(self.permutation)

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        return [g.transpose(dy, invert(self.permutation))]


@dataclass(frozen=True)
class Expand(Op):
    """Repeats the axes of size 1 to fill `shape`, which has the input's rank. A symbolic size may turn out 1."""

    shape: Shape

    moves_elements = True

    def infer(self, require: Require, x: Value) -> Type:
        require(x.rank == len(self.shape), "cannot expand {} to {}", x.shape, self.shape)
        for have, want in zip(x.shape, self.shape):
            require(both(want >= 0, either(have == want, have == 1)), "cannot expand {} to {}", x.shape, self.shape)
        return Type(x.dtype, self.shape)

    def compute(self, x: Array) -> Array:
        return np.broadcast_to(x, numbers(self.shape))

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        shape = node.inputs[0].shape
        for axis, (have, want) in enumerate(zip(shape, self.shape)):
            if not (same(have, want) or same(have, 1)):
                # Only the run knows whether this axis was repeated, so the copies get an axis of their own.
                copies = choose(have == want, 1, want)
                dy = g.reduce("sum", g.reshape(dy, with_size(dy.shape, axis, copies, have)), [axis])
        return [sum_to(g, dy, shape)]

    def permuted(self, permutation: Permutation) -> Op:
        return Expand(permute(self.shape, permutation))


def _require_inside(require: Require, whole: Shape, starts: Shape, steps: Sequence[int], part: Shape) -> None:
    complaint = "the part {} at {} lies outside {}"
    require(len(whole) == len(starts) == len(steps) == len(part) and all(steps), complaint, part, starts, whole)
    for size, start, step, count in zip(whole, starts, steps, part):
        if not (same(size, count) and same(start, 0) and step == 1):
            last = start + (count - 1) * step
            low, high = (start, last) if step > 0 else (last, start)
            inside = either(count == 0, both(low >= 0, high < size))
            require(both(count >= 0, inside), complaint, part, starts, whole)


def _index(starts: Shape, steps: Sequence[int], shape: Shape) -> tuple[slice, ...]:
    ends = [start + count * step for start, step, count in zip(numbers(starts), steps, numbers(shape))]
    parts = zip(starts, ends, steps, shape)
    return tuple(slice(start, end if end >= 0 else None, step) if n else slice(0) for start, end, step, n in parts)


@dataclass(frozen=True)
class Slice(Op):
    """Along each axis, `shape` elements from `starts`, `steps` apart. A step may be negative."""

    starts: Shape
    steps: tuple[int, ...]
    shape: Shape

    moves_elements = True

    def infer(self, require: Require, x: Value) -> Type:
        _require_inside(require, x.shape, self.starts, self.steps, self.shape)
        return Type(x.dtype, self.shape)

    def compute(self, x: Array) -> Array:
        return x[_index(self.starts, self.steps, self.shape)]

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        return [g.emit(UpdateSlice(self.starts, self.steps), g.full(node.inputs[0].shape, 0, dy.dtype), dy)]

    def permuted(self, permutation: Permutation) -> Op:
        return Slice(*(permute(items, permutation) for items in self.attributes.values()))


@dataclass(frozen=True)
class UpdateSlice(Op):
    """A copy of `x` with `update` written where `Slice` would read it."""

    starts: Shape
    steps: tuple[int, ...]

    def infer(self, require: Require, x: Value, update: Value) -> Type:
        require(x.dtype == update.dtype, "cannot write {} into {}", update.dtype, x.dtype)
        _require_inside(require, x.shape, self.starts, self.steps, update.shape)
        return x.type

    def compute(self, x: Array, update: Array) -> Array:
        result = x.astype(np.result_type(x, update))
        result[_index(self.starts, self.steps, update.shape)] = update
        return result

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        written = node.inputs[1].shape
        return [g.emit(self, dy, g.full(written, 0, dy.dtype)), g.emit(Slice(self.starts, self.steps, written), dy)]

    def fold_sizes(self, x: Array, update: Array) -> Array:
        return self.compute(x, update)

    def permuted(self, permutation: Permutation) -> Op:
        return UpdateSlice(permute(self.starts, permutation), permute(self.steps, permutation))


@dataclass(frozen=True)
class Concat(Op):
    """Joins tensors along an axis. The other sizes agree, even those of empty tensors."""

    axis: int

    moves_elements = True

    def infer(self, require: Require, first: Value, *rest: Value) -> Type:
        for other in rest:
            require(other.dtype == first.dtype, "cannot join {} and {}", first.dtype, other.dtype)
            complaint = ("cannot join {} and {} along axis {}", first.shape, other.shape, self.axis)
            require(other.rank == first.rank, *complaint)
            for a, b in zip(with_size(first.shape, self.axis), with_size(other.shape, self.axis)):
                require(a == b, *complaint)
        total = prefix_sums(part.shape[self.axis] for part in (first, *rest))[-1]
        return Type(first.dtype, with_size(first.shape, self.axis, total))

    def compute(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        return g.split(dy, self.axis, [part.shape[self.axis] for part in node.inputs])

    def permuted(self, permutation: Permutation) -> Op:
        return Concat(permutation.index(self.axis))


@dataclass(frozen=True)
class Pad(Op):
    """Surrounds each axis with (before, after) copies of `value`."""

    pads: tuple[tuple[Size, Size], ...]
    value: float = 0

    def infer(self, require: Require, x: Value) -> Type:
        require(len(self.pads) == x.rank, "the padding {} does not suit {}", self.pads, x.shape)
        for before, after in self.pads:
            require(both(before >= 0, after >= 0), "the padding {} is negative", self.pads)
        return Type(x.dtype, tuple(before + size + after for size, (before, after) in zip(x.shape, self.pads)))

    def compute(self, x: Array) -> Array:
        return np.pad(x, [numbers(pair) for pair in self.pads], constant_values=self.value)

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        starts = tuple(before for before, _ in self.pads)
        return [g.emit(Slice(starts, (1,) * dy.rank, node.inputs[0].shape), dy)]

    def permuted(self, permutation: Permutation) -> Op:
        return replace(self, pads=permute(self.pads, permutation))


@dataclass(frozen=True)
class Iota(Op):
    """The int64 vector 0, 1, ..., size - 1."""

    size: Size

    def infer(self, require: Require) -> Type:
        require(self.size >= 0, "the length {} is negative", self.size)
        return Type(np.dtype(np.int64), (self.size,))

    def compute(self) -> Array:
        return np.arange(*numbers([self.size]), dtype=np.int64)


def numbers(sizes: Sequence[Size]) -> tuple[int, ...]:
    """The sizes of a resolved operator, or of a constant, which are all numbers."""
    assert all(isinstance(size, int) for size in sizes), sizes
    return tuple(sizes)  # type: ignore[arg-type]
