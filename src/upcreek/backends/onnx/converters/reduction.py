"""Operators along axes. ONNX does not define how NaN is ordered, so these converters handle it themselves."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from upcreek.backends.onnx.converters.elementwise import is_nan
from upcreek.backends.onnx.converters.table import converts, rewrites
from upcreek.backends.onnx.operators import Onnx, emit, emit_all, is_onnx
from upcreek.ir import Node, Size, Value, prod, same
from upcreek.ir.sizes import choose, maximum
from upcreek.ops import ArgReduce, Cumsum, Elementwise, Normalize, Reduce, Softmax, Sort
from upcreek.passes.affine import ADD, MULTIPLY, with_constant
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.rewrite import Rewriter


@converts(Reduce)
def reduce(g: Rewriter, op: Reduce, node: Node) -> Value:
    (x,), count = node.inputs, prod(node.inputs[0].shape[axis] for axis in op.axes)
    if op.kind == "mean" and (x.rank, op.axes) == (4, (2, 3)) and x.dtype == np.float32:
        return emit(g, "GlobalAveragePool", node.output.type, x)
    if op.kind == "mean" and (count > 0) is not True:
        return g.reduce("sum", x, op.axes, keep=True) / count
    if op.kind == "sum" and x.dtype == np.int64 and not (x.producer and is_onnx(x.producer, "Cast")):
        return _exact_sum(g, x, op.axes)
    result = emit(g, f"Reduce{op.kind.title()}", node.output.type, x, g.sizes(op.axes))
    if op.kind in ("max", "min") and x.dtype.kind == "f":
        return g.where(g.reduce("max", is_nan(g, x), op.axes, keep=True), math.nan, result)
    return result


def _exact_sum(g: Rewriter, x: Value, axes: Sequence[int]) -> Value:
    """ONNX Runtime's ReduceSum adds in float64, which loses the last digits of a large int64. Its CumSum does not."""
    for axis in axes:
        padded = g.pad(x, [(int(position == axis), 0) for position in range(x.rank)])
        x = g.part(g.emit(Cumsum(axis), padded), axis, x.shape[axis], 1)
    return x


def _nan_beyond(g: Rewriter, x: Value, end: float) -> Value:
    """Keys in which NaN, and nothing else, is the infinity `end`."""
    if x.dtype.kind != "f":
        return x
    return g.where(is_nan(g, x), end, g.where(g.equal(x, end), math.copysign(np.finfo(x.dtype).max, end), x))


@converts(ArgReduce)
def arg_reduce(g: Rewriter, op: ArgReduce, node: Node) -> Value:
    keys = _nan_beyond(g, node.inputs[0], math.inf if op.kind == "max" else -math.inf)
    return emit(g, f"Arg{op.kind.title()}", node.output.type, keys, axis=op.axis)


@converts(Sort)
def sort(g: Rewriter, op: Sort, node: Node) -> Sequence[Value]:
    (x,), (wanted, _) = node.inputs, node.outputs
    keys, order = _top(g, op, _nan_beyond(g, x, math.inf))
    if not same(op.count, 1):
        order = _ties_by_position(g, op, keys, order, x.shape[op.axis])
    return [emit(g, "GatherElements", wanted.type, x, order, axis=op.axis), order]


def _top(g: Rewriter, op: Sort, keys: Value) -> Sequence[Value]:
    types = op.infer(g.require, keys)
    return emit_all(g, "TopK", types, keys, g.sizes([op.count]), axis=op.axis, largest=int(op.descending))


def _ties_by_position(g: Rewriter, op: Sort, keys: Value, order: Value, length: Size) -> Value:
    """OpenVINO's TopK is not stable. So sort again, by run of equal keys and then position, if that fits its int32."""
    previous = g.gather(keys, g.maximum(g.iota(op.count) - 1, 0), op.axis)
    run = g.emit(Cumsum(op.axis), g.cast(~g.equal(keys, previous), order.dtype))
    fits = choose(length <= (2**31 - 1) // maximum(op.count, 1), 1, 0)
    _, moves = _top(g, Sort(op.axis, op.count), run * maximum(length * fits, 1) + order * fits)
    return emit(g, "GatherElements", order.type, order, moves, axis=op.axis)


@converts(Cumsum)
def cumsum(g: Rewriter, op: Cumsum, node: Node) -> Value:
    (x,) = node.inputs
    return emit(g, "CumSum", x.type, x, g.sizes(op.axis), exclusive=int(op.exclusive), reverse=int(op.reverse))


@converts(Softmax)
def softmax(g: Rewriter, op: Softmax, node: Node) -> Value:
    return emit(g, "LogSoftmax" if op.log else "Softmax", node.output.type, *node.inputs, axis=op.axis)


@rewrites(Normalize)
def normalize(g: Rewriter, op: Normalize, node: Node) -> Value:
    (x,), first = node.inputs, min(op.axes, default=0)
    if x.dtype == np.float32 and op.axes and op.axes == tuple(range(first, x.rank)):
        if all(isinstance(size, int) for size in x.shape[first:]):
            kind, shape, settings = "LayerNormalization", x.shape[first:], {"axis": first}
        elif first == 2 and isinstance(x.shape[1], int):
            kind, shape, settings = "InstanceNormalization", x.shape[1:2], {}
            x = arithmetic.shifted_to_zero(g, x, op.axes)  # ONNX Runtime's LayerNormalization needs no such help
        else:
            return arithmetic.normalize(g, op, node)
        scale, shift = (g.full(shape, number, x.dtype) for number in (1, 0))
        return emit(g, kind, x.type, x, scale, shift, epsilon=float(op.epsilon), **settings)
    return arithmetic.normalize(g, op, node)


@rewrites(Elementwise)
def layer_norm_parameters(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    """Fold a constant scale or shift after a LayerNormalization into its parameters."""
    match = with_constant(node, MULTIPLY) or with_constant(node, ADD)
    if not (match and (norm := g.only_producer(match.x)) and is_onnx(norm, "LayerNormalization")):
        return None
    assert isinstance(norm.op, Onnx)
    x, scale, shift = norm.inputs
    if any(size != 1 for size in match.elements.shape[: -scale.rank]):
        return None
    amount = g.reshape(match.constant, match.constant.shape[-scale.rank :])
    parameters = (scale * amount, shift * amount) if op == MULTIPLY else (scale, shift + amount)
    g.absorb(norm)
    return emit(g, norm.op.kind, x.type, x, *parameters, **dict(norm.op.settings))
