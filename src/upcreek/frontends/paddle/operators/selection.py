"""Operators whose result has as many entries as the data decides."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.frontends.paddle.values import Tensor
from upcreek.ir import DType, Size, prod
from upcreek.ir.sizes import maximum
from upcreek.ops import Cumsum, Scatter, Sort
from upcreek.ops.indexing import INT64


def true_coordinates(g: Lowering, mask: Tensor) -> list[Tensor]:
    """For each axis, a vector of the coordinates of the elements that are not zero."""
    positions, coordinates = g.nonzero(mask), []
    for size in mask.shape[:0:-1]:
        coordinates.append(positions % size)
        positions = positions // size
    return [positions, *coordinates[::-1]] if mask.rank else []


@operator("where_index", inputs=["Condition"], pir="nonzero")
def nonzero(g: Lowering, x: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, one row for each, in row-major order."""
    return g.stack(true_coordinates(g, x), 1) if x.rank else g.full([g.nonzero(x).size, 0], 0, INT64)


@operator("masked_select", inputs=["X", "Mask"], outputs=["Y"], pir="masked_select")
def masked_select(g: Lowering, x: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask is true. The input and the mask broadcast together."""
    x, mask = g.broadcast(x, mask)
    return g.gather(g.flatten(x), g.nonzero(mask))


@operator("bincount", inputs=["X", "Weights"], pir="bincount(x, weights, minlength)")
def bincount(g: Lowering, x: Tensor, weights: Tensor | None, *, minlength: Size = 0) -> Tensor:
    """How often each number from 0 up occurs in a vector, in at least `minlength` bins; or the sum of its weights."""
    numbers = g.indices(x)
    if weights is None:
        weights = g.full(x.shape, 1, INT64)
    elif weights.dtype != np.float32:
        weights = g.cast(weights, np.float64)
    (largest,) = g.sizes_of(g.maximum(g.reduce("max", numbers), -1))
    empty = g.full([maximum(maximum(largest + 1, minlength), 0)], 0, weights.dtype)
    return g.emit(Scatter("add"), empty, numbers, weights)


class _Runs(NamedTuple):
    """The runs of equal rows in a matrix."""

    starts: Tensor
    lengths: Tensor
    labels: Tensor
    """For each row, the number of its run."""


def _runs(g: Lowering, rows: Tensor) -> _Runs:
    position = g.iota(rows.shape[0])
    repeats = g.reduce("min", g.equal(rows, g.gather(rows, g.maximum(position - 1, 0))), [1])
    is_first = ~repeats | g.equal(position, 0)
    starts = g.nonzero(is_first)
    ends = g.part(g.concat([starts, g.sizes([position.size])], 0), 0, 1, starts.size)
    return _Runs(starts, ends - starts, g.emit(Cumsum(0), g.cast(is_first, INT64)) - 1)


def _entries(g: Lowering, x: Tensor, axis: list[int] | None) -> tuple[Tensor, int, Tensor]:
    """The tensor to pick from, the axis to pick along, and a matrix with a row for each entry on that axis."""
    source, along = (x, axis[0]) if axis else (g.flatten(x), 0)
    count, *rest = (moved := g.move_axis(source, along, 0)).shape
    return source, along, g.reshape(moved, [count, prod(rest)])


def _sorted_order(g: Lowering, rows: Tensor) -> Tensor:
    """The positions of the rows in dictionary order: stable sorts, from the last column to the first."""
    order = g.iota(rows.shape[0])
    for column in reversed(range(g.pin(rows.shape[1]))):
        keys = g.gather(g.flatten(g.part(rows, 1, column, 1)), order)
        order = g.gather(order, g.emit_all(Sort(0, keys.size), keys)[1])
    return order


def _inverse(g: Lowering, order: Tensor) -> Tensor:
    return g.emit(Scatter(), order, order, g.iota(order.size))


@operator(
    "unique",
    "unique_with_counts",
    outputs=["Out", "Indices", "Index", "Counts", "Count"],
    pir="unique -> Out, Indices, Index, Counts",
    ignores="return_index return_inverse return_counts",
)
def unique(
    g: Lowering, x: Tensor, *, axis: list[int] | None, dtype: DType = INT64, is_sorted: bool = False
) -> tuple[Tensor, ...]:
    """The distinct elements, or entries along `axis`; where each first occurs; which each entry is; and their counts.

    They rise in PIR and with `is_sorted`, and otherwise come in the order in which they first occur.
    """
    source, along, rows = _entries(g, x, axis)
    order = _sorted_order(g, rows)
    starts, counts, labels = _runs(g, g.gather(rows, order))
    firsts, labels = g.gather(order, starts), g.gather(labels, _inverse(g, order))
    if not (is_sorted or g.is_pir):
        firsts, by_occurrence = g.emit_all(Sort(0, firsts.size), firsts)
        counts, labels = g.gather(counts, by_occurrence), g.gather(_inverse(g, by_occurrence), labels)
    return g.gather(source, firsts, along), *(g.cast(numbers, dtype) for numbers in (firsts, labels, counts, counts))


@operator(
    "unique_consecutive",
    outputs=["Out", "Index", "Counts"],
    pir="unique_consecutive",
    ignores="return_inverse return_counts",
)
def unique_consecutive(g: Lowering, x: Tensor, *, axis: list[int] | None, dtype: DType = INT64) -> tuple[Tensor, ...]:
    """One of each run of equal elements, or entries along `axis`; the run of each entry; and the runs' lengths."""
    source, along, rows = _entries(g, x, axis)
    starts, lengths, labels = _runs(g, rows)
    return g.gather(source, starts, along), g.cast(labels, dtype), g.cast(lengths, dtype)
