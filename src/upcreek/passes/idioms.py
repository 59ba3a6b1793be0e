"""Rules that recognise what exporters spell out in arithmetic, and write it as the front ends write operators.

Kernels and converters then meet one form of layer norm, GELU and hard swish, whichever file it came from.
"""

from __future__ import annotations

import numpy as np

from upcreek.ir import Node, Op, Value
from upcreek.ops import Elementwise, Normalize, Reduce
from upcreek.passes.affine import ADD, MULTIPLY, with_constant
from upcreek.passes.rewrite import Rewriter, Rules
from upcreek.passes.rounding import is_approximate

_DIVIDE = Elementwise("divide")
_LARGEST_DIVISOR = 2.0**40
"""Within this factor of 1, a reciprocal is as precise as any other float32."""


def _operands(value: Value, op: Op) -> tuple[Value, ...]:
    """Empty unless `op` computes the value."""
    return value.producer.inputs if value.producer and value.producer.op == op else ()


def _with_number(node: Node | None, op: Elementwise) -> tuple[Value, float] | None:
    match = with_constant(node, op)
    return (match.x, match.elements.item()) if match and match.elements.size == 1 else None


def layer_norm(g: Rewriter, node: Node) -> Value | None:
    """`(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + epsilon)`, also with a reciprocal."""
    if node.op == MULTIPLY and (inverse := _operands(node.inputs[1], _DIVIDE)):
        is_one = inverse[0].constant is not None and not inverse[0].rank and inverse[0].constant == 1
        centred, deviation = node.inputs[0], inverse[1] if is_one else node.inputs[1]
    elif node.op == _DIVIDE:
        centred, deviation = node.inputs
    else:
        return None
    root = _operands(deviation, Elementwise("sqrt"))
    if not (root and (shifted := _with_number(root[0].producer, ADD)) and (variance := shifted[0].producer)):
        return None
    if not (isinstance(mean := variance.op, Reduce) and mean.kind == "mean"):
        return None
    difference = _operands(centred, Elementwise("subtract"))
    if not difference or _operands(difference[1], mean) != difference[:1]:
        return None
    is_square = _operands(variance.inputs[0], MULTIPLY) == (centred, centred)
    return g.emit(Normalize(mean.axes, shifted[1]), difference[0]) if is_square else None


def multiply_by_reciprocal(g: Rewriter, node: Node) -> Value | None:
    """A product is faster than a quotient, and can be folded into weights."""
    if node.op != _DIVIDE or node.output.dtype != np.float32:
        return None
    x, divisor = node.inputs
    if divisor.constant is None or divisor.constant.size != 1:
        return None
    is_moderate = 1 / _LARGEST_DIVISOR < abs(divisor.constant.item()) < _LARGEST_DIVISOR
    return x * (1 / divisor) if is_moderate and is_approximate(x) else None


def scale_the_gate(g: Rewriter, node: Node) -> Value | None:
    """`x * (erf(..) + 1) * 0.5` and `x * clip(x + 3, 0, 6) * (1 / 6)`: inside the gate, the factor joins an FMA."""
    if node.op != MULTIPLY:
        return None
    if outer := _with_number(node, MULTIPLY):
        product, factor = g.only_producer(outer[0]), outer[1]
        pairs = [(*pair, factor) for pair in _both_orders(product)] if product and product.op == MULTIPLY else []
    else:
        scaled = ((_with_number(g.only_producer(a), MULTIPLY), b) for a, b in _both_orders(node))
        pairs = [(inner[0], gate, inner[1]) for inner, gate in scaled if inner]
    for x, gate, factor in pairs:
        if 0 < factor < 1 and (result := _scaled_gate(g, x, gate, factor)):
            return x * result
    return None


def _both_orders(node: Node) -> list[tuple[Value, Value]]:
    a, b = node.inputs
    return [(a, b), (b, a)]


def _scaled_gate(g: Rewriter, x: Value, gate: Value, factor: float) -> Value | None:
    if (shifted := _with_number(g.only_producer(gate), ADD)) and shifted[1] * factor == 0.5 and is_approximate(x):
        return shifted[0] * factor + 0.5 if _operands(shifted[0], Elementwise("erf")) else None
    high = _with_number(g.only_producer(gate), Elementwise("minimum"))
    low = high and _with_number(g.only_producer(high[0]), Elementwise("maximum"))
    shifted = low and _with_number(g.only_producer(low[0]), ADD)
    if not (high and low and shifted and shifted[0] is x and is_approximate(x)):
        return None
    offset, lowest, highest = (float(np.float32(number * factor)) for _, number in (shifted, low, high))
    return g.clip(x * factor + offset, lowest, highest)


RULES: Rules = {Elementwise: [layer_norm, multiply_by_reciprocal, scale_the_gate]}
