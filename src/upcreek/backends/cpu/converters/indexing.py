"""Operators that make, check and follow indices."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.codegen.table import PostOps
from upcreek.backends.cpu.converters.elementwise import epilogue_and_output
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.indexing import (
    AllTrue,
    GatherRows,
    Indices,
    IotaKernel,
    LookupSumKernel,
    NonZeroKernel,
    ScatterRows,
    SearchSortedKernel,
)
from upcreek.backends.cpu.kernels.matrix import Matrix, without_outer_extent
from upcreek.backends.cpu.native.values import INT64
from upcreek.ir import Node, Size, Value, prod
from upcreek.ops import Ensure, Gather, Iota, NonZero, Scatter, SearchSorted
from upcreek.ops.indexing import OUTSIDE
from upcreek.ops.movement import numbers
from upcreek.passes.lookups import LookupSum
from upcreek.runtime.views import Axis, View, is_contiguous


def rows_of(e: Emitter, value: Value) -> Matrix:
    """A matrix whose rows are the first axis and whose columns are the others, copied if those have several strides."""
    view = e.view(value) if len(e.view(value).dimensions(1)) <= 1 else e.dense(value)
    return Matrix(view.address, without_outer_extent(view.dimensions(0, 1)), _step(view.dimensions(1)))


def _step(axis: Axis) -> Size:
    return axis[0].stride if axis else 1


def _indices(e: Emitter, value: Value, limit: Size) -> Indices:
    view = e.view(value) if len(e.view(value).dimensions()) <= 1 else e.dense(value)
    return Indices(view.address, _step(view.dimensions()), value.size, limit)


@converts(Gather)
def gather(e: Emitter, op: Gather, node: Node) -> View:
    (x, index_tensor), axis = node.inputs, op.axis
    source = e.view(x)
    if not is_contiguous(source.dimensions(axis + 1)):
        source = e.dense(x)
    indices, output = _indices(e, index_tensor, x.shape[axis]), e.output(node.output)
    kernel = GatherRows(
        source=source.address,
        tables=prod(x.shape[:axis]),
        table_axis=without_outer_extent(source.dimensions(0, axis)),
        row_axis=without_outer_extent(source.axes[axis]),
        width=prod(x.shape[axis + 1 :]),
        indices=indices,
        output=output.address,
    )
    e.call(kernel, OUTSIDE, indices.limit)
    return output


@converts(LookupSum, takes_epilogue=True)
def lookup_sum(e: Emitter, op: LookupSum, inputs: Sequence[Value], post_ops: PostOps) -> View:
    table, index_tensor = map(e.dense, inputs)
    epilogue, output = epilogue_and_output(e, post_ops)
    rows = prod(post_ops.output.shape[:-1])
    slots, columns = numbers(table.shape[1:])
    e.call(LookupSumKernel(table.address, slots, columns, index_tensor.address, rows, epilogue, Matrix.of(output)))
    return output


@converts(Scatter)
def scatter(e: Emitter, op: Scatter, node: Node) -> View:
    x, index_tensor, updates = node.inputs
    output, indices = e.writable_copy(node), _indices(e, index_tensor, x.shape[0])
    kernel = ScatterRows(op.combine, rows_of(e, updates), prod(x.shape[1:]), indices, output.address)
    e.call(kernel, OUTSIDE, indices.limit)
    return output


@converts(SearchSorted)
def search_sorted(e: Emitter, op: SearchSorted, node: Node) -> View:
    output = e.output(node.output)
    edges, values = map(e.dense, node.inputs)
    e.call(SearchSortedKernel(edges.address, edges.size, values.address, values.size, op.right, output.address))
    return output


@converts(Iota)
def iota(e: Emitter, op: Iota, node: Node) -> View:
    output = e.output(node.output)
    e.call(IotaKernel(op.size, output.address))
    return output


@converts(NonZero)
def non_zero(e: Emitter, op: NonZero, node: Node) -> View:
    mask = e.dense(node.inputs[0])
    positions, total = e.temporary(INT64, mask.shape), e.temporary(INT64, ())
    e.call(NonZeroKernel(mask.address, mask.size, positions.address, total.address))
    e.program.read(op.count, total.address.byte)
    return View.dense(positions.address, node.output.shape, positions.buffer)


@converts(Ensure)
def ensure(e: Emitter, op: Ensure, node: Node) -> View:
    valid = e.dense(node.inputs[1])
    e.call(AllTrue(valid.address, valid.size), op.message.replace("{", "{{").replace("}", "}}"))
    return e.view(node.inputs[0])
