"""Reading and writing by index. A negative index counts from the end; one out of range is an error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from upcreek.frontends.common.values import Tensor
from upcreek.ir import DType, Size, prod
from upcreek.ops import Builder, Scatter, SearchSorted


def from_front(g: Builder, indices: Tensor, size: Size) -> Tensor:
    """Int64 indices in which the negative ones have been counted from the end."""
    indices = g.indices(indices)
    return g.where(indices < 0, indices + size, indices)


def split_coordinates(g: Builder, index: Tensor, shape: Sequence[Size]) -> list[Tensor]:
    """One tensor for each of the coordinates that the last axis of `index` holds."""
    g.require(index.rank > 0, "the indices cannot be a scalar")
    count = g.pin(index.shape[-1])
    g.require(count <= len(shape), "{} coordinates are too many for {}", count, tuple(shape))
    return [from_front(g, g.squeeze(g.part(index, -1, axis, 1), -1), shape[axis]) for axis in range(count)]


def coordinates_along(g: Builder, x: Tensor, index: Tensor, axis: int) -> list[Tensor]:
    """The coordinates in `x` that are `index` on one axis, and each index's own on the others."""
    g.require(index.rank == x.rank, "the indices {} and the input {} differ in rank", index.shape, x.shape)
    return g.coordinates_along(from_front(g, index, x.shape[g.axis(axis, x.rank)]), axis)


def fit(g: Builder, value: Tensor, dtype: DType, shape: Sequence[Size]) -> Tensor:
    """A value made ready to be assigned to a part of a tensor. It may have more leading axes, of size 1."""
    spare = max(value.rank - len(shape), 0)
    for size in value.shape[:spare]:
        g.require(size == 1, "cannot write {} into a part of shape {}", value.shape, tuple(shape))
    return g.expand(g.reshape(g.cast(value, dtype), value.shape[spare:]), shape)


def write_at(g: Builder, x: Tensor, positions: Tensor, axes: int, updates: Tensor, combine: Any) -> Tensor:
    """Combine `updates` with the parts of `x` at row-major `positions` in its first `axes` axes."""
    part = x.shape[axes:]
    updates = g.reshape(fit(g, updates, x.dtype, (*positions.shape, *part)), (positions.size, *part))
    rows = g.reshape(x, (prod(x.shape[:axes]), *part))
    return g.reshape(g.emit(Scatter(combine), rows, g.flatten(positions), updates), x.shape)


def scatter_nd(g: Builder, x: Tensor, index: Tensor, updates: Tensor, combine: Any) -> Tensor:
    """Combine `updates` with the parts of `x` at the coordinates that the last axis of `index` holds."""
    coordinates = split_coordinates(g, index, x.shape)
    positions = g.expand(positions_in(g, x, coordinates), index.shape[:-1])
    return write_at(g, x, positions, len(coordinates), updates, combine)


def positions_in(g: Builder, x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    return g.flat_index(coordinates, x.shape[: len(coordinates)])


def true_coordinates(g: Builder, mask: Tensor) -> list[Tensor]:
    """For each axis, a vector of the coordinates of the elements that are not zero."""
    positions, coordinates = g.nonzero(mask), []
    for size in mask.shape[:0:-1]:
        coordinates.append(positions % size)
        positions = positions // size
    return [positions, *coordinates[::-1]] if mask.rank else []


def diagonal_numbers(g: Builder, rows: Size, columns: Size) -> Tensor:
    """For each element of a matrix, how far it lies above the main diagonal."""
    return g.iota(columns, axis=1, rank=2) - g.iota(rows, axis=0, rank=2)


def first_of_each_group(g: Builder, groups: Tensor, limit: Size) -> Tensor:
    """The positions of the first `limit` rows of each group. `groups` has each row's group, and must be sorted."""
    return g.nonzero(g.iota(groups.size) - g.emit(SearchSorted(), groups, groups) < limit)


def gather_along(g: Builder, x: Tensor, index: Tensor, axis: int) -> Tensor:
    """NumPy's `take_along_axis`, for indices that are not negative. Any axes that `index` lacks are taken whole."""
    return g.gather_nd(x, g.coordinates_along(index, axis))
