"""Operators along axes. ONNX leaves open what NaN does to an order, so these converters settle it themselves."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from upcreek.backends.onnx.converters.elementwise import is_nan
from upcreek.backends.onnx.converters.table import COMPOUND, SIMPLE, converts
from upcreek.backends.onnx.operators import Onnx, emit, emit_all, is_onnx
from upcreek.ir import Node, Value, prod
from upcreek.ops import ArgReduce, Cumsum, Elementwise, Normalize, Reduce, Softmax, Sort
from upcreek.passes.affine import ADD, MULTIPLY, with_constant
from upcreek.passes.rewrite import Rewriter


@converts(SIMPLE, Reduce)
def reduce(g: Rewriter, op: Reduce, node: Node) -> Value:
    (x,), count = node.inputs, prod(node.inputs[0].shape[axis] for axis in op.axes)
    if op.kind == "mean" and (x.rank, op.axes) == (4, (2, 3)) and x.dtype == np.float32:
        return emit(g, "GlobalAveragePool", node.output.type, x)
    if op.kind == "mean" and (count > 0) is not True:
        return g.reduce("sum", x, op.axes, keep=True) / count
    result = emit(g, f"Reduce{op.kind.title()}", node.output.type, x, g.sizes(op.axes))
    if op.kind in ("max", "min") and x.dtype.kind == "f":
        return g.where(g.reduce("max", is_nan(g, x), op.axes, keep=True), math.nan, result)
    return result


def _nan_as(g: Rewriter, x: Value, number: float) -> Value:
    return g.where(is_nan(g, x), number, x) if x.dtype.kind == "f" else x


@converts(SIMPLE, ArgReduce)
def arg_reduce(g: Rewriter, op: ArgReduce, node: Node) -> Value:
    keys = _nan_as(g, node.inputs[0], math.inf if op.kind == "max" else -math.inf)
    return emit(g, f"Arg{op.kind.title()}", node.output.type, keys, axis=op.axis)


@converts(SIMPLE, Sort)
def sort(g: Rewriter, op: Sort, node: Node) -> Sequence[Value]:
    (x,), types = node.inputs, [output.type for output in node.outputs]
    keys = _nan_as(g, x, math.inf)
    values, order = emit_all(g, "TopK", types, keys, g.sizes([op.count]), axis=op.axis, largest=int(op.descending))
    return [values if keys is x else emit(g, "GatherElements", values.type, x, order, axis=op.axis), order]


@converts(SIMPLE, Cumsum)
def cumsum(g: Rewriter, op: Cumsum, node: Node) -> Value:
    (x,) = node.inputs
    return emit(g, "CumSum", x.type, x, g.sizes(op.axis), exclusive=int(op.exclusive), reverse=int(op.reverse))


@converts(SIMPLE, Softmax)
def softmax(g: Rewriter, op: Softmax, node: Node) -> Value:
    return emit(g, "LogSoftmax" if op.log else "Softmax", node.output.type, *node.inputs, axis=op.axis)


@converts(COMPOUND, Normalize)
def normalize(g: Rewriter, op: Normalize, node: Node) -> Value:
    (x,), first = node.inputs, min(op.axes, default=0)
    if x.dtype == np.float32 and op.axes and op.axes == tuple(range(first, x.rank)):
        if all(isinstance(size, int) for size in x.shape[first:]):
            kind, shape, settings = "LayerNormalization", x.shape[first:], {"axis": first}
        elif first == 2 and isinstance(x.shape[1], int):
            kind, shape, settings = "InstanceNormalization", x.shape[1:2], {}
        else:
            return _normalize_by_formula(g, op, x)
        scale, shift = (g.full(shape, number, x.dtype) for number in (1, 0))
        return emit(g, kind, x.type, x, scale, shift, epsilon=float(op.epsilon), **settings)
    return _normalize_by_formula(g, op, x)


def _normalize_by_formula(g: Rewriter, op: Normalize, x: Value) -> Value:
    centred = x - g.reduce("mean", x, op.axes, keep=True)
    return centred / g.apply("sqrt", g.reduce("mean", centred * centred, op.axes, keep=True) + op.epsilon)


@converts(COMPOUND, Elementwise)
def layer_norm_parameters(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    """A constant scale or shift of what a LayerNormalization gives becomes its own."""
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
