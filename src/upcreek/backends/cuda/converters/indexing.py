"""Operators on sizes, indices and offsets."""

from __future__ import annotations

from upcreek.backends.cuda.converters.table import converts
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.kernels.indexing import (
    AllTrue,
    Arange,
    BinarySearch,
    CheckOffsets,
    PoolSequences,
    Take,
    WriteSizes,
)
from upcreek.ir import Node
from upcreek.ops import Check, Ensure, Gather, Iota, SearchSorted, SegmentReduce, Sizes
from upcreek.ops.indexing import OUTSIDE
from upcreek.ops.segments import MISFIT
from upcreek.runtime.views import View


@converts(Check)
def check(e: Emitter, op: Check, node: Node) -> list[View]:
    origin = node.origin
    e.require(op.condition, lambda bindings, _: op.failure(bindings, origin))
    return []


@converts(Ensure)
def ensure(e: Emitter, op: Ensure, node: Node) -> View:
    x, valid = map(e.view, node.inputs)
    e.call(AllTrue(valid), op.message.replace("{", "{{").replace("}", "}}"))
    return x


@converts(Sizes)
def sizes(e: Emitter, op: Sizes, node: Node) -> View:
    e.call(WriteSizes(op.elements, output := e.output(node.output)))
    return output


@converts(Iota)
def iota(e: Emitter, op: Iota, node: Node) -> View:
    e.call(Arange(output := e.output(node.output)))
    return output


@converts(Gather)
def gather(e: Emitter, op: Gather, node: Node) -> View:
    (table, indices), output = map(e.view, node.inputs), e.output(node.output, strided=True)
    e.call(Take(table, op.axis, indices, output), OUTSIDE, table.shape[op.axis])
    return output


def _not_integers(node: Node) -> str | None:
    return None if node.inputs[0].dtype.kind in "iu" else "it searches only among integers"


@converts(SearchSorted, unless=[_not_integers])
def search_sorted(e: Emitter, op: SearchSorted, node: Node) -> View:
    edges, values = map(e.view, node.inputs)
    e.call(BinarySearch(edges, values, op.right, output := e.output(node.output)))
    return output


@converts(SegmentReduce)
def segment_reduce(e: Emitter, op: SegmentReduce, node: Node) -> View:
    (rows, offsets), output = map(e.view, node.inputs), e.output(node.output, strided=True)
    e.call(CheckOffsets(offsets, rows), MISFIT + ", which is {}")
    e.call(PoolSequences(op.kind, rows, offsets, output))
    return output
