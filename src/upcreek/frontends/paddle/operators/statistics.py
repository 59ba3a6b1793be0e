"""Histograms, modes, medians that skip NaN, and accuracy."""

from __future__ import annotations

from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.formulas import is_nan
from upcreek.frontends.common.indices import gather_along
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.arithmetic import divide
from upcreek.frontends.paddle.operators.reductions import at_least_vector, chosen_axes, drop_axes
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import prod
from upcreek.ops import ArgReduce, Cumsum, Scatter, Sort
from upcreek.ops.indexing import INT64


@operator("histogram", inputs=["X", "Weight"], pir="histogram", aliases={"low": "min", "high": "max"})
def histogram(
    g: Lowering,
    x: Tensor,
    weight: Tensor | None,
    *,
    bins: int = 100,
    low: float = 0,
    high: float = 0,
    density: bool = False,
) -> Tensor:
    """How many elements fall in each of `bins` equal bins from `low` to `high` or, if they are equal, over all data.

    Counts are int64. Sums of `weight` are float32, and so is the `density`, whose integral is 1.
    """
    if bins < 1 or low > high:
        raise ModelError(f"it cannot make {bins} bins from {low} to {high}")
    x = g.flatten(g.cast(x, INT64) if x.dtype.kind in "iu" else x)
    first, last = g.tensor(low, x.dtype), g.tensor(high, x.dtype)
    if first.constant == last.constant:
        first, last = g.reduce("min", x), g.reduce("max", x)
        margin = g.cast(g.equal(first, last), x.dtype)
        first, last = first - margin, last + margin
    inside = (x >= first) & (x <= last)
    places = divide(g, g.where(inside, x - first, 0) * bins, last - first)
    dtype = np.dtype(np.float32) if density or weight is not None else INT64
    amounts = g.cast(inside, dtype) if weight is None else g.where(inside, g.cast(g.flatten(weight), dtype), 0)
    totals = g.emit(Scatter("add"), g.full([bins], 0, dtype), g.clip(g.cast(places, INT64), 0, bins - 1), amounts)
    return totals * (bins / g.cast(last - first, dtype) / g.reduce("sum", totals)) if density else totals


@operator("mode", outputs=["Out", "Indices"], pir="mode")
def mode(g: Lowering, x: Tensor, *, axis: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    """The commonest element along `axis`, or the smallest of several, and the int64 position of its last copy."""
    lines = g.move_axis(g.with_rank(x, 1), axis, -1)
    *batch, length = lines.shape
    last = lines.rank - 1
    g.require(length > 0, "axis {} of {} is empty", axis, x.shape)
    values, positions = g.emit_all(Sort(last, length, False), lines)
    # Each element is labelled with its run of equal elements, counted through all lines.
    changes = g.cast(~g.equal(g.slice(values, last, 1), g.slice(values, last, 0, -1)), INT64)
    starts = g.flatten(g.pad(changes, [(0, 0)] * last + [(1, 0)], 1))
    runs = g.emit(Cumsum(0), starts) - 1
    lengths = g.emit(Scatter("add"), g.full(runs.shape, 0, INT64), runs, g.full(runs.shape, 1, INT64))
    counts = g.reshape(g.gather(lengths, runs), (*batch, length))
    first = g.reshape(g.emit(ArgReduce(last, "max"), counts), (*batch, 1))
    chosen = first + gather_along(g, counts, first, -1) - 1
    results = (g.move_axis(gather_along(g, ordered, chosen, -1), -1, axis) for ordered in (values, positions))
    return tuple(result if keepdim and x.rank else g.squeeze(result, axis) for result in results)


@operator("nanmedian", outputs=["Out", "MedianIndex"], pir="nanmedian")
def nanmedian(
    g: Lowering, x: Tensor, *, axis: list[int] | None, keepdim: bool = True, mode: Literal["avg", "min"] = "avg"
) -> tuple[Tensor, ...]:
    """The middle of the elements along `axis` that are not NaN, or NaN if all are. No axes stands for every axis.

    Of two middle elements, "avg" gives the mean. "min" gives the smaller, and also its int64 position, or -1.
    """
    axes = chosen_axes(g, x, axis or [])
    kept = [each for each in range(x.rank) if each not in axes]
    length, shape = prod(x.shape[each] for each in axes), [1 if i in axes else n for i, n in enumerate(x.shape)]
    lines = g.reshape(g.transpose(x, kept + axes), (prod(shape), length))
    values, positions = g.emit_all(Sort(1, length, False), lines)
    count = g.reduce("sum", g.cast(~is_nan(g, lines), INT64), [1], keep=True)
    below = g.maximum(count - 1, 0) // 2
    lower = gather_along(g, values, below, -1)
    if mode == "min":
        results = [lower, g.where(count > 0, gather_along(g, positions, below, -1), -1)]
    else:
        mean = divide(g, lower + gather_along(g, values, count // 2, -1), g.tensor(2, x.dtype))
        results = [g.where(g.equal(below, count // 2), lower, mean)]
    return tuple(drop_axes(g, g.reshape(result, shape), axes, keepdim) for result in results)


@operator("accuracy", inputs=["Out", "Indices", "Label"], outputs=["Accuracy", "Correct", "Total"], pir="accuracy")
def accuracy(g: Lowering, scores: Tensor, guesses: Tensor, label: Tensor) -> tuple[Tensor, ...]:
    """The share of rows of `guesses` that hold their label, how many those are, and the number of rows."""
    g.require(guesses.rank == 2, "it takes a row of guesses for each label, not {}", guesses.shape)
    rows = guesses.shape[0]
    hits = g.equal(g.indices(guesses), g.reshape(g.indices(label), (rows, 1)))
    correct, total = g.reduce("sum", g.reduce("max", g.cast(hits, np.int32), [1])), g.tensor(rows, np.int32)
    share = g.cast(correct, np.float32) / g.cast(g.maximum(total, 1), np.float32)
    return tuple(at_least_vector(g, result) for result in (share, correct, total))
