"""Reading the entries that indices name. A negative index counts from the end; one out of range is an error."""

from __future__ import annotations

from upcreek.frontends.common.indices import coordinates_along, from_front, split_coordinates
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import with_offsets_of
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size


def index_vector(g: Lowering, index: Tensor, size: Size) -> Tensor:
    """The indices that a scalar, a vector or a column holds, as a vector."""
    is_line = index.rank < 2 or (index.rank == 2 and index.shape[1] == 1)
    g.require(is_line, "the indices must be a vector or a column, not {}", index.shape)
    return from_front(g, g.flatten(index), size)


@operator(
    "gather",
    "index_select",
    inputs=["X", "Index"],
    pir=["gather(x, index, axis)", "index_select"],
    aliases={"axis": "Axis dim"},
    ignores="overwrite",
)
def gather(g: Lowering, x: Sequences, index: Tensor, *, axis: int = 0) -> Sequences:
    """The entries along `axis` that a vector of indices names. A scalar index drops the axis."""
    size = x.data.shape[g.axis(axis, x.data.rank)]
    picked = g.gather(x.data, index_vector(g, index, size) if index.rank else from_front(g, index, size), axis)
    return with_offsets_of(x, picked, when=g.spelling == "index_select" or not g.written_before(2))


@operator("gather_nd", inputs=["X", "Index"], pir="gather_nd", offsets="x")
def gather_nd(g: Lowering, x: Tensor, index: Tensor) -> Tensor:
    """The parts of a tensor at the coordinates that the last axis of `index` holds, one for each leading axis."""
    coordinates = split_coordinates(g, index, x.shape)
    return g.gather_nd(x, coordinates) if coordinates else g.expand(x, (*index.shape[:-1], *x.shape))


@operator(
    "take_along_axis", inputs=["Input", "Index"], outputs=["Result"], pir="take_along_axis", aliases={"axis": "Axis"}
)
def take_along_axis(g: Lowering, x: Tensor, index: Tensor, *, axis: int) -> Tensor:
    """For each index, the element that it names along `axis`, at the index's own place on the other axes."""
    return g.gather_nd(x, coordinates_along(g, x, index, axis))


@operator("index_sample", inputs=["X", "Index"], pir="index_sample")
def index_sample(g: Lowering, x: Tensor, index: Tensor) -> Tensor:
    """From each row of a matrix, the elements that the same row of `index` names."""
    g.require(x.rank == 2, "it takes a matrix, not {}", x.shape)
    return take_along_axis(g, x, index, axis=1)


@operator("multiplex", inputs=["X", "Ids"], pir="multiplex")
def multiplex(g: Lowering, candidates: list[Tensor], ids: Tensor) -> Tensor:
    """Each row from the input that the row's id names."""
    return g.gather_nd(g.stack(candidates, 0), [g.flatten(ids), g.iota(ids.size)])
