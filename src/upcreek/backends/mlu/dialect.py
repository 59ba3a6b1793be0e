"""The ONNX that MagicMind is given: opset 11, as in Cambricon's samples, and only operators that it has nodes for.

Cambricon publishes no list for its parser. This one follows those samples and Paddle Lite's MagicMind driver.
"""

from __future__ import annotations

import numpy as np

from upcreek.backends import onnx
from upcreek.backends.onnx.operators import Onnx, emit
from upcreek.ir import Graph, Node, Type, Value, same
from upcreek.ops import ArgReduce, Check, Gather, Normalize, Sizes, Softmax
from upcreek.ops.elementwise import BOOL
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.rewrite import Rewriter, rewrite

OPSET = 11

_OPERATORS = {
    *("Conv", "ConvTranspose", "MatMul", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Softmax"),
    *("Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "Tanh", "Erf", "Exp", "Log", "Sqrt", "Pow"),
    *("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Max", "Min", "Cast", "Where", "Equal", "Less", "And", "Or", "Not"),
    *("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ArgMax"),
    *("Reshape", "Squeeze", "Unsqueeze", "Transpose", "Concat", "Slice", "Pad", "Expand", "Gather", "Range"),
}
_DTYPES = ("float32", "int32", "bool")
"""int64 is narrowed to 32 bits when a model is built. That is safe for sizes and positions, but not for data."""


def translate(graph: Graph) -> Graph:
    """A new graph, in the operators of `OPSET`."""
    graph = rewrite(graph.copy(), {Normalize: [_normalize], Softmax: [_along_last_axis]})
    return rewrite(onnx.translate(graph), {Onnx: [_as_in_opset_11]})


def declines(node: Node) -> str | None:
    """Why MagicMind cannot run the node, which is found by converting it alone."""
    op, values = node.op, (*node.inputs, *node.outputs)
    if op.regions or op.defines:
        return "it takes no control flow" if op.regions else "it takes no size that depends on data"
    if isinstance(op, Gather) and not _is_inside(node.inputs[1], node.inputs[0], op.axis):
        return "it would not check the indices"
    for value in values[:1] if isinstance(op, Gather | ArgReduce) else values:
        if value.dtype.name not in _DTYPES:
            return f"it does not compute in {value.dtype}"
    if any(same(value.size, 0) for value in values):
        return "it takes no empty tensor"
    if reason := onnx.declines(node):
        return reason
    for part in translate(Graph.of(node)).nodes:
        kind = part.op.kind if isinstance(part.op, Onnx) else part.op.name
        if kind not in _OPERATORS and not isinstance(part.op, Sizes | Check):
            return f"it has no {kind}"
        if any(value.dtype == np.float64 for value in part.outputs):
            return "it does not compute in float64"
    return None


def _is_inside(indices: Value, x: Value, axis: int) -> bool:
    known = indices.constant
    return known is not None and known.min(initial=0) >= 0 and (int(known.max(initial=0)) < x.shape[axis]) is True


def _normalize(g: Rewriter, node: Node) -> Value:
    assert isinstance(node.op, Normalize)
    return arithmetic.normalize(g, node.op, node)


def _along_last_axis(g: Rewriter, node: Node) -> Value | None:
    """Before opset 13, Softmax takes all the axes from its own on as one."""
    (x,), op = node.inputs, node.op
    assert isinstance(op, Softmax)
    if op.axis == x.rank - 1:
        return None
    return g.move_axis(g.emit(Softmax(x.rank - 1, op.log), g.move_axis(x, op.axis, -1)), -1, op.axis)


def _as_in_opset_11(g: Rewriter, node: Node) -> Value | None:
    op = node.op
    assert isinstance(op, Onnx)
    type_, settings = op.types[0], dict(op.settings)
    match op.kind, node.inputs:
        case kind, [x, Value(constant=np.ndarray() as axes)] if kind.startswith(("Reduce", "Squeeze", "Unsqueeze")):
            return emit(g, kind, type_, x, axes=tuple(axes.tolist()))
        case "Reshape", [x, shape] if settings:
            return emit(g, "Reshape", type_, x, shape)  # no tensor is empty, so no size is 0
        case "Resize", [x, target] if op.absent:
            nothing = g.constant([], np.float32)
            return emit(g, "Resize", type_, x, *[nothing] * len(op.absent), target, **settings)
        case "HardSwish", [x]:
            return emit(g, "Mul", type_, x, emit(g, "HardSigmoid", type_, x, alpha=1 / 6, beta=0.5))
        case "LessOrEqual", [a, b]:
            return emit(g, "Or", type_, emit(g, "Less", type_, a, b), emit(g, "Equal", type_, a, b))
        case "Max" | "Min" as kind, [a, b] if type_.dtype.kind != "f":
            is_less = emit(g, "Less", Type(BOOL, type_.shape), a, b)
            return emit(g, "Where", type_, is_less, *((b, a) if kind == "Max" else (a, b)))
    return None
