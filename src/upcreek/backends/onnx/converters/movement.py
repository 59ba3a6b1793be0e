"""Operators that rearrange elements. Their size operands are constants wherever ONNX has a shorthand."""

from __future__ import annotations

from upcreek.backends.onnx.converters.table import converts, rewrites
from upcreek.backends.onnx.operators import emit
from upcreek.ir import Node, Shape, Size, Value, same
from upcreek.ir.sizes import choose
from upcreek.ops import Concat, Expand, Iota, Pad, Reshape, Slice, Transpose, UpdateSlice
from upcreek.ops.movement import with_size
from upcreek.passes.decompositions import indexing
from upcreek.passes.rewrite import Rewriter

_ENDLESS = 2**31 - 1
"""Beyond any axis, and within the int32 that OpenVINO computes sizes in."""


@converts(Reshape)
def reshape(g: Rewriter, op: Reshape, node: Node) -> Value:
    (x,), type_ = node.inputs, node.output.type
    for kind, short, long in (("Unsqueeze", x.shape, op.shape), ("Squeeze", op.shape, x.shape)):
        if axes := _added_ones(short, long):
            return emit(g, kind, type_, x, g.sizes(axes))
    free = [axis for axis, size in enumerate(op.shape) if not isinstance(size, int)]
    if not any(same(size, 0) for size in op.shape):
        if len(free) == 1:
            return emit(g, "Reshape", type_, x, g.sizes(with_size(op.shape, free[0], -1)))
        if all(axis < x.rank and same(x.shape[axis], op.shape[axis]) for axis in free):
            return emit(g, "Reshape", type_, x, g.sizes([size if isinstance(size, int) else 0 for size in op.shape]))
    return emit(g, "Reshape", type_, x, g.sizes(op.shape), allowzero=1)


def _added_ones(short: Shape, long: Shape) -> list[int]:
    """The axes of size 1 by which `long` differs from `short`, if it differs by nothing else."""
    added: list[int] = []
    for axis, size in enumerate(long):
        position = axis - len(added)
        if position == len(short) or not same(size, short[position]):
            added.append(axis)
    return added if len(added) == len(long) - len(short) and all(same(long[axis], 1) for axis in added) else []


@converts(Transpose)
def transpose(g: Rewriter, op: Transpose, node: Node) -> Value:
    return emit(g, "Transpose", node.output.type, *node.inputs, perm=op.permutation)


@converts(Expand)
def expand(g: Rewriter, op: Expand, node: Node) -> Value:
    (x,) = node.inputs
    repeats = [1 if same(have, want) else want for have, want in zip(x.shape, op.shape)]
    return emit(g, "Expand", node.output.type, x, g.sizes(repeats))


@converts(Concat)
def concat(g: Rewriter, op: Concat, node: Node) -> Value:
    return emit(g, "Concat", node.output.type, *node.inputs, axis=op.axis)


@converts(Pad)
def pad(g: Rewriter, op: Pad, node: Node) -> Value:
    (x,), (before, after) = node.inputs, zip(*op.pads)
    return emit(g, "Pad", node.output.type, x, g.sizes([*before, *after]), g.tensor(op.value, x.dtype))


@converts(Iota)
def iota(g: Rewriter, op: Iota, node: Node) -> Value:
    return emit(g, "Range", node.output.type, g.sizes(0), g.sizes(op.size), g.sizes(1))


@converts(Slice)
def slice_(g: Rewriter, op: Slice, node: Node) -> Value:
    (x,) = node.inputs
    if not (axes := indexing.cut_axes(op, x.shape, op.shape)):
        return x
    starts, ends = zip(*(_ends(x.shape[axis], op.starts[axis], op.steps[axis], op.shape[axis]) for axis in axes))
    operands = (starts, ends, axes, [op.steps[axis] for axis in axes])
    return emit(g, "Slice", node.output.type, x, *map(g.sizes, operands))


def _ends(size: Size, start: Size, step: int, count: Size) -> tuple[Size, Size]:
    """ONNX counts a negative index from the end, so none may arise by accident."""
    end = start + count * step
    if step > 0:
        return start, _ENDLESS if same(end, size) else end
    if same(start, size - 1) and same(count, size):
        return -1, -_ENDLESS
    return choose(count > 0, start, 0), choose(count > 0, choose(end >= 0, end, -_ENDLESS), 0)


rewrites(UpdateSlice)(indexing.update_slice)
