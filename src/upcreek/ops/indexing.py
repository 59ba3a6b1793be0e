"""Operators whose pattern of access, or whose output's size, depends on data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from upcreek.errors import InputError
from upcreek.ir import Array, Op, Require, Symbol, Type, Value
from upcreek.ops.movement import with_size

INT64 = np.dtype(np.int64)


def _check_indices(indices: Array, size: int) -> None:
    outside = (indices < 0) | (indices >= size)
    if outside.any():
        raise InputError(f"the index {indices[outside].flat[0]} is outside [0, {size})")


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

    def fold_sizes(self, x: Array, indices: Array) -> Array | None:
        return None if indices.dtype == object else self.compute(x, indices)


@dataclass(frozen=True)
class Scatter(Op):
    """A copy of `x` where, one after another, row `indices[i]` is combined with row `i` of `updates`."""

    combine: Literal["assign", "add", "multiply", "maximum", "minimum"] = "assign"

    def infer(self, require: Require, x: Value, indices: Value, updates: Value) -> Type:
        require(indices.dtype == INT64 and indices.rank == 1, "indices must be a vector of integers, not {}", indices)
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
