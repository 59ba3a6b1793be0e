"""Reading and writing by index, and operators whose result has as many entries as the data decides."""

from __future__ import annotations

from upcreek.frontends.common.distinct import distinct
from upcreek.frontends.common.indices import (
    coordinates_along,
    from_front,
    positions_in,
    scatter_nd,
    split_coordinates,
    true_coordinates,
    write_at,
)
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering, choice
from upcreek.frontends.onnx.registry import operator
from upcreek.ops.indexing import INT64
from upcreek.ops.movement import with_size

_REDUCTIONS = {"none": "assign", "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


@operator("Gather")
def gather(g: Lowering, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    size, known = x.shape[g.axis(axis, x.rank)], indices.constant
    if known is not None and known.size == 1 and known.dtype.kind == "i":
        # A slice takes no kernel, and stays a view.
        entry = g.part(x, axis, known.item() + size * (known.item() < 0), 1)
        return g.reshape(entry, with_size(x.shape, g.axis(axis, x.rank), *indices.shape))
    is_from_front = known is not None and bool((known >= 0).all())
    return g.gather(x, indices if is_from_front else from_front(g, indices, size), axis)


@operator("GatherElements")
def gather_elements(g: Lowering, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return g.gather_nd(x, coordinates_along(g, x, indices, axis))


@operator("GatherND")
def gather_nd(g: Lowering, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    g.require(0 <= batch_dims < min(x.rank, indices.rank), "{} has no {} batch axes", indices.shape, batch_dims)
    batch = [g.iota(size, axis=axis, rank=indices.rank - 1) for axis, size in enumerate(indices.shape[:batch_dims])]
    return g.gather_nd(x, [*batch, *split_coordinates(g, indices, x.shape[batch_dims:])])


@operator("ScatterElements", "Scatter")
def scatter_elements(
    g: Lowering, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    positions = positions_in(g, x, coordinates_along(g, x, indices, axis))
    return write_at(g, x, positions, x.rank, updates, choice("reduction", reduction, _REDUCTIONS))


@operator("ScatterND")
def scatter_parts(g: Lowering, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return scatter_nd(g, x, indices, updates, choice("reduction", reduction, _REDUCTIONS))


@operator("OneHot")
def one_hot(g: Lowering, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    (count,) = g.sizes_of(g.scalar(depth))
    hot = g.unsqueeze(from_front(g, g.cast(indices, INT64), count), axis)
    is_hot = g.equal(hot, g.iota(count, axis=axis, rank=hot.rank))
    if values.constant is not None and values.constant.tolist() == [0, 1]:
        return g.cast(is_hot, values.dtype)  # in this form, a product with it becomes a lookup
    off, on = map(g.scalar, g.split(g.flatten(values), 0, [1, 1]))
    return g.where(is_hot, on, off)


@operator("NonZero")
def nonzero(g: Lowering, x: Tensor) -> Tensor:
    return g.stack(true_coordinates(g, g.with_rank(x, 1)), 0)


@operator("Compress")
def compress(g: Lowering, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return g.gather(g.flatten(x) if axis is None else x, g.nonzero(condition), axis or 0)


@operator("Unique")
def unique(g: Lowering, x: Tensor, *, sorted: int, axis: int | None = None) -> tuple[Tensor, ...]:
    return distinct(g, x, None if axis is None else [axis], is_sorted=bool(sorted))
