"""Operators whose result has as many entries as the data decides."""

from __future__ import annotations

import numpy as np

from upcreek.frontends.common.distinct import distinct, entries_of, runs_of
from upcreek.frontends.common.indices import true_coordinates
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, Size
from upcreek.ir.sizes import maximum
from upcreek.ops import Scatter
from upcreek.ops.indexing import INT64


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
    entries, firsts, labels, counts = distinct(g, x, axis, is_sorted=is_sorted or g.is_pir)
    return entries, *(g.cast(numbers, dtype) for numbers in (firsts, labels, counts, counts))


@operator(
    "unique_consecutive",
    outputs=["Out", "Index", "Counts"],
    pir="unique_consecutive",
    ignores="return_inverse return_counts",
)
def unique_consecutive(g: Lowering, x: Tensor, *, axis: list[int] | None, dtype: DType = INT64) -> tuple[Tensor, ...]:
    """One of each run of equal elements, or entries along `axis`; the run of each entry; and the runs' lengths."""
    source, along, rows = entries_of(g, x, axis)
    starts, lengths, labels = runs_of(g, rows)
    return g.gather(source, starts, along), g.cast(labels, dtype), g.cast(lengths, dtype)
