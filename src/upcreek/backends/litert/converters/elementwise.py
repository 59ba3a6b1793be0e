"""Scalar functions, and the activations that LiteRT has as operators or inside its layers."""

from __future__ import annotations

import math

import numpy as np

from upcreek.backends.litert.converters.table import converts, needs, rewrites
from upcreek.backends.litert.operators import FLOAT32, emit, reemit
from upcreek.ir import Node, Op, Value
from upcreek.ops import Builder, Cast, Elementwise, Pad, Reduce
from upcreek.ops.elementwise import ZERO_DIVISOR
from upcreek.passes.affine import ADD, MULTIPLY
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.rewrite import Rewriter

_NUMBERS, _FLOATS = ("float32", "int32", "int64"), ("float32",)
_BUILTINS = {
    "add": ("ADD", _NUMBERS),
    "subtract": ("SUB", _NUMBERS),
    "multiply": ("MUL", _NUMBERS),
    "divide": ("DIV", _FLOATS),
    "floor_divide": ("FLOOR_DIV", ("int32",)),
    "remainder": ("FLOOR_MOD", _NUMBERS),
    "power": ("POW", _FLOATS),
    "maximum": ("MAXIMUM", _NUMBERS),
    "minimum": ("MINIMUM", _NUMBERS),
    "equal": ("EQUAL", _NUMBERS),
    "less": ("LESS", _NUMBERS),
    "less_equal": ("LESS_EQUAL", _NUMBERS),
    "and": ("LOGICAL_AND", ("bool",)),
    "or": ("LOGICAL_OR", ("bool",)),
    "xor": ("NOT_EQUAL", ("bool",)),
    "not": ("LOGICAL_NOT", ("bool",)),
    "where": ("SELECT_V2", (*_NUMBERS, "bool")),
    "negative": ("NEG", _NUMBERS),
    "sigmoid": ("LOGISTIC", _FLOATS),
    **{name: (name.upper(), _FLOATS) for name in ("abs", "floor", "round", "sqrt", "tanh", "sin", "cos")},
}
_ARITHMETIC = ("add", "subtract", "multiply", "divide")
_MAXIMUM, _MINIMUM = Elementwise("maximum"), Elementwise("minimum")
_WITH_ACTIVATION = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def is_nan(g: Builder, x: Value) -> Value:
    return ~g.equal(x, x)


converts(Elementwise, Reduce, Pad)(arithmetic.booleans_as_int32)


@converts(Elementwise)
def flatten_first(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    """The kernels that broadcast take only 4 or 5 axes, and abort the process on more."""
    shape = node.output.shape
    if len(shape) <= (5 if op.function in _ARITHMETIC and node.output.dtype == FLOAT32 else 4):
        return None
    return g.reshape(g.emit(op, *(g.flatten(g.expand(x, shape)) if x.rank else x for x in node.inputs)), shape)


@converts(Elementwise)
def exponential(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    """XNNPACK's EXP overflows a little early, and gives 0 for NaN."""
    if op.function != "exp":
        return None
    (x,) = node.inputs
    root = emit(g, "EXP", x.type, x * 0.5)
    return g.where(is_nan(g, x), x, root * root)


@converts(Elementwise)
def logarithm(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    """On some processors, XNNPACK's LOG gives a finite number for infinity and for NaN."""
    if op.function != "log":
        return None
    (x,) = node.inputs
    return g.where(x < math.inf, emit(g, "LOG", x.type, x), x)


@converts(Elementwise)
def function(g: Rewriter, op: Elementwise, node: Node) -> Value:
    inputs, dtype = node.inputs, node.inputs[-1].dtype
    if op.function == "abs" and dtype != FLOAT32:
        return g.maximum(inputs[0], -inputs[0])
    kind, dtypes = _BUILTINS.get(op.function, ("", ()))
    needs(dtype.name in dtypes, f"it has no {op.name} for {dtype}")
    if op.function in ("floor_divide", "remainder") and dtype != FLOAT32:
        is_zero = g.equal(inputs[1], 0)
        inputs = (inputs[0], g.ensure(inputs[1], ~is_zero, ZERO_DIVISOR) + g.cast(is_zero, dtype))
    result = emit(g, kind, node.output.type, *inputs)
    if op in (_MAXIMUM, _MINIMUM) and dtype == FLOAT32 and all(x.constant is None for x in inputs):
        return g.where(is_nan(g, inputs[0]) | is_nan(g, inputs[1]), math.nan, result)
    return result


@converts(Cast)
def cast(g: Rewriter, op: Cast, node: Node) -> Value:
    return emit(g, "CAST", node.output.type, *node.inputs)


# Activations


def _operand_beside(node: Node | None, op: Op, number: float) -> Value | None:
    """The tensor, if the node applies `op` to a float tensor and this one number."""
    if node and node.op == op and node.output.dtype == FLOAT32:
        for x, other in zip(node.inputs, node.inputs[::-1]):
            if other.constant is not None and other.constant.size == 1 and x.rank == node.output.rank:
                return x if other.constant.item() == np.float32(number) else None
    return None


def _activate(g: Rewriter, x: Value, activation: str) -> Value:
    layer = g.only_producer(x)
    if layer and layer.op.name in _WITH_ACTIVATION and _activation(layer) in (None, "RELU"):
        g.absorb(layer)
        return reemit(g, layer, *layer.inputs, fusedActivationFunction=activation)
    return emit(g, activation, x.type, layer.inputs[0] if layer and layer.op.name == "RELU" else x)


def _activation(node: Node) -> str | None:
    fused = dict(node.op.attributes.get("settings", ())).get("fusedActivationFunction")
    return "RELU" if node.op.name == "RELU" else fused


@rewrites(Elementwise)
def relu(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    if x := _operand_beside(node, _MAXIMUM, 0):
        return _activate(g, x, "RELU")
    if (x := _operand_beside(node, _MINIMUM, 6)) and (source := g.only_producer(x)) and _activation(source) == "RELU":
        return _activate(g, x, "RELU6")
    return None


@rewrites(Elementwise)
def hard_swish(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    """`x * min(relu(x / 6 + 0.5), 1)`."""
    for x, gate in zip(node.inputs, node.inputs[::-1]) if op == MULTIPLY else ():
        raised = _operand_beside(gate.producer, _MINIMUM, 1)
        if raised and raised.producer and raised.producer.op.name == "RELU":
            scaled = _operand_beside(raised.producer.inputs[0].producer, ADD, 0.5)
            if scaled and _operand_beside(scaled.producer, MULTIPLY, 1 / 6) is x:
                return emit(g, "HARD_SWISH", x.type, x)
    return None


# Functions that LiteRT lacks


rewrites(Elementwise)(arithmetic.scalar_functions(arithmetic.erf, arithmetic.tan, arithmetic.expm1, arithmetic.log1p))
