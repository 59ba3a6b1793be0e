"""Scalar functions and casts."""

from __future__ import annotations

from upcreek import ops
from upcreek.backends.tensorrt.converters.table import converts, rewrites
from upcreek.backends.tensorrt.network import Network, Tensor
from upcreek.ir import Node, Value, same
from upcreek.ops import Cast, Elementwise
from upcreek.ops.elementwise import BOOL
from upcreek.ops.linear import Convolution
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.rewrite import Rewriter

_RENAMED = {
    "add": "SUM",
    "subtract": "SUB",
    "multiply": "PROD",
    "divide": "DIV",
    "floor_divide": "FLOOR_DIV",
    "power": "POW",
    "maximum": "MAX",
    "minimum": "MIN",
    "negative": "NEG",
}
_MOVES = (ops.Reshape, ops.Transpose, ops.Slice, ops.Pad, ops.Expand, ops.Concat, Cast)
_ARITHMETIC = ("add", "subtract", "multiply", "divide")


def _lacks_function(node: Node) -> str | None:
    name, kind = node.op.name, node.inputs[-1].dtype.kind
    if name in arithmetic.LOGICAL and kind != "b":
        return "TensorRT has no operations on bits"
    if name == "power" and kind != "f":
        return "TensorRT has no powers of integers"
    return "TensorRT has no exact remainder of floats" if name == "remainder" and kind == "f" else None


rewrites(Elementwise, ops.Reduce, ops.ArgReduce, ops.Sort, ops.Pad, ops.Scatter, ops.SearchSorted)(
    arithmetic.booleans_as_int32
)
rewrites(Elementwise)(arithmetic.scalar_functions(arithmetic.atan2, arithmetic.expm1, arithmetic.log1p))


@rewrites(Elementwise)
def decompose(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    match op.function, node.inputs:
        case "less_equal", (a, b):
            return (a < b) | g.equal(a, b) if a.dtype.kind == "f" else ~(b < a)
        case "remainder", (a, b):
            return a - a // b * b
        case "negative", (x,) if x.dtype.kind != "f":
            return 0 - x
        case "abs", (x,) if x.dtype.kind != "f":
            return g.maximum(x, -x)
    return None


@rewrites(Elementwise)
def scale_with_extra_axis(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    """Hides from the builder that a convolution with no other use is multiplied or divided by a scalar.

    That of TensorRT-RTX 1.7 fails on `conv * 0.5`, and ends the process with a segmentation fault on
    `(conv + bias) / 3 * 0.5`. It looks through layers that change nothing, such as two transposes that cancel.
    TensorRT 10 and 11 have not been tried on these, and a crash cannot be caught.
    """
    if op.function not in ("multiply", "divide") or not any(same(_unexpanded(x).size, 1) for x in node.inputs):
        return None
    source: Node | None = node
    while source and (isinstance(source.op, _MOVES) or source.op.name in _ARITHMETIC):
        tensors = [x for x in map(_unexpanded, source.inputs) if x.constant is None and not same(x.size, 1)]
        source = g.only_producer(tensors[0]) if len(tensors) == 1 else None
    if not (source and isinstance(source.op, Convolution) and source.output.rank == node.output.rank):
        return None
    return g.squeeze(g.emit(op, *(g.unsqueeze(x, 0) if x.rank else x for x in node.inputs)), 0)


def _unexpanded(x: Value) -> Value:
    return x.producer.inputs[0] if x.producer and isinstance(x.producer.op, ops.Expand) else x


@converts(Elementwise, unless=[_lacks_function])
def function(n: Network, op: Elementwise, node: Node) -> Tensor:
    x, other, name = node.inputs[0], node.inputs[-1], _RENAMED.get(op.function, op.function.upper())
    if name == "MAX" and x.dtype.kind == "f" and not other.rank and other.constant == 0:
        name = "RELU"  # which TensorRT fuses into a convolution
    if name in ("RELU", "SIGMOID", "TANH"):
        return n.add("activation", n[x], getattr(n.trt.ActivationType, name))
    if name == "EQUAL" and x is other and x.dtype.kind == "f":
        return n.unary("NOT", n.is_nan(n[x], x.rank, x.dtype))  # or an optimiser might take it for true
    operands = [n.with_rank(value, node.output.rank) for value in node.inputs]
    if name == "WHERE":
        return n.add("select", *operands)
    return n.unary(name, *operands) if len(operands) == 1 else n.binary(name, *operands)


@rewrites(Cast)
def nonzero_is_true(g: Rewriter, op: Cast, node: Node) -> Value | None:
    return ~g.equal(node.inputs[0], 0) if op.dtype == BOOL else None


@converts(Cast)
def cast(n: Network, op: Cast, node: Node) -> Tensor:
    return n.cast(n[node.inputs[0]], op.dtype)
