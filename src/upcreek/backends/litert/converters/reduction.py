"""Operators along axes. LiteRT does not define how NaN is ordered, so these converters handle it themselves."""

from __future__ import annotations

import math

from upcreek.backends.litert.converters.elementwise import is_nan
from upcreek.backends.litert.converters.table import converts, needs, needs_rank, rewrites
from upcreek.backends.litert.operators import FLOAT32, INT32, emit, numbers
from upcreek.ir import Node, Type, Value
from upcreek.ops import ArgReduce, Cumsum, Normalize, Reduce, Softmax
from upcreek.ops.indexing import INT64
from upcreek.ops.movement import with_size
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.rewrite import Rewriter

_REDUCTIONS = {"sum": "SUM", "mean": "MEAN", "prod": "REDUCE_PROD", "max": "REDUCE_MAX", "min": "REDUCE_MIN"}


@converts(Reduce)
def reduce(g: Rewriter, op: Reduce, node: Node) -> Value:
    (x,) = node.inputs
    needs_rank(op, x, 6)
    result = emit(g, _REDUCTIONS[op.kind], node.output.type, x, numbers(g, op.axes), keepDims=True)
    if op.kind not in ("max", "min") or x.dtype != FLOAT32:
        return result
    # The kernel starts from the finite number at the other end.
    beyond = -math.inf if op.kind == "max" else math.inf
    result = g.where(g.reduce("min", g.equal(x, beyond), op.axes, keep=True), beyond, result)
    return g.where(g.reduce("max", is_nan(g, x), op.axes, keep=True), math.nan, result)


@converts(ArgReduce)
def arg_reduce(g: Rewriter, op: ArgReduce, node: Node) -> Value:
    (x,) = node.inputs
    needs(x.dtype in (FLOAT32, INT32), f"it has no arg{op.kind} for {x.dtype}")
    type_ = Type(INT64, with_size(x.shape, op.axis))
    found = emit(g, f"ARG_{op.kind.upper()}", type_, x, numbers(g, [op.axis]), outputType="INT64")
    found = g.reshape(found, node.output.shape)
    if x.dtype != FLOAT32:
        return found
    nans = g.cast(is_nan(g, x), INT32)
    return g.where(g.reduce("max", nans, [op.axis], keep=True) > 0, g.emit(ArgReduce(op.axis, "max"), nans), found)


@converts(Cumsum)
def cumsum(g: Rewriter, op: Cumsum, node: Node) -> Value:
    (x,) = node.inputs
    return emit(g, "CUMSUM", x.type, x, numbers(g, op.axis), exclusive=op.exclusive, reverse=op.reverse)


@rewrites(Softmax)
def softmax(g: Rewriter, op: Softmax, node: Node) -> Value:
    x = g.move_axis(node.inputs[0], op.axis, -1)
    y = emit(g, "LOG_SOFTMAX", x.type, x) if op.log else emit(g, "SOFTMAX", x.type, x, beta=1.0)
    return g.move_axis(y, -1, op.axis)


rewrites(Normalize)(arithmetic.normalize)
