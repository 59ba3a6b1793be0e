"""Operators along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from upcreek.backends.tensorrt.converters.table import converts, rewrites
from upcreek.backends.tensorrt.network import Network, Tensor
from upcreek.ir import Node, Value, prod
from upcreek.ir.sizes import bounds
from upcreek.ops import ArgReduce, Cumsum, Normalize, Reduce, Softmax, Sort
from upcreek.ops.movement import with_size
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.rewrite import Rewriter

_LARGEST_K = 3840

rewrites(Normalize)(arithmetic.normalize)


@converts(Reduce)
def reduce(n: Network, op: Reduce, node: Node) -> Tensor:
    return n.reduce("AVG" if op.kind == "mean" else op.kind.upper(), n[node.inputs[0]], op.axes, keep=True)


@rewrites(ArgReduce)
def arg_reduce(g: Rewriter, op: ArgReduce, node: Node) -> Value:
    """The least position that holds the extreme, since no layer defines its result for ties and NaN."""
    (x,), axes = node.inputs, [op.axis]
    size, positions = x.shape[op.axis], g.iota(x.shape[op.axis], axis=op.axis, rank=x.rank)
    ranks = g.where(g.equal(x, g.reduce(op.kind, x, axes, keep=True)), positions, size)
    if x.dtype.kind != "f":
        return g.reduce("min", ranks, axes, keep=True)
    first = g.reduce("min", g.where(g.equal(x, x), ranks, positions - size), axes, keep=True)
    return g.where(first < 0, first + size, first)


@rewrites(Softmax)
def log_softmax(g: Rewriter, op: Softmax, node: Node) -> Value | None:
    if not op.log:
        return None
    shifted = node.inputs[0] - g.reduce("max", node.inputs[0], [op.axis], keep=True)
    return shifted - g.apply("log", g.reduce("sum", g.apply("exp", shifted), [op.axis], keep=True))


@rewrites(Softmax)
def softmax_of_vector(g: Rewriter, op: Softmax, node: Node) -> Value | None:
    (x,) = node.inputs
    return g.squeeze(g.emit(Softmax(1), g.unsqueeze(x, 0)), 0) if x.rank == 1 else None


@converts(Softmax)
def softmax(n: Network, op: Softmax, node: Node) -> Tensor:
    return n.add("softmax", n[node.inputs[0]], axes=1 << op.axis)


def _too_long(node: Node) -> str | None:
    assert isinstance(node.op, Sort)
    return None if 0 < bounds(node.op.count)[1] <= _LARGEST_K else f"TensorRT ranks from 1 to {_LARGEST_K} elements"


@rewrites(Sort)
def sort_rows(g: Rewriter, op: Sort, node: Node) -> Sequence[Value] | None:
    (x,) = node.inputs
    if (x.rank, op.axis) == (2, 1):
        return None
    lines = g.move_axis(x, op.axis, -1)
    *others, length = lines.shape
    results = g.emit_all(Sort(1, op.count, op.descending), g.reshape(lines, (prod(others), length)))
    return [g.move_axis(g.reshape(result, (*others, op.count)), -1, op.axis) for result in results]


@converts(Sort, unless=[_too_long])
def sort(n: Network, op: Sort, node: Node) -> list[Tensor]:
    (x,), keys = node.inputs, n[node.inputs[0]]
    if x.dtype.kind == "f":
        keys = n.add("select", n.is_nan(keys, x.rank, x.dtype), n.constant([[math.inf]], x.dtype), keys)
    direction = n.trt.TopKOperation.MAX if op.descending else n.trt.TopKOperation.MIN
    layer = n.layer("topk", keys, direction, op.count if isinstance(op.count, int) else 1, 1 << op.axis)
    if not isinstance(op.count, int):
        n.connect(layer, 1, n.scalar(op.count))
    order = layer.get_output(1)
    return [n.add("gather_v2", n[x], order, n.trt.GatherMode.ELEMENT, axis=op.axis), n.cast(order, np.int64)]


@converts(Cumsum)
def cumsum(n: Network, op: Cumsum, node: Node) -> Tensor:
    (x,) = node.inputs
    if not hasattr(n.trt, "CumulativeOperation"):
        return _cumsum_by_loop(n, op, x)
    axis = n.constant(op.axis, np.int32)
    return n.add("cumulative", n[x], axis, n.trt.CumulativeOperation.SUM, op.exclusive, op.reverse)


def _cumsum_by_loop(n: Network, op: Cumsum, x: Value) -> Tensor:
    """Before TensorRT 10.8. Each trip adds one slice to the total, and gives the total from before or after that."""
    length, rest = n.scalar(x.shape[op.axis]), with_size(x.shape, op.axis)
    zeros = n.constant(np.zeros((1,) * len(rest), x.dtype))
    if rest:
        zeros = n.slice(zeros, (0,) * len(rest), rest, (0,) * len(rest))
    loop = n.scope("loop")
    n.layer("trip_limit", length, n.trt.TripLimit.COUNT, within=loop)
    total = n.layer("recurrence", zeros, within=loop)
    before = total.get_output(0)
    after = n.binary("SUM", before, n.add("iterator", n[x], op.axis, op.reverse, within=loop))
    n.connect(total, 1, after)
    order = n.trt.LoopOutput.REVERSE if op.reverse else n.trt.LoopOutput.CONCATENATE
    return n.add("loop_output", before if op.exclusive else after, order, op.axis, within=loop, more={1: length})
