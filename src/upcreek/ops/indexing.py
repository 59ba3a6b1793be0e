"""Operators whose pattern of access, or whose output's size, depends on data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from upcreek.errors import InputError
from upcreek.ir import Array, Node, Op, Require, Size, Symbol, Type, Value
from upcreek.ops.movement import with_size

if TYPE_CHECKING:
    from upcreek.ops.builder import Builder

INT64 = np.dtype(np.int64)
OUTSIDE = "the index {} is outside [0, {})"


def _check_indices(indices: Array, size: int) -> None:
    outside = (indices < 0) | (indices >= size)
    if outside.any():
        raise InputError(OUTSIDE.format(indices[outside].flat[0], size))


def ungather(g: Builder, picked: Value, indices: Value, axis: int, size: Size) -> Value:
    """The transpose of `Gather`: add each picked entry back at its index, along an axis of `size`."""
    listed = g.reshape(picked, (*picked.shape[:axis], indices.size, *picked.shape[axis + indices.rank :]))
    rows = g.move_axis(listed, axis, 0)
    zeros = g.full(with_size(rows.shape, 0, size), 0, rows.dtype)
    return g.move_axis(g.emit(Scatter("add"), zeros, g.flatten(indices), rows), 0, axis)


def share_among_extremes(
    g: Builder, node: Node, dy: Value, parts: Sequence[Value], total: Callable[..., Value], back: Callable[[Value], Any]
) -> list[Value]:
    """The gradient of a node's maximum or minimum of the elements of `parts`. Ties share it equally, as in Paddle 3.

    `total` sums tensors like the parts as the node combines them; `back` spreads a result to each part's elements.
    """
    hits = [g.cast(g.equal(part, extreme), dy.dtype) for part, extreme in zip(parts, back(node.output))]
    return [hit * share for hit, share in zip(hits, back(dy / g.maximum(total(*hits), 1)))]


def share_among_factors(
    g: Builder, node: Node, dy: Value, parts: Sequence[Value], total: Callable[..., Value], back: Callable[[Value], Any]
) -> list[Value]:
    """The same for the node's product. Zeros are counted apart, since it cannot be divided by them."""
    zeros = [g.cast(g.equal(part, 0), dy.dtype) for part in parts]
    nonzero = {part: part + zero for part, zero in zip(parts, zeros)}
    product = dy * g.emit(node.op, *(nonzero.get(value, value) for value in node.inputs))
    sides = zip(parts, zeros, back(total(*zeros)), back(product))
    return [g.where(count > zero, 0, whole / nonzero[part]) for part, zero, count, whole in sides]


@dataclass(frozen=True)
class Gather(Op):
    """Picks entries along an axis, which the shape of `indices` replaces. An index outside it is an InputError."""

    axis: int

    def infer(self, require: Require, x: Value, indices: Value) -> Type:
        require(indices.dtype == INT64, "indices must be integers, not {}", indices.dtype)
        return Type(x.dtype, with_size(x.shape, self.axis, *indices.shape))

    def compute(self, x: Array, indices: Array) -> Array:
        _check_indices(indices, x.shape[self.axis])
        return np.take(x, indices, self.axis)

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value | None]:
        x, indices = node.inputs
        return [ungather(g, dy, indices, self.axis, x.shape[self.axis]), None]

    def fold_sizes(self, x: Array, indices: Array) -> Array | None:
        return None if indices.dtype == object else self.compute(x, indices)


@dataclass(frozen=True)
class Scatter(Op):
    """A copy of `x` where, one after another, row `indices[i]` is combined with row `i` of `updates`."""

    combine: Literal["assign", "add", "multiply", "maximum", "minimum"] = "assign"

    def infer(self, require: Require, x: Value, indices: Value, updates: Value) -> Type:
        require(indices.dtype == INT64, "indices must be integers, not {}", indices.dtype)
        require(indices.rank == 1, "indices must be a vector of integers, not {}", indices)
        require(updates.dtype == x.dtype, "cannot write {} into {}", updates.dtype, x.dtype)
        wanted = (*indices.shape, *x.shape[1:])
        require(updates.rank == x.rank > 0, "the updates are {}, not {}", updates.shape, wanted)
        for have, want in zip(updates.shape, wanted):
            require(have == want, "the updates are {}, not {}", updates.shape, wanted)
        return x.type

    def compute(self, x: Array, indices: Array, updates: Array) -> Array:
        _check_indices(indices, len(x))
        result = x.copy()
        if self.combine == "assign":
            rows, from_end = np.unique(indices[::-1], return_index=True)
            result[rows] = updates[::-1][from_end]
        else:
            getattr(np, self.combine).at(result, indices, updates)
        return result

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value | None]:
        x, indices, updates = node.inputs

        def total(first: Value, rows: Value) -> Value:
            return g.emit(Scatter("add"), first, indices, rows)

        def back(result: Value) -> list[Value]:
            return [result, g.reshape(g.gather(result, indices), updates.shape)]

        if self.combine == "add":
            dx, dupdates = back(dy)
        elif self.combine == "assign":
            # Only the last update of a row reaches the output.
            turn = g.iota(indices.size, rank=x.rank)
            last = g.emit(self, g.full((x.shape[0], *turn.shape[1:]), -1, INT64), indices, turn)
            dx = g.where(last < 0, dy, 0)
            dupdates = g.where(g.equal(g.gather(last, indices), turn), g.gather(dy, indices), 0)
        else:
            share = share_among_factors if self.combine == "multiply" else share_among_extremes
            dx, dupdates = share(g, node, dy, [x, updates], total, back)
        return [dx, None, dupdates]


@dataclass(frozen=True)
class SearchSorted(Op):
    """For each of `values`, how many elements of the rising vector `edges` are less (or, with `right`, no more)."""

    right: bool = False

    def infer(self, require: Require, edges: Value, values: Value) -> Type:
        require(edges.rank == 1 and edges.dtype == values.dtype, "cannot look for {} in {}", values, edges)
        return Type(INT64, values.shape)

    def compute(self, edges: Array, values: Array) -> Array:
        return np.searchsorted(edges, values, "right" if self.right else "left")


@dataclass(frozen=True)
class NonZero(Op):
    """The positions of the true elements of a boolean vector."""

    count: Symbol = field(default_factory=Symbol)

    @property
    def defines(self) -> tuple[Symbol, ...]:
        return (self.count,)

    def infer(self, require: Require, mask: Value) -> Type:
        require(mask.dtype == bool and mask.rank == 1, "the mask must be a boolean vector, not {}", mask)
        return Type(INT64, (self.count.size,))

    def compute(self, mask: Array) -> Array:
        return np.flatnonzero(mask)


@dataclass(frozen=True)
class ReadSizes(Op):
    """Gives symbols the values of the elements of an int64 vector, so that sizes can depend on them."""

    targets: tuple[Symbol, ...]

    @property
    def defines(self) -> tuple[Symbol, ...]:
        return self.targets

    def infer(self, require: Require, x: Value) -> list[Type]:
        require(x.dtype == INT64 and x.rank == 1, "sizes must be a vector of integers, not {}", x)
        require(x.size == len(self.targets), "{} sizes are given, not {}", x.size, len(self.targets))
        return []

    def compute(self, x: Array) -> list[Array]:
        return []
