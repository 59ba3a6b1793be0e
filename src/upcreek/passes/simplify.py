"""Rules that remove or merge nodes which only move elements, or do nothing at all."""

from __future__ import annotations

from dataclasses import replace

from upcreek.ir import Node, Value, same, same_shape
from upcreek.ops import Cast, Concat, Conv, Elementwise, Expand, Pad, Reshape, Slice, Transpose
from upcreek.ops.movement import permute
from upcreek.passes.rewrite import Rewriter, Rules

_IDENTITY = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "power": 1}


def merge_reshapes(g: Rewriter, node: Node) -> Value | None:
    (x,) = node.inputs
    if x.producer and isinstance(x.producer.op, Reshape):
        return g.reshape(x.producer.inputs[0], node.output.shape)
    return x if same_shape(x.shape, node.output.shape) else None


def merge_transposes(g: Rewriter, node: Node) -> Value | None:
    (x,), op = node.inputs, node.op
    assert isinstance(op, Transpose)
    if x.producer and isinstance(inner := x.producer.op, Transpose):
        return g.transpose(x.producer.inputs[0], permute(inner.permutation, op.permutation))
    moved = [axis for axis in op.permutation if not same(x.shape[axis], 1)]
    return g.reshape(x, node.output.shape) if moved == sorted(moved) else None


def drop_no_op(g: Rewriter, node: Node) -> Value | None:
    """A cast, an expansion, a padding or a forward slice that leaves the type as it was."""
    (x,) = node.inputs
    backwards = isinstance(node.op, Slice) and min(node.op.steps, default=1) < 0
    return x if x.dtype == node.output.dtype and same_shape(x.shape, node.output.shape) and not backwards else None


def drop_identity_operand(g: Rewriter, node: Node) -> Value | None:
    """`x + 0`, `x * 1` and their like."""
    assert isinstance(node.op, Elementwise)
    if (identity := _IDENTITY.get(node.op.function)) is None:
        return None
    orders = [node.inputs, node.inputs[::-1]] if node.op.function in ("add", "multiply") else [node.inputs]
    for x, other in orders:
        if other.constant is not None and same_shape(x.shape, node.output.shape) and (other.constant == identity).all():
            return x
    return None


def square_by_multiplying(g: Rewriter, node: Node) -> Value | None:
    if node.op != Elementwise("power") or node.inputs[1].constant is None or node.inputs[1].rank:
        return None
    x, exponent = node.inputs[0], node.inputs[1].constant
    return x * x if exponent == 2 else x * x * x if exponent == 3 else None


def drop_empty_parts(g: Rewriter, node: Node) -> Value | None:
    assert isinstance(node.op, Concat)
    parts = [part for part in node.inputs if not same(part.shape[node.op.axis], 0)]
    return g.concat(parts, node.op.axis) if 0 < len(parts) < len(node.inputs) else None


def pad_in_convolution(g: Rewriter, node: Node) -> Value | None:
    """Zeros put around an image are the convolution's own padding."""
    conv, (x, filter_) = node.op, node.inputs
    assert isinstance(conv, Conv)
    if not (x.producer and isinstance(pad := x.producer.op, Pad)) or pad.value != 0 or conv.channels_last:
        return None
    if not all(same(amount, 0) for pair in pad.pads[:2] for amount in pair):
        return None
    pads = tuple((a + c, b + d) for (a, b), (c, d) in zip(conv.pads, pad.pads[2:]))
    return g.emit(replace(conv, pads=pads), x.producer.inputs[0], filter_)


RULES: Rules = {
    Cast: [drop_no_op],
    Concat: [drop_empty_parts],
    Conv: [pad_in_convolution],
    Elementwise: [drop_identity_operand, square_by_multiplying],
    Expand: [drop_no_op],
    Pad: [drop_no_op],
    Reshape: [merge_reshapes],
    Slice: [drop_no_op],
    Transpose: [merge_transposes],
}
