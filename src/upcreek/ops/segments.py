"""Operators on packed rows: sequence `i` is the rows from `offsets[i]` up to `offsets[i + 1]`, and may be empty.

Offsets that do not rise from 0 to the number of rows are an InputError, in every back end.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from upcreek.errors import InputError
from upcreek.ir import Array, Node, Op, Require, Shape, Size, Type, Value
from upcreek.ops.builder import Builder
from upcreek.ops.indexing import INT64, SearchSorted
from upcreek.ops.reduction import extreme, require_floats

MISFIT = "the offsets must rise from 0 to the number of rows"


def count_sequences(require: Require, x: Value, offsets: Value) -> Size:
    """The type rule of packed rows and their offsets."""
    require(x.rank > 0, "a scalar has no rows")
    require(offsets.dtype == INT64 and offsets.rank == 1, "offsets must be a vector of integers, not {}", offsets)
    require(offsets.shape[0] > 0, MISFIT)
    return offsets.shape[0] - 1


def require_shape(require: Require, name: str, value: Value, shape: Shape) -> None:
    complaint = ("{} must have the shape {}, not {}", name, shape, value.shape)
    require(value.rank == len(shape), *complaint)
    for have, want in zip(value.shape, shape):
        require(have == want, *complaint)


def check_offsets(offsets: Array, rows: int) -> None:
    if offsets[0] != 0 or offsets[-1] != rows or (offsets[1:] < offsets[:-1]).any():
        raise InputError(f"{MISFIT}, which is {rows}")


def steps(offsets: Array, rows: int, reverse: bool = False) -> Iterator[tuple[Array, Array]]:
    """For each step in time, the sequences that have not yet ended and the row at which each of them is."""
    check_offsets(offsets, rows)
    lengths = np.diff(offsets)
    for step in range(lengths.max(initial=0)):
        running = np.flatnonzero(lengths > step)
        yield running, offsets[running + 1] - 1 - step if reverse else offsets[running] + step


def sequence_numbers(g: Builder, offsets: Value, rows: Size) -> Value:
    """For each row, the sequence that it belongs to."""
    return g.emit(SearchSorted(right=True), g.slice(offsets, 0, 1), g.iota(rows))


@dataclass(frozen=True)
class SegmentReduce(Op):
    """Combines the rows of each sequence: `x` [rows, ...] and `offsets` [sequences + 1] give [sequences, ...].

    As in `Reduce`, an empty sequence gives the neutral element, and the maximum is NaN if any element is.
    """

    kind: Literal["sum", "max"]

    def infer(self, require: Require, x: Value, offsets: Value) -> Type:
        require(x.dtype.kind in "iuf", "it does not take {}", x.dtype)
        return Type(x.dtype, (count_sequences(require, x, offsets), *x.shape[1:]))

    def compute(self, x: Array, offsets: Array) -> Array:
        check_offsets(offsets, len(x))
        shape, filled = (len(offsets) - 1, *x.shape[1:]), np.flatnonzero(np.diff(offsets))
        if self.kind == "sum":
            result = np.zeros(shape, x.dtype)
            result[filled] = np.add.reduceat(x, offsets[filled], dtype=np.float64 if x.dtype.kind == "f" else x.dtype)
        else:
            result = np.full(shape, extreme("max", x.dtype), x.dtype)
            result[filled] = np.maximum.reduceat(x, offsets[filled])
        return result

    def gradient(self, g: Builder, node: Node, cotangent: Value) -> list[Value | None]:
        x, offsets = node.inputs
        rows = x.shape[0]
        owners = sequence_numbers(g, offsets, rows)
        spread = g.gather(cotangent, owners)
        if self.kind == "sum":
            return [spread, None]
        # Of equal maxima the first takes all: a countdown makes it the largest.
        countdown = g.where(g.equal(x, g.gather(node.output, owners)), rows - g.iota(rows, rank=x.rank), 0)
        winners = g.gather(g.emit(self, countdown, offsets), owners)
        return [g.where(g.equal(countdown, winners), spread, 0), None]


@dataclass(frozen=True)
class Viterbi(Op):
    """The best path of tags through each sequence, under a linear-chain conditional random field.

    Inputs: `emissions` [rows, tags], `offsets`, `transitions` [tags, tags], `start` [tags] and `stop` [tags].
    Outputs: the int64 tag of each row, [rows], and each path's score, [sequences], which is 0 for an empty one.

        best[first, j] = start[j] + emissions[first, j]
        best[t, j]     = max over i of (best[t - 1, i] + transitions[i, j]) + emissions[t, j]
        score          = max over j of (best[last, j] + stop[j])

    The path follows those maxima back from the last row. Of equal ones, the lowest tag wins.
    """

    def infer(
        self, require: Require, emissions: Value, offsets: Value, transitions: Value, start: Value, stop: Value
    ) -> list[Type]:
        require_floats(require, emissions, transitions, start, stop)
        require(emissions.rank == 2, "the emissions must be a matrix, not {}", emissions.shape)
        rows, tags = emissions.shape
        require(tags > 0, "there are no tags")
        require_shape(require, "the transitions", transitions, (tags, tags))
        for scores in (start, stop):
            require_shape(require, "the start and stop scores", scores, (tags,))
        return [Type(INT64, (rows,)), Type(emissions.dtype, (count_sequences(require, emissions, offsets),))]

    def compute(self, emissions: Array, offsets: Array, transitions: Array, start: Array, stop: Array) -> list[Array]:
        schedule = list(steps(offsets, len(emissions)))
        best = np.zeros((len(offsets) - 1, len(start)), emissions.dtype)
        previous = np.zeros(emissions.shape, np.int64)
        for step, (running, rows) in enumerate(schedule):
            candidates = best[running, :, None] + transitions
            previous[rows] = candidates.argmax(1)
            best[running] = (candidates.max(1) if step else start) + emissions[rows]
        best += stop
        path, tags = np.zeros(len(emissions), np.int64), best.argmax(1)
        for running, rows in reversed(schedule):
            path[rows] = tags[running]
            tags[running] = previous[rows, tags[running]]
        return [path, np.where(np.diff(offsets) > 0, best.max(1), 0)]

    def gradient(self, g: Builder, node: Node, _: Value | None, cotangent: Value) -> list[Value | None]:
        """A score is the sum of what its path picks."""
        emissions, offsets = node.inputs[:2]
        rows, tags = emissions.shape
        owners, row = sequence_numbers(g, offsets, rows), g.iota(rows)
        picked = g.equal(g.unsqueeze(node.outputs[0], 1), g.iota(tags, axis=1, rank=2))
        shares = g.where(picked, g.unsqueeze(g.gather(cotangent, owners), 1), 0)
        is_first = g.unsqueeze(g.equal(row, g.gather(offsets, owners)), 1)
        is_last = g.unsqueeze(g.equal(row + 1, g.gather(offsets, owners + 1)), 1)
        before = g.cast(g.gather(picked, g.maximum(row - 1, 0)), emissions.dtype)
        moves = g.matmul(g.transpose(before, [1, 0]), g.where(is_first, 0, shares))
        return [shares, None, moves, *(g.reduce("sum", g.where(end, shares, 0), [0]) for end in (is_first, is_last))]
