"""Operators that rearrange elements."""

from __future__ import annotations

from upcreek.backends.litert.converters.table import converts, needs_rank, rewrites
from upcreek.backends.litert.operators import INT32, emit, numbers
from upcreek.ir import Node, Size, Type, Value, same
from upcreek.ir.sizes import choose
from upcreek.ops import Concat, Expand, Iota, Pad, Reshape, Slice, Transpose, UpdateSlice
from upcreek.ops.movement import with_size
from upcreek.passes.decompositions import indexing
from upcreek.passes.rewrite import Rewriter


@converts(Reshape)
def reshape(g: Rewriter, op: Reshape, node: Node) -> Value:
    needs_rank(op, node.output, 6)
    if not op.shape:
        return emit(g, "SQUEEZE", node.output.type, *node.inputs)
    free = [axis for axis, size in enumerate(op.shape) if not isinstance(size, int)]
    is_implied = len(free) == 1 and not same(node.output.size, 0)
    shape = with_size(op.shape, free[0], -1) if is_implied else op.shape
    return emit(g, "RESHAPE", node.output.type, *node.inputs, numbers(g, shape))


@converts(Transpose)
def transpose(g: Rewriter, op: Transpose, node: Node) -> Value:
    needs_rank(op, node.output, 6)
    return emit(g, "TRANSPOSE", node.output.type, *node.inputs, numbers(g, op.permutation))


@converts(Expand)
def expand(g: Rewriter, op: Expand, node: Node) -> Value:
    needs_rank(op, node.output, 8)
    return emit(g, "BROADCAST_TO", node.output.type, *node.inputs, numbers(g, op.shape))


@converts(Concat)
def concat(g: Rewriter, op: Concat, node: Node) -> Value:
    needs_rank(op, node.output, 6)
    return emit(g, "CONCATENATION", node.output.type, *node.inputs, axis=op.axis)


@converts(Pad)
def pad(g: Rewriter, op: Pad, node: Node) -> Value:
    (x,) = node.inputs
    needs_rank(op, x, 5)
    amounts = g.reshape(numbers(g, [amount for pair in op.pads for amount in pair]), (x.rank, 2))
    if op.value == 0:
        return emit(g, "PAD", node.output.type, x, amounts)
    return emit(g, "PADV2", node.output.type, x, amounts, g.tensor(op.value, x.dtype))


@converts(Iota)
def iota(g: Rewriter, op: Iota, node: Node) -> Value:
    limits = (numbers(g, limit) for limit in (0, op.size, 1))
    return g.cast(emit(g, "RANGE", Type(INT32, (op.size,)), *limits), node.output.dtype)


@converts(Slice)
def slice_(g: Rewriter, op: Slice, node: Node) -> Value:
    (x,) = node.inputs
    if not (cut := indexing.cut_axes(op, x.shape, op.shape)):
        return x
    needs_rank(op, x, 5)
    if all(step == 1 for step in op.steps):
        counts = [count if axis in cut else -1 for axis, count in enumerate(op.shape)]
        return emit(g, "SLICE", node.output.type, x, numbers(g, op.starts), numbers(g, counts))
    ends = list(map(_end, x.shape, op.starts, op.steps, op.shape))
    return emit(g, "STRIDED_SLICE", node.output.type, x, *(numbers(g, part) for part in (op.starts, ends, op.steps)))


def _end(size: Size, start: Size, step: int, count: Size) -> Size:
    """LiteRT counts a negative index from the end, so the place before the first is `-size - 1`."""
    end = start + count * step
    return end if step > 0 else choose(end >= 0, end, -size - 1)


rewrites(UpdateSlice)(indexing.update_slice)
