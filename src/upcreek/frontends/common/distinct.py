"""The distinct entries of a tensor."""

from __future__ import annotations

from typing import NamedTuple

from upcreek.frontends.common.values import Tensor
from upcreek.ir import prod
from upcreek.ops import Builder, Cumsum, Scatter, Sort
from upcreek.ops.indexing import INT64


class _Runs(NamedTuple):
    """The runs of equal rows in a matrix."""

    starts: Tensor
    lengths: Tensor
    labels: Tensor
    """For each row, the number of its run."""


def distinct(g: Builder, x: Tensor, axis: list[int] | None, *, is_sorted: bool) -> tuple[Tensor, ...]:
    """The distinct entries, where each first occurs, which of them each entry is, and their counts."""
    source, along, rows = entries_of(g, x, axis)
    order = _sorted_order(g, rows)
    starts, counts, labels = runs_of(g, g.gather(rows, order))
    firsts, labels = g.gather(order, starts), g.gather(labels, _inverse(g, order))
    if not is_sorted:
        firsts, by_occurrence = g.emit_all(Sort(0, firsts.size), firsts)
        counts, labels = g.gather(counts, by_occurrence), g.gather(_inverse(g, by_occurrence), labels)
    return g.gather(source, firsts, along), firsts, labels, counts


def runs_of(g: Builder, rows: Tensor) -> _Runs:
    position = g.iota(rows.shape[0])
    repeats = g.reduce("min", g.equal(rows, g.gather(rows, g.maximum(position - 1, 0))), [1])
    is_first = ~repeats | g.equal(position, 0)
    starts = g.nonzero(is_first)
    ends = g.part(g.concat([starts, g.sizes([position.size])], 0), 0, 1, starts.size)
    return _Runs(starts, ends - starts, g.emit(Cumsum(0), g.cast(is_first, INT64)) - 1)


def entries_of(g: Builder, x: Tensor, axis: list[int] | None) -> tuple[Tensor, int, Tensor]:
    """The tensor to pick from, the axis to pick along, and a matrix with a row for each entry on that axis."""
    source, along = (x, axis[0]) if axis else (g.flatten(x), 0)
    count, *rest = (moved := g.move_axis(source, along, 0)).shape
    return source, along, g.reshape(moved, [count, prod(rest)])


def _sorted_order(g: Builder, rows: Tensor) -> Tensor:
    """The positions of the rows in dictionary order: stable sorts, from the last column to the first."""
    order = g.iota(rows.shape[0])
    for column in reversed(range(g.pin(rows.shape[1]))):
        keys = g.gather(g.flatten(g.part(rows, 1, column, 1)), order)
        order = g.gather(order, g.emit_all(Sort(0, keys.size), keys)[1])
    return order


def _inverse(g: Builder, order: Tensor) -> Tensor:
    return g.emit(Scatter(), order, order, g.iota(order.size))
