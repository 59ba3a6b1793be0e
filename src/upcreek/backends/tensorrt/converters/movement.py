"""Operators that rearrange or pick elements."""

from __future__ import annotations

import numpy as np

from upcreek.backends.tensorrt.converters.table import converts, rewrites
from upcreek.backends.tensorrt.network import Network, Tensor
from upcreek.ir import Node, Value, same
from upcreek.ir.sizes import bounds, choose, minimum
from upcreek.ops import (
    Concat,
    Expand,
    Gather,
    Iota,
    NonZero,
    Pad,
    Reshape,
    Scatter,
    SearchSorted,
    Sizes,
    Slice,
    Transpose,
    UpdateSlice,
)
from upcreek.ops.reduction import extreme
from upcreek.passes.decompositions import indexing
from upcreek.passes.rewrite import Rewriter

_MOST_PAIRS = 1 << 26
"""How many comparisons may be spent on emulating a scatter that TensorRT lacks."""
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}

rewrites(UpdateSlice)(indexing.update_slice)
rewrites(SearchSorted)(indexing.search_sorted)


@converts(Sizes)
def sizes(n: Network, op: Sizes, node: Node) -> Tensor:
    return n.cast(n.reshape(n.sizes(op.elements), op.shape), op.dtype)


@converts(Reshape)
def reshape(n: Network, op: Reshape, node: Node) -> Tensor:
    return n.reshape(n[node.inputs[0]], op.shape)


@converts(Transpose)
def transpose(n: Network, op: Transpose, node: Node) -> Tensor:
    return n.add("shuffle", n[node.inputs[0]], first_transpose=op.permutation)


@converts(Expand)
def expand(n: Network, op: Expand, node: Node) -> Tensor:
    (x,) = node.inputs
    steps = tuple(1 if same(have, want) else minimum(have - 1, 1) for have, want in zip(x.shape, op.shape))
    return n.slice(n[x], (0,) * x.rank, op.shape, steps)


@converts(Slice)
def slice_(n: Network, op: Slice, node: Node) -> Tensor:
    starts = tuple(choose(count > 0, start, 0) for start, count in zip(op.starts, op.shape))
    return n.slice(n[node.inputs[0]], starts, op.shape, op.steps)


@converts(Pad)
def pad(n: Network, op: Pad, node: Node) -> Tensor:
    (x,), starts = node.inputs, tuple(-before for before, _ in op.pads)
    return n.slice(n[x], starts, node.output.shape, (1,) * x.rank, n.constant(np.array(op.value).astype(x.dtype)))


@converts(Concat)
def concat(n: Network, op: Concat, node: Node) -> Tensor:
    return n.add("concatenation", [n[part] for part in node.inputs], axis=op.axis)


@converts(Iota)
def iota(n: Network, op: Iota, node: Node) -> Tensor:
    length_start_step = dict(enumerate([n.sizes([op.size]), n.scalar(0), n.sizes([1])]))
    return n.add("fill", (1,), n.trt.FillOperation.LINSPACE, n.type(np.int64), more=length_start_step)


@converts(Gather)
def gather(n: Network, op: Gather, node: Node) -> Tensor:
    x, indices = node.inputs
    return n.add("gather", n[x], n[indices], op.axis)


def _too_many_pairs(node: Node) -> str | None:
    op, (x, indices, _) = node.op, node.inputs
    assert isinstance(op, Scatter)
    if op.combine == "assign":
        too_many = bounds(indices.size * indices.size)[0] > _MOST_PAIRS
        return "TensorRT does not say which update of a repeated index wins" if too_many else None
    too_many = bounds(x.size * indices.size)[1] > _MOST_PAIRS
    return f"TensorRT's scatter cannot {op.combine}, and this one may be large" if too_many else None


@rewrites(Scatter)
def combine_by_reducing(g: Rewriter, op: Scatter, node: Node) -> Value | None:
    if op.combine == "assign":
        return None
    (x, indices, updates), kind = node.inputs, _REDUCTIONS[op.combine]
    hits = g.equal(g.iota(x.shape[0], rank=2), indices)
    neutral = {"sum": 0, "prod": 1}.get(kind, extreme(kind, x.dtype))
    selected = g.where(g.reshape(hits, (*hits.shape, *(1,) * (x.rank - 1))), updates, neutral)
    return g.apply(op.combine, x, g.reduce(kind, selected, [1]))


@converts(Scatter, unless=[_too_many_pairs])
def scatter(n: Network, op: Scatter, node: Node) -> Tensor:
    x, indices, updates = node.inputs
    return n.add("scatter", n[x], n.reshape(n[indices], (indices.size, 1)), n[updates], n.trt.ScatterMode.ND)


@converts(NonZero)
def nonzero(n: Network, op: NonZero, node: Node) -> Tensor:
    return n.add("gather", n.cast(n.add("non_zero", n[node.inputs[0]]), np.int64), n.scalar(0), 0)
