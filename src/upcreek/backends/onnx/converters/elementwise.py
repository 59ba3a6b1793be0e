"""Scalar functions, the activations that runtimes fuse into layers, and element types that they lack."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek import ops
from upcreek.backends.onnx.converters.table import converts, rewrites
from upcreek.backends.onnx.operators import Onnx, emit, is_onnx
from upcreek.ir import Node, Op, Type, Value, same
from upcreek.ops import Builder, Cast, Elementwise
from upcreek.ops.elementwise import BOOL
from upcreek.passes.affine import ADD, MULTIPLY
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.rewrite import Rewriter

_RENAMED = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "remainder": "Mod",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "less_equal": "LessOrEqual",
    "negative": "Neg",
}
_HARD_SWISH = (("alpha", float(np.float32(1 / 6))), ("beta", 0.5))


def is_nan(g: Builder, x: Value) -> Value:
    """Not `IsNaN`: where OpenVINO fuses that with its neighbours, other readers of `x` get wrong values."""
    flags = Type(BOOL, x.shape)
    return emit(g, "Not", flags, emit(g, "Equal", flags, x, x))


@converts(Elementwise, ops.Reduce, ops.ArgReduce, ops.Sort, ops.Cumsum, ops.MatMul, ops.Pad, ops.Scatter)
def widen(g: Rewriter, op: Op, node: Node) -> Sequence[Value] | None:
    """Booleans and narrow integers are computed as int32, as runtimes have little arithmetic on them."""
    is_where = op.name == "where"
    narrow = node.inputs[is_where].dtype
    if narrow.kind == "f" or narrow.itemsize >= 4 or (narrow == BOOL and op.name in arithmetic.LOGICAL):
        return None
    wide = [g.cast(x, np.int32) if x.dtype == narrow else x for x in node.inputs[is_where:]]
    results = g.emit_all(op, *node.inputs[:is_where], *wide)
    if narrow == BOOL and isinstance(op, ops.Reduce):
        results = (results[0] > 0,)  # the maximum of nothing is negative
    return [g.cast(result, output.dtype) for result, output in zip(results, node.outputs)]


@converts(Elementwise)
def function(g: Rewriter, op: Elementwise, node: Node) -> Value:
    kind = _RENAMED.get(op.function, op.function.title())
    if op.function in arithmetic.LOGICAL and node.output.dtype != BOOL:
        kind = f"Bitwise{kind}"
    x, floor = _with_number(node, op)
    if op.function == "maximum" and floor == 0:
        return emit(g, "Relu", node.output.type, x)
    return emit(g, kind, node.output.type, *_unexpanded(g, node))


def _unexpanded(g: Rewriter, node: Node) -> Sequence[Value]:
    """ONNX broadcasts a size that turns out 1 in a run, where we need an `Expand` of each operand."""
    sources = [x.producer.inputs[0] if x.producer and is_onnx(x.producer, "Expand") else x for x in node.inputs]
    columns = zip(node.output.shape, zip(*(x.shape for x in sources if x.rank)))
    is_implied = all(
        any(same(size, wanted) for size in (*sizes, g.common_size([n for n in sizes if not same(n, 1)] or [1])))
        for wanted, sizes in columns
    )
    return sources if is_implied else node.inputs


@converts(Cast)
def cast(g: Rewriter, op: Cast, node: Node) -> Value:
    return emit(g, "Cast", node.output.type, *node.inputs, to=op.dtype)


# Activations


def _with_number(node: Node, op: Op) -> tuple[Value, float | None]:
    """If the node applies `op` to a float32 tensor and one number, those two."""
    if node.op == op and node.output.dtype == np.float32:
        for x, other in zip(node.inputs[::-1], node.inputs):
            if other.constant is not None and other.constant.size == 1 and x.rank == node.output.rank:
                return x, other.constant.item()
    return node.outputs[0], None


def _undo(g: Rewriter, value: Value, op: Op) -> tuple[Value, float | None]:
    source = g.only_producer(value)
    x, number = (value, None) if source is None else _with_number(source, op)
    return (value, None) if number is None else (x, number)


@rewrites(Elementwise)
def clip(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    raised, high = _with_number(node, Elementwise("minimum"))
    x, low = _undo(g, raised, Elementwise("maximum"))
    if high is None or low is None or not low <= high:
        return None
    scaled, shift = _undo(g, x, ADD)
    plain, slope = _undo(g, scaled, MULTIPLY)
    if (low, high) == (0, 1) and shift is not None and slope is not None:
        return emit(g, "HardSigmoid", node.output.type, plain, alpha=slope, beta=shift)
    return emit(g, "Clip", node.output.type, x, g.constant(low, x.dtype), g.constant(high, x.dtype))


@rewrites(ops.Sort, ops.ArgReduce)
def rank_exact_sigmoids(g: Rewriter, op: Op, node: Node) -> Sequence[Value] | None:
    """ONNX Runtime's Sigmoid gives one result for all inputs below -18, and so loses their order."""

    def exact(value: Value) -> Value | None:
        if (source := value.producer) and source.op == Elementwise("sigmoid"):
            return 1 / (1 + g.apply("exp", -source.inputs[0]))
        if source and isinstance(source.op, ops.Reshape | ops.Transpose):
            inner = exact(source.inputs[0])
            return None if inner is None else g.emit(source.op, inner)
        return None

    scores = exact(node.inputs[0])
    return None if scores is None else g.emit_all(op, scores)


@rewrites(Elementwise)
def gated(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    """Activations that combine `x` with a function of itself."""
    for x, other in zip(node.inputs, node.inputs[::-1]):
        if not (gate := g.only_producer(other)):
            continue
        is_hard = isinstance(gate.op, Onnx) and is_onnx(gate, "HardSigmoid") and gate.op.settings == _HARD_SWISH
        if op == MULTIPLY and is_hard and gate.inputs[0] is x:
            return emit(g, "HardSwish", node.output.type, x)
        scaled, slope = _with_number(gate, MULTIPLY)
        if op.function == "maximum" and scaled is x and slope is not None and 0 < slope <= 1:
            return emit(g, "LeakyRelu", node.output.type, x, alpha=slope)
    return None


# Functions that ONNX lacks


def floor_divide(g: Builder, a: Value, b: Value) -> Value:
    dtype = np.promote_types(a.dtype, np.int32)
    dividend, divisor = g.cast(a, dtype), g.cast(b, dtype)
    multiple = dividend - dividend % divisor  # Div rounds towards zero
    return g.cast(emit(g, "Div", multiple.type, multiple, divisor), a.dtype)


def remainder(g: Builder, a: Value, b: Value) -> Value | None:
    if a.dtype.kind != "f":
        return None
    rest = emit(g, "Mod", (a + b).type, a, b, fmod=1)
    return g.where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)


def power(g: Builder, base: Value, exponent: Value) -> Value | None:
    """Integers by repeated squaring, as runtimes go through floats. From the 64th on, only those of 0 and ±1 fit."""
    if base.dtype.kind == "f":
        return None
    wide, signed = (g.cast(x, np.promote_types(x.dtype, np.int32)) for x in (base, exponent))
    rest = g.apply("abs", signed)
    rest, square, result = g.minimum(rest, rest % 2 + 62), wide, g.constant(1, wide.dtype)
    for _ in range(6):
        result, square, rest = result * g.where(rest % 2 > 0, square, 1), square * square, rest // 2
    return g.cast(g.where((signed < 0) & ~g.equal(g.apply("abs", wide), 1), 0, result), base.dtype)


rewrites(Elementwise)(
    arithmetic.scalar_functions(floor_divide, remainder, power, arithmetic.atan2, arithmetic.expm1, arithmetic.log1p)
)
