"""The machine pass that puts channels last.

Every value is tracked with the order that its axes really have. A transpose only changes that record; convolutions
and pools ask for channels-last; operators with a layout rule follow their inputs; and a real transpose appears
only where an operator needs an order that has not been computed yet.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from operator import mul

from upcreek.ir import Graph, Node, Op, Permutation, Shape, Value, same
from upcreek.ops import Builder, MatMul, Reshape, Transpose
from upcreek.ops.image import Resampling
from upcreek.ops.linear import Convolution
from upcreek.ops.movement import invert, numbers, permute
from upcreek.passes import simplify
from upcreek.passes.rewrite import Rewriter, rewrite


def to_channels_last(graph: Graph) -> Graph:
    """A graph with the same inputs and outputs, whose convolutions and pools are channels-last."""
    layout = _Layout()
    for node in graph.nodes:
        layout.add(node)
    outputs = tuple(layout.ordered(value, _identity_order(value)) for value in graph.outputs)
    result = Graph(graph.inputs, layout.g.nodes, outputs, graph.defines, graph.exports)
    return rewrite(result, {**simplify.RULES, MatMul: [permute_rows_instead]})


class _Layout:
    def __init__(self) -> None:
        self.g = Builder()
        self._forms: dict[Value, dict[Permutation, Value]] = {}
        """For each old value, the new ones that hold it with its axes in some order. The first is the original."""

    def forms(self, value: Value) -> dict[Permutation, Value]:
        return self._forms.setdefault(value, {_identity_order(value): value})

    def order(self, value: Value) -> Permutation:
        return next(iter(self.forms(value)))

    def ordered(self, value: Value, order: Permutation) -> Value:
        forms, current = self.forms(value), self.order(value)
        if order not in forms:
            forms[order] = self.g.transpose(forms[current], permute(invert(current), order))
        return forms[order]

    def add(self, node: Node) -> None:
        self.g.origins, op = node.origins, node.op
        if isinstance(op, Transpose):
            forms = self.forms(node.inputs[0]).items()
            self._forms[node.output] = {permute(invert(op.permutation), order): value for order, value in forms}
        elif isinstance(op, Reshape) and (
            orders := _reshape_orders(node.inputs[0], self.order(node.inputs[0]), op.shape)
        ):
            x = self.ordered(node.inputs[0], orders[0])
            self._forms[node.output] = {orders[1]: self.g.reshape(x, permute(op.shape, orders[1]))}
        elif isinstance(op, Convolution) and not op.channels_last:
            x, filter_ = node.inputs
            order = (0, *range(2, x.rank), 1)
            inputs = [self.ordered(x, order), self.ordered(filter_, _identity_order(filter_))]
            self._emit(node, replace(op, channels_last=True), inputs, order)
        elif (order := self._best_order(node)) and (permuted := op.permuted(order)):
            inputs = [self.ordered(x, order if x.rank == len(order) else _identity_order(x)) for x in node.inputs]
            self._emit(node, permuted, inputs, order)
        else:
            self._emit(
                node, op.map_regions(to_channels_last), [self.ordered(x, _identity_order(x)) for x in node.inputs], ()
            )

    def _emit(self, node: Node, op: Op, inputs: Sequence[Value], order: Permutation) -> None:
        for old, new in zip(node.outputs, self.g.emit_all(op, *inputs)):
            self._forms[old] = {order or _identity_order(old): new}

    def _best_order(self, node: Node) -> Permutation:
        """The order of the input that would cost most to transpose."""
        candidates = [x for x in node.inputs if x.constant is None and node.outputs and x.rank == node.outputs[0].rank]
        if not candidates:
            return ()
        costliest = max(candidates, key=lambda x: (len(_non_unit_axes(x.shape)), self.order(x) != _identity_order(x)))
        order = self.order(costliest)
        if isinstance(node.op, Resampling) and len(order) > len(node.op.axes):
            *outer, channels = (axis for axis in order if axis not in node.op.axes)
            return (*outer, *node.op.axes, channels)
        return order


def _identity_order(value: Value) -> Permutation:
    return tuple(range(value.rank))


def _non_unit_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if not same(size, 1)]


def _reshape_orders(x: Value, current: Permutation, shape: Shape) -> tuple[Permutation, Permutation] | None:
    """The orders of input and output, nearest to the current one, between which a reshape is still a reshape.

    Axes fall into groups that are merged or split among themselves. Groups may stand in any order, but within one
    the elements must be in Paddle's.
    """
    if current == _identity_order(x) or any(same(size, 0) for size in (*x.shape, *shape)):
        return None
    old, new = _non_unit_axes(x.shape), _non_unit_axes(shape)
    if not (old and new):
        return None
    old_sizes, new_sizes = (list(accumulate(permute(s, axes), mul))[:-1] for s, axes in ((x.shape, old), (shape, new)))
    cuts = [(i, j) for i, a in enumerate(old_sizes, 1) for j, b in enumerate(new_sizes, 1) if same(a, b)]
    groups = [(old[i:k], new[j:m]) for (i, j), (k, m) in pairwise([(0, 0), *cuts, (len(old), len(new))])]
    groups.sort(key=lambda group: current.index(group[0][0]))

    def complete(non_unit: list[int], rank: int) -> Permutation:
        return (*(axis for axis in range(rank) if axis not in non_unit), *non_unit)

    old_order, new_order = ([axis for group in groups for axis in group[side]] for side in (0, 1))
    return complete(old_order, x.rank), complete(new_order, len(shape))


def permute_rows_instead(g: Rewriter, node: Node) -> Value | None:
    """A transpose, a flatten and a product with a constant matrix need no transpose: the rows can move, once."""
    flat, matrix = node.inputs
    if not (flat.rank == 2 == matrix.rank and matrix.constant is not None and (reshape := g.only_producer(flat))):
        return None
    source = g.only_producer(reshape.inputs[0]) if isinstance(reshape.op, Reshape) else None
    if not (source and isinstance(source.op, Transpose) and source.op.permutation[0] == 0):
        return None
    batch, *features = source.output.shape
    if not same(batch, flat.shape[0]) or not all(isinstance(size, int) for size in features):
        return None
    rows = matrix.constant.reshape(1, *numbers(features), matrix.constant.shape[1])
    moved = rows.transpose(*invert(source.op.permutation), rows.ndim - 1).reshape(matrix.constant.shape)
    return g.matmul(g.reshape(source.inputs[0], flat.shape), g.constant(moved))
