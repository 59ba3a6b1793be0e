"""Putting elements in order. Equal ones keep their order, and NaN counts as the largest."""

from __future__ import annotations

from typing import Literal

import numpy as np

from upcreek.frontends.common.formulas import is_nan
from upcreek.frontends.common.indices import gather_along
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import with_offsets_of
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ops import SearchSorted, Sort


def _sort(g: Lowering, x: Tensor, axis: int, count: Size | None, *, descending: bool) -> tuple[Tensor, ...]:
    """The first `count` elements in order, or all of them, and their positions. A scalar stays a scalar."""
    lines = g.with_rank(x, 1)
    axis = g.axis(axis, lines.rank)
    results = g.emit_all(Sort(axis, lines.shape[axis] if count is None else count, descending), lines)
    return results if x.rank else tuple(g.reshape(result, ()) for result in results)


@operator("argsort", outputs=["Out", "Indices"], pir="argsort", ignores="stable")
def argsort(g: Lowering, x: Sequences, *, axis: int = -1, descending: bool = False) -> tuple[Sequences, ...]:
    """The elements in order along `axis`, and the int64 positions that they came from."""
    return tuple(with_offsets_of(x, result) for result in _sort(g, x.data, axis, None, descending=descending))


@operator("top_k", "top_k_v2", outputs=["Out", "Indices"], pir="topk(x, k)", aliases={"k": "K"}, ignores="sorted")
def top_k(g: Lowering, x: Sequences, *, k: Size = 1, axis: int = -1, largest: bool = True) -> tuple[Sequences, ...]:
    """The `k` largest, or smallest, elements along `axis` and their int64 positions. They always come in order."""
    return tuple(with_offsets_of(x, result) for result in _sort(g, x.data, axis, k, descending=largest))


@operator("kthvalue", outputs=["Out", "Indices"], pir="kthvalue")
def kthvalue(g: Lowering, x: Sequences, *, k: int = 1, axis: int = -1, keepdim: bool = False) -> tuple[Sequences, ...]:
    """The `k`-th smallest element along `axis`, counting from 1, and its int64 position."""
    smallest = _sort(g, g.with_rank(x.data, 1), axis, k, descending=False)
    results = (g.part(result, axis, k - 1, 1) for result in smallest)
    keep = keepdim and x.data.rank > 0
    return tuple(with_offsets_of(x, result if keep else g.squeeze(result, axis)) for result in results)


@operator(outputs=["Out", "Indices"], pir="median")
def median(
    g: Lowering, x: Tensor, *, axis: int | None, keepdim: bool = True, mode: Literal["avg", "min"] = "avg"
) -> tuple[Tensor, ...]:
    """The middle element along `axis`, or of all elements; NaN if any is.

    Of two middle elements, "avg" gives the mean. "min" gives the smaller, and also its int64 position.
    """
    lines, along = (g.flatten(x), 0) if axis is None or x.rank == 0 else (x, g.axis(axis, x.rank))
    count = lines.shape[along]
    values, positions = _sort(g, lines, along, None, descending=False)
    first_nan = count - g.reduce("sum", g.cast(is_nan(g, lines), np.int64), [along], keep=True)

    def pick(ordered: Tensor, rank: Size) -> Tensor:
        picked = gather_along(g, ordered, g.where(first_nan < count, first_nan, rank), along)
        return g.with_rank(picked, x.rank) if keepdim and x.rank else g.squeeze(picked, along)

    lower = pick(values, (count - 1) // 2)
    return ((lower + pick(values, count // 2)) / 2,) if mode == "avg" else (lower, pick(positions, (count - 1) // 2))


@operator("searchsorted", inputs=["SortedSequence", "Values"], pir="searchsorted")
def searchsorted(g: Lowering, edges: Tensor, values: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """Where each value belongs in a rising vector: before the elements equal to it or, with `right`, after them.

    Given several vectors, along the last axis, each serves its own line of values.
    """
    common = np.result_type(edges.dtype, values.dtype)
    edges, values = g.cast(edges, common), g.cast(values, common)
    dtype = np.int32 if out_int32 else np.int64
    if edges.rank == 1:
        return g.cast(g.emit(SearchSorted(right), edges, values), dtype)
    g.require(edges.rank == values.rank, "cannot look for {} in {}", values.shape, edges.shape)
    edges, values = g.unsqueeze(edges, -2), g.unsqueeze(values, -1)
    return g.reduce("sum", g.cast(~(values < edges if right else values <= edges), dtype), [-1])
