"""Rules that fold constant scales and shifts, batch norm among them, into the weights next to them.

A folded weight is always a new constant, so a weight that several layers share stays right for each.
Every rule here changes rounding, so it applies only where `passes.rounding` allows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from upcreek.ir import Array, Node, Value, same, same_shape
from upcreek.ops import Conv, ConvTranspose, Elementwise, MatMul, Pool, Quantize, Reduce, Reshape
from upcreek.ops.linear import Convolution
from upcreek.passes.rewrite import Rewriter, Rules
from upcreek.passes.rounding import are_learned, is_approximate

ADD, MULTIPLY = Elementwise("add"), Elementwise("multiply")
_MAX_BIAS = 2.0**15
"""A larger shift is there to mask, or to round as in `(x + large) - large`."""


class WithConstant(NamedTuple):
    node: Node
    x: Value
    constant: Value
    elements: Array


def with_constant(node: Node | None, op: Elementwise) -> WithConstant | None:
    """Match `x + c` or `x * c` for a finite float constant that does not widen `x`."""
    if node is None or node.op != op or node.output.dtype.kind != "f":
        return None
    for x, other in (node.inputs, node.inputs[::-1]):
        if other.constant is not None and same_shape(x.shape, node.output.shape) and np.isfinite(other.constant).all():
            return WithConstant(node, x, other, other.constant)
    return None


def with_bias(node: Node | None) -> WithConstant | None:
    """Match `x + c` for a constant that is small enough to be added at any point of a layer's sum."""
    shift = with_constant(node, ADD)
    return shift if shift and float(np.abs(shift.elements).max(initial=0)) <= _MAX_BIAS else None


def layer(node: Node | None) -> tuple[Array, int] | None:
    """The constant weights of a convolution or of a product with a matrix, and the axis of its channels."""
    if node is None or not isinstance(node.op, Convolution | MatMul) or (weights := node.inputs[1].constant) is None:
        return None
    if isinstance(node.op, MatMul):
        return (weights, node.output.rank - 1) if weights.ndim == 2 else None
    return weights, node.output.rank - 1 if node.op.channels_last else 1


def per_channel(match: WithConstant, axis: int, channels: int) -> Array | None:
    """The constant as a vector of one element a channel, if it varies along no other axis."""
    if any(size != 1 for position, size in enumerate(match.elements.shape) if position != axis):
        return None
    return np.broadcast_to(match.elements.reshape(-1), channels)


@np.errstate(all="ignore")
def _scaled(node: Node, weights: Array, factors: Array, *, outputs: bool) -> Array:
    """The weights that multiply each output channel, or each input channel, by a factor."""
    if not isinstance(node.op, Convolution):
        return weights * (factors if outputs else factors[:, None])
    groups = node.op.groups
    grouped = weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
    leading = outputs != isinstance(node.op, ConvTranspose)
    return (grouped * factors.reshape((groups, -1, 1, 1) if leading else (groups, 1, -1, 1))).reshape(weights.shape)


def _learned_layer(node: Node | None) -> tuple[Array, int] | None:
    """A quantised layer was learned too, although its weights may be stored as whole numbers."""
    found = layer(node)
    return found if node and found and (are_learned(found[0]) or _holds_levels(node.inputs[0])) else None


def _holds_levels(x: Value) -> bool:
    while (node := x.producer) and isinstance(node.op, Reshape):
        x = node.inputs[0]
    return node is not None and isinstance(node.op, Quantize)


def _is_in_range(array: Array) -> bool:
    """Whether the largest magnitude leaves half of the exponent's range on each side, for what it multiplies."""
    limits, peak = np.finfo(array.dtype), max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return float(limits.smallest_normal) ** 0.5 <= peak <= float(limits.max) ** 0.5


def _with_scaled_weights(g: Rewriter, node: Node, x: Value, weights: Array) -> Value | None:
    return g.emit(node.op, x, g.constant(weights)) if _is_in_range(weights) else None


def merge_biases(g: Rewriter, node: Node) -> Value | None:
    """Two shifts after a layer are one. Two scales are never merged with each other: each goes into the weights."""
    outer = with_bias(node)
    if not (outer and (inner := with_bias(g.only_producer(outer.x)))):
        return None
    if not _learned_layer(g.only_producer(inner.x)):
        return None
    merged = (inner.constant + outer.constant).constant
    if merged is None or merged.size > max(inner.elements.size, outer.elements.size) or not np.isfinite(merged).all():
        return None
    g.absorb(inner.node)
    return inner.x + g.constant(merged)


def scale_before_shift(g: Rewriter, node: Node) -> Value | None:
    """`(layer + b) * a` is `layer * a + b * a`, which brings the scale next to the weights."""
    scale = with_constant(node, MULTIPLY)
    if not (scale and (shift := with_bias(g.only_producer(scale.x)))):
        return None
    found = _learned_layer(g.only_producer(shift.x))
    if not found or per_channel(scale, found[1], _channels(shift.x, found[1])) is None:
        return None
    if not _is_in_range(scale.elements):
        return None
    g.absorb(shift.node)
    return shift.x * scale.constant + shift.constant * scale.constant


def _channels(x: Value, axis: int) -> int:
    size = x.shape[axis]
    return size if isinstance(size, int) else 1


def fold_scale_after(g: Rewriter, node: Node) -> Value | None:
    scale = with_constant(node, MULTIPLY)
    if not (scale and (source := g.only_producer(scale.x)) and (found := _learned_layer(source))):
        return None
    weights, axis = found
    if (factors := per_channel(scale, axis, _channels(scale.x, axis))) is None:
        return None
    g.absorb(source)
    return _with_scaled_weights(g, source, source.inputs[0], _scaled(source, weights, factors, outputs=True))


def fold_affine_before(g: Rewriter, node: Node) -> Value | None:
    """A scale of the input goes into the weights. So does its shift, unless zeros of padding would be shifted too."""
    if not (found := _learned_layer(node)) or not isinstance(channels := node.inputs[0].shape[found[1]], int):
        return None
    (weights, axis), source = found, g.only_producer(node.inputs[0])
    if (scale := with_constant(source, MULTIPLY)) and (factors := per_channel(scale, axis, channels)) is not None:
        return _with_scaled_weights(g, node, scale.x, _scaled(node, weights, factors, outputs=False))
    shift = with_bias(source)
    # A bias stays with the layer that it follows, where it costs nothing.
    if not (shift and with_constant(g.only_producer(shift.x), MULTIPLY) and _is_unpadded(node)):
        return None
    if (amounts := per_channel(shift, axis, channels)) is None:
        return None
    products = _scaled(node, weights, amounts.astype(np.float64), outputs=False)
    bias = products.sum(0) if isinstance(node.op, MatMul) else products.reshape(len(weights), -1).sum(1)
    shape = [-1 if position == axis else 1 for position in range(node.output.rank)]
    return g.emit(node.op, shift.x, node.inputs[1]) + g.constant(bias.reshape(shape), weights.dtype)


def merge_products(g: Rewriter, node: Node) -> Value | None:
    """Two products with nothing but a bias between them are one, where that takes no more multiplications."""
    source = g.only_producer(node.inputs[0])
    if shift := with_bias(source):
        source = g.only_producer(shift.x)
    if not (source and source.op == node.op and (inner := _learned_layer(source)) and (outer := layer(node))):
        return None
    (first, axis), (second, _) = inner, outer
    amounts = per_channel(shift, axis, len(second)) if shift else np.zeros(len(second))
    if amounts is None or len(first) * second.shape[1] > first.size + second.size:
        return None
    with np.errstate(all="ignore"):
        merged = (np.vstack([first, amounts], dtype=np.float64) @ second).astype(first.dtype)
    if not (np.isfinite(merged).all() and _is_in_range(merged[:-1])):
        return None
    g.absorb(source)
    return g.matmul(source.inputs[0], g.constant(merged[:-1])) + g.constant(merged[-1])


def _is_unpadded(node: Node) -> bool:
    return node.op.is_unpadded if isinstance(node.op, Conv) else isinstance(node.op, MatMul)


def _is_pointwise(node: Node) -> bool:
    return isinstance(node.op, Conv) and node.op.is_pointwise(node.inputs[1].shape)


def factor_gate(g: Rewriter, node: Node) -> Value | None:
    """`x + x * gate` is `x * (1 + gate)`, which is half the work where the gate is the smaller tensor."""
    if node.op != ADD or node.output.dtype.kind != "f":
        return None
    for x, gated in (node.inputs, node.inputs[::-1]):
        if (product := g.only_producer(gated)) and product.op == MULTIPLY and x in product.inputs:
            gate = product.inputs[product.inputs[0] is x]
            if not same_shape(gate.shape, gated.shape) and is_approximate(gate):
                g.absorb(product)
                return x * (gate + 1)
    return None


def average_before_widening(g: Rewriter, node: Node) -> Value | None:
    """The mean over the pixels of a 1x1 convolution is the convolution of their mean.

    That reads fewer channels, and leaves the convolution to its other user alone: a squeeze-and-excitation gate
    can then be applied as it is computed.
    """
    op, source = node.op, node.inputs[0].producer
    assert isinstance(op, Reduce)
    if op.kind != "mean" or not (source and isinstance(conv := source.op, Conv) and (found := _learned_layer(source))):
        return None
    (weights, axis), x = found, source.inputs[0]
    if not _is_pointwise(source) or axis in op.axes or weights.shape[1] * conv.groups > len(weights):
        return None
    return g.emit(conv, g.emit(op, x), source.inputs[1])


def pool_before_pointwise(g: Rewriter, node: Node) -> Value | None:
    """An average pool commutes with a 1x1 convolution, its bias and a residual, which then see fewer pixels."""
    op, x, residual = node.op, node.inputs[0], None
    assert isinstance(op, Pool)
    counts_padding = not all(same(amount, 0) for pair in op.counted for amount in pair)
    if op.kind != "mean" or max(op.strides) == 1 or counts_padding:
        return None
    if (total := g.only_producer(x)) and total.op == ADD and not with_constant(total, ADD):
        x, residual = sorted(total.inputs, key=lambda term: _biased_pointwise(g, term, op) is None)
    if not (found := _biased_pointwise(g, x, op)) or (residual and not same_shape(residual.shape, x.shape)):
        return None
    conv, bias = found
    g.absorb(conv)
    result = g.emit(conv.op, g.emit(op, conv.inputs[0]), conv.inputs[1])
    result = result + bias.constant if bias else result
    return result + g.emit(op, residual) if residual else result


def _biased_pointwise(g: Rewriter, x: Value, pool: Pool) -> tuple[Node, WithConstant | None] | None:
    """Not a quantised one, whose input must stay whole levels."""
    bias = with_bias(g.only_producer(x))
    conv = g.only_producer(bias.x if bias else x)
    if not (conv and (found := layer(conv)) and _is_pointwise(conv)) or _holds_levels(conv.inputs[0]):
        return None
    weights, axis = found
    is_uniform = not bias or per_channel(bias, axis, len(weights)) is not None
    return (conv, bias) if is_uniform and are_learned(weights) and {0, axis}.isdisjoint(pool.axes) else None


RULES: Rules = {
    Elementwise: [merge_biases, scale_before_shift, fold_scale_after, factor_gate],
    Conv: [fold_affine_before],
    ConvTranspose: [fold_affine_before],
    MatMul: [fold_affine_before, merge_products],
    Pool: [pool_before_pointwise],
    Reduce: [average_before_widening],
}
