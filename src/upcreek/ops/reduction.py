"""Operators that combine or order the elements along axes. Reduced axes stay, with size 1."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from upcreek.ir import Array, DType, Node, Op, Permutation, Require, Size, Type, Value, prod
from upcreek.ops.indexing import INT64, share_among_extremes, share_among_factors, ungather
from upcreek.ops.movement import numbers, with_size

if TYPE_CHECKING:
    from upcreek.ops.builder import Builder


def extreme(kind: str, dtype: DType) -> Any:
    """The element that changes no "max", or no "min"."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if kind == "max" else np.iinfo(dtype).max
    return kind != "max" if dtype.kind == "b" else -np.inf if kind == "max" else np.inf


def require_floats(require: Require, *values: Value) -> None:
    for value in values:
        require(value.dtype.kind == "f", "it takes floats, not {}", value.dtype)
        require(value.dtype == values[0].dtype, "it cannot mix {} and {}", values[0].dtype, value.dtype)


def moved_axes(axes: tuple[int, ...], permutation: Permutation) -> tuple[int, ...]:
    return tuple(sorted(permutation.index(axis) for axis in axes))


@dataclass(frozen=True)
class AlongAxis(Op):
    """The base of operators that treat each line along one axis alone."""

    axis: int

    def permuted(self, permutation: Permutation) -> Op:
        return replace(self, axis=permutation.index(self.axis))


@dataclass(frozen=True)
class Reduce(Op):
    """Combines the elements along rising `axes`. Of no elements, the mean is NaN and the others are neutral."""

    kind: Literal["sum", "mean", "prod", "max", "min"]
    axes: tuple[int, ...]

    def infer(self, require: Require, x: Value) -> Type:
        kinds = {"sum": "iufc", "prod": "iufc", "mean": "fc"}.get(self.kind, "biuf")
        require(x.dtype.kind in kinds, "{} does not take {}", self.kind, x.dtype)
        return Type(x.dtype, tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape)))

    def compute(self, x: Array) -> Array:
        if self.kind in ("max", "min"):
            return getattr(np, self.kind)(x, self.axes, keepdims=True, initial=extreme(self.kind, x.dtype))
        wide = np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
        total: Any = (np.prod if self.kind == "prod" else np.sum)(x, self.axes, dtype=wide, keepdims=True)
        return total / math.prod(x.shape[axis] for axis in self.axes) if self.kind == "mean" else total

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        (x,) = node.inputs
        if self.kind in ("sum", "mean"):
            return [g.expand(dy if self.kind == "sum" else dy / prod(x.shape[axis] for axis in self.axes), x.shape)]
        share = share_among_factors if self.kind == "prod" else share_among_extremes
        return share(g, node, dy, [x], partial(g.emit, Reduce("sum", self.axes)), lambda result: [result])

    def fold_sizes(self, x: Array) -> Array | None:
        return getattr(np, self.kind)(x, self.axes, keepdims=True) if self.kind in ("sum", "prod") else None

    def permuted(self, permutation: Permutation) -> Op:
        return replace(self, axes=moved_axes(self.axes, permutation))


@dataclass(frozen=True)
class ArgReduce(AlongAxis):
    """The position of the first largest, or smallest, element. A NaN beats any number."""

    kind: Literal["max", "min"]

    def infer(self, require: Require, x: Value) -> Type:
        require(x.shape[self.axis] > 0, "axis {} of {} is empty", self.axis, x.shape)
        return Type(INT64, with_size(x.shape, self.axis, 1))

    def compute(self, x: Array) -> Array:
        return (np.argmax if self.kind == "max" else np.argmin)(x, self.axis, keepdims=True)


@dataclass(frozen=True)
class Sort(AlongAxis):
    """The first `count` elements in order, and their positions. Equal ones keep their order; NaN is largest."""

    count: Size
    descending: bool = False

    def infer(self, require: Require, x: Value) -> list[Type]:
        for within in (self.count >= 0, self.count <= x.shape[self.axis]):
            require(within, "cannot take {} elements along axis {} of {}", self.count, self.axis, x.shape)
        shape = with_size(x.shape, self.axis, self.count)
        return [Type(x.dtype, shape), Type(INT64, shape)]

    def compute(self, x: Array) -> list[Array]:
        if self.descending:
            backwards = np.argsort(np.flip(x, self.axis), self.axis, kind="stable")
            order = x.shape[self.axis] - 1 - np.flip(backwards, self.axis)
        else:
            order = np.argsort(x, self.axis, kind="stable")
        order = np.take(order, np.arange(*numbers([self.count])), self.axis)
        return [np.take_along_axis(x, order, self.axis), order]

    def gradient(self, g: Builder, node: Node, dy: Value, _: None) -> list[Value]:
        (x,) = node.inputs
        positions = g.flat_index(g.coordinates_along(node.outputs[1], self.axis), x.shape)
        return [g.reshape(ungather(g, dy, positions, 0, x.size), x.shape)]


@dataclass(frozen=True)
class Cumsum(AlongAxis):
    """Running sums, in the input's element type. `exclusive` leaves each element out of its own sum."""

    exclusive: bool = False
    reverse: bool = False

    def infer(self, require: Require, x: Value) -> Type:
        require(x.dtype.kind in "iufc", "it does not take {}", x.dtype)
        return x.type

    def compute(self, x: Array) -> Array:
        result = np.zeros(x.shape, x.dtype)
        step = -1 if self.reverse else 1
        source, target = (np.moveaxis(array, self.axis, 0)[::step] for array in (x, result))
        # Shifted, not subtracted: taking an element back out of its sum would lose the small ones before it.
        if self.exclusive:
            source, target = source[:-1], target[1:]
        np.cumsum(source, 0, x.dtype, out=target)
        return result

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        return [g.emit(replace(self, reverse=not self.reverse), dy)]


@dataclass(frozen=True)
class Softmax(AlongAxis):
    """Exponentials that sum to one along the axis, or with `log` their logarithms."""

    log: bool = False

    def infer(self, require: Require, x: Value) -> Type:
        require_floats(require, x)
        return x.type

    def compute(self, x: Array) -> Array:
        shifted = x - x.max(self.axis, keepdims=True, initial=-np.inf)
        powers = np.exp(shifted)
        total = powers.sum(self.axis, np.float64, keepdims=True).astype(x.dtype)
        return shifted - np.log(total) if self.log else powers / total

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        y, total = node.output, partial(g.emit, Reduce("sum", (self.axis,)))
        return [dy - g.apply("exp", y) * total(dy) if self.log else y * (dy - total(dy * y))]


@dataclass(frozen=True)
class Normalize(Op):
    """`(x - mean) / sqrt(variance + epsilon)` over rising `axes`: the heart of layer, group and instance norm."""

    axes: tuple[int, ...]
    epsilon: float

    def infer(self, require: Require, x: Value) -> Type:
        require_floats(require, x)
        return x.type

    def compute(self, x: Array) -> Array:
        mean = Reduce("mean", self.axes).compute
        centred = x - mean(x)
        return centred / np.sqrt(mean(centred * centred) + self.epsilon)

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        x, y, mean = node.inputs[0], node.output, partial(g.emit, Reduce("mean", self.axes))
        centred = x - mean(x)
        return [(dy - mean(dy) - y * mean(dy * y)) / g.apply("sqrt", mean(centred * centred) + self.epsilon)]

    def permuted(self, permutation: Permutation) -> Op:
        return replace(self, axes=moved_axes(self.axes, permutation))
