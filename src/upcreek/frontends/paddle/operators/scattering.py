"""Writing to the entries that indices name. Where an index repeats, the last write wins."""

from __future__ import annotations

from typing import Literal

from upcreek.frontends.common.indices import (
    coordinates_along,
    fit,
    from_front,
    positions_in,
    scatter_nd,
    true_coordinates,
    write_at,
)
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import with_offsets_of
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.arithmetic import divide
from upcreek.frontends.paddle.operators.gathering import index_vector
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import same

_COMBINE = {"mul": "multiply", "amax": "maximum", "amin": "minimum", "mean": "add"}


@operator("scatter", inputs=["X", "Ids", "Updates"], pir="scatter")
def scatter(g: Lowering, x: Sequences, index: Tensor, updates: Tensor, *, overwrite: bool = True) -> Sequences:
    """Replace the rows that `index` names by those of `updates`.

    Where an index repeats the last row wins or, without `overwrite`, the rows are summed.
    """
    g.require(x.data.rank > 0, "a scalar has no rows")
    rows = index_vector(g, index, x.data.shape[0])
    updates = g.part(g.with_rank(updates, x.data.rank), 0, 0, rows.size)
    target = x.data if overwrite else write_at(g, x.data, rows, 1, g.constant(0), "assign")
    result = write_at(g, target, rows, 1, updates, "assign" if overwrite else "add")
    return with_offsets_of(x, result, when=not g.written_before(2))


@operator("scatter_nd_add", inputs=["X", "Index", "Updates"], pir="scatter_nd_add", offsets="x")
def scatter_nd_add(g: Lowering, x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    """Add `updates` at the coordinates that the last axis of `index` holds, one for each leading axis."""
    return scatter_nd(g, x, index, updates, "add")


@operator("index_add", inputs=["X", "Index", "AddValue"], pir="index_add", offsets="x")
def index_add(g: Lowering, x: Tensor, index: Tensor, updates: Tensor, *, axis: int = 0) -> Tensor:
    """Add the entries of `updates` along `axis` to the entries that `index` names."""
    x, updates = g.move_axis(x, axis, 0), g.move_axis(updates, axis, 0)
    return g.move_axis(write_at(g, x, index_vector(g, index, x.shape[0]), 1, updates, "add"), 0, axis)


@operator("index_put", inputs=["x", "indices", "value"], outputs=["out"], pir="index_put", offsets="x")
def index_put(g: Lowering, x: Tensor, indices: list[Tensor], value: Tensor, *, accumulate: bool = False) -> Tensor:
    """NumPy's `x[i, j, ...] = value` for tensors of integers or booleans. `accumulate` adds the value instead."""
    first = indices[0]
    if len(indices) == 1 and first.dtype == bool and same(value.size, 1) and not accumulate:
        # One value under a mask needs no size that depends on data.
        _require_mask_fits(g, first, x, 0)
        mask = g.reshape(first, first.shape + (1,) * (x.rank - first.rank))
        return g.where(mask, fit(g, value, x.dtype, ()), x)
    coordinates: list[Tensor] = []
    for index in indices:
        axis = len(coordinates)
        if index.dtype == bool:
            _require_mask_fits(g, index, x, axis)
            coordinates += true_coordinates(g, index)
        else:
            coordinates.append(from_front(g, index, x.shape[g.axis(axis, x.rank)]))
    return write_at(g, x, positions_in(g, x, coordinates), len(coordinates), value, "add" if accumulate else "assign")


@operator(inputs=["X", "Mask", "Value"], pir="masked_fill")
def masked_fill(g: Lowering, x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    """`value` where the mask is true, and the input elsewhere. The three broadcast together."""
    return g.where(g.cast(mask, bool), g.cast(value, x.dtype), x)


def _require_mask_fits(g: Lowering, mask: Tensor, x: Tensor, axis: int) -> None:
    complaint = ("the mask {} does not fit {} from axis {} on", mask.shape, x.shape, axis)
    g.require(axis + mask.rank <= x.rank, *complaint)
    for have, want in zip(mask.shape, x.shape[axis:]):
        g.require(have == want, *complaint)


@operator(
    "put_along_axis",
    inputs=["Input", "Index", "Value"],
    outputs=["Result"],
    pir="put_along_axis",
    aliases={"axis": "Axis", "reduce": "Reduce", "include_self": "Include_self"},
    offsets="x",
)
def put_along_axis(
    g: Lowering,
    x: Tensor,
    index: Tensor,
    values: Tensor,
    *,
    axis: int,
    reduce: Literal["assign", "add", "multiply", "mul", "mean", "amax", "amin"] = "assign",
    include_self: bool = True,
) -> Tensor:
    """Write each value where its index says along `axis`, at the index's own place on the other axes.

    `reduce` combines the values that meet in one element, and with `include_self` what was there before.
    """
    positions = positions_in(g, x, coordinates_along(g, x, index, axis))
    if not same(values.size, 1):
        for each_axis, size in enumerate(index.shape):
            values = g.part(values, each_axis, 0, size)

    def write(target: Tensor, updates: Tensor, combine: str) -> Tensor:
        return write_at(g, target, positions, x.rank, updates, combine)

    combine = _COMBINE.get(reduce, reduce)
    if not include_self and combine != "assign":
        neutral = {"add": g.constant(0), "multiply": g.constant(1)}.get(combine, values)
        x = write(x, neutral, "assign")
    result = write(x, values, combine)
    if reduce != "mean":
        return result
    counts = g.maximum(write(g.full(x.shape, include_self, x.dtype), g.constant(1), "add"), 1)
    return result / counts if x.dtype.kind == "f" else divide(g, result, counts)
