"""The machine pass that multiplies embedding tables by the weights after them, once, so that a run only looks up.

A product is linear in each row, so `table[ids] @ weights` is `(table @ weights)[ids]`. Where several rows stand side
by side, as in the window of a `sequence_conv`, each slot has a table of its own and the results add up. That spends
memory, within a budget, to save nearly all of the layer's arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from upcreek.ir import Array, Graph, Node, Op, Require, Type, Value, same, same_shape
from upcreek.ops import Cast, Concat, Elementwise, Gather, MatMul, Reshape, Transpose
from upcreek.passes.rewrite import Rewriter, rewrite

_BUDGET_BYTES = 48 << 20
_MAX_MOVES = 8
"""How many operators may stand between a table and its product."""
_MIN_WIDTH = 16
"""Rows narrower than this are faster to multiply than their products are to fetch from memory."""


@dataclass(frozen=True)
class LookupSum(Op):
    """From a table [entries, slots, columns] and indices [..., slots], the sum of `table[indices[..., s], s]`."""

    def infer(self, require: Require, table: Value, indices: Value) -> Type:
        return Type(table.dtype, (*indices.shape[:-1], table.shape[-1]))

    def compute(self, table: Array, indices: Array) -> Array:
        return table[indices, np.arange(table.shape[1])].sum(-2)


def tabulate_products(graph: Graph, budget: int = _BUDGET_BYTES) -> Graph:
    """Rewrite a graph in place, with tables of at most `budget` bytes in all."""
    return rewrite(graph, {MatMul: [_Tabulator(budget)]})


class _Tabulator:
    def __init__(self, budget: int) -> None:
        self._budget = budget

    def __call__(self, g: Rewriter, node: Node) -> Value | None:
        x, weights = node.inputs[0], node.inputs[1].constant
        if weights is None or weights.ndim != 2 or weights.dtype.kind != "f" or not weights.size:
            return None
        joined = x.producer and x.producer.op == Concat(x.rank - 1)
        parts = x.producer.inputs if x.producer and joined else (x,)
        widths = [width for part in parts if isinstance(width := part.shape[-1], int)]
        if len(widths) < len(parts):
            return None
        blocks = np.split(weights, np.cumsum(widths)[:-1])
        found = [_pick_row(g, part, block) or self._look_up(g, part, block) for part, block in zip(parts, blocks)]
        terms = [term for term in found if term]
        if not terms:
            return None
        if rest := [position for position, term in enumerate(found) if not term]:
            left = g.concat([parts[position] for position in rest], -1)
            terms.append(g.matmul(left, g.constant(np.concatenate([blocks[position] for position in rest]))))
        return sum(terms[1:], terms[0])

    def _look_up(self, g: Rewriter, x: Value, weights: Array) -> Value | None:
        rows = x.producer.inputs[0] if x.producer and isinstance(x.producer.op, Reshape) else x
        width, (dim_k, columns) = rows.shape[-1] if rows.rank else 0, weights.shape
        if not isinstance(width, int) or width < _MIN_WIDTH or dim_k % width or not dim_k or x.constant is not None:
            return None
        tables: list[Array] = []
        if (indices := _row_indices(g, rows, tables)) is None:
            return None
        slots, entries = dim_k // width, sum(map(len, tables))
        if (cost := entries * slots * columns * weights.itemsize) > self._budget:
            return None
        self._budget -= cost
        side_by_side = weights.reshape(slots, width, columns).swapaxes(0, 1).reshape(width, -1)
        with np.errstate(all="ignore"):
            table = (np.concatenate(tables) @ side_by_side).reshape(entries, slots, columns)
        return g.emit(LookupSum(), g.constant(table), g.reshape(indices, (*x.shape[:-1], slots)))


def _row_indices(g: Rewriter, x: Value, tables: list[Array], moves: int = _MAX_MOVES) -> Value | None:
    """If `x` is made of whole rows of constants, add those to `tables` and give the index that each row has there.

    The indices are moved just as the rows were, so a bad index still fails in the operator that it was given to.
    """
    if x.constant is not None:
        first = sum(map(len, tables))
        tables.append(x.constant.reshape(-1, x.constant.shape[-1]))
        return g.constant(first + np.arange(len(tables[-1]), dtype=np.int64).reshape(x.constant.shape[:-1]))
    if not (moves and (node := x.producer) and (op := _without_last_axis(node))):
        return None
    count = len(node.inputs) if isinstance(op, Concat) else 1
    sources = [indices for source in node.inputs[:count] if (indices := _row_indices(g, source, tables, moves - 1))]
    if len(sources) < count:
        return None
    origins, g.origins = g.origins, node.origins
    indices = g.emit(op, *sources, *node.inputs[count:])
    g.origins = origins
    return indices


def _without_last_axis(node: Node) -> Op | None:
    """For a node that moves whole rows, the operator that moves single elements in the same way."""
    match op := node.op:
        case Gather(axis=axis) | Concat(axis=axis) if axis < node.inputs[0].rank - 1:
            return op
        case Reshape(shape=shape) if node.inputs[0].rank and same(shape[-1], node.inputs[0].shape[-1]):
            return replace(op, shape=shape[:-1])
        case Transpose(permutation=permutation) if permutation[-1] == len(permutation) - 1:
            return replace(op, permutation=permutation[:-1])
    return None


def _pick_row(g: Rewriter, x: Value, weights: Array) -> Value | None:
    """A one-hot vector picks a row of the weights, or zeros if its id is out of range."""
    cast = x.producer
    test = cast.inputs[0].producer if cast and isinstance(cast.op, Cast) else None
    if not (test and test.op == Elementwise("equal")):
        return None
    (ids, choices), count = test.inputs, len(weights)
    if ids.dtype != np.int64 or not same_shape(ids.shape, (*x.shape[:-1], 1)) or choices.constant is None:
        return None
    counting = np.arange(count).reshape(*[1] * (x.rank - 1), count)
    if not (np.array_equal(choices.constant, counting) and np.isfinite(weights).all()):
        return None
    ids = g.squeeze(ids, -1)
    return g.gather(g.constant(np.pad(weights, [(0, 1), (0, 0)])), g.where((ids >= 0) & (ids < count), ids, count))
