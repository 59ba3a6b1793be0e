"""The machine pass that turns a matrix-vector product into dot products, fused with the expression before it.

Additive attention scores `tanh(keys + query) @ v` in every iteration of a loop. This way the tanh is never stored.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from upcreek.ir import Array, Graph, Node, Op, Require, Type, Value, same
from upcreek.ops import MatMul
from upcreek.passes.fusion import Fused, ScalarExpression, anchor

_MIN_K = 32
"""Below this, a horizontal sum for each row costs more than the idle lanes of a GEMM with N = 1."""


@dataclass(frozen=True)
class Dot(Op):
    """An expression of the other inputs, times the first, which is a column [K, 1]."""

    expression: ScalarExpression

    def infer(self, require: Require, column: Value, *operands: Value) -> Type:
        return Type(column.dtype, (*Fused(self.expression).infer(require, *operands).shape[:-1], 1))

    def compute(self, column: Array, *operands: Array) -> Array:
        return self.expression.compute(operands) @ column


def fuse_dots(graph: Graph) -> Graph:
    """Change, in place, a graph that `fuse` has made."""
    uses = graph.uses()
    producers = {node.output: node for node in graph.nodes if isinstance(node.op, Fused) and not node.op.anchor}
    absorbed, nodes = set(), []
    for node in graph.nodes:
        for region in node.op.regions:
            fuse_dots(region)
        if _has_one_column(node):
            x, column, *rest = node.inputs
            expression, operands, origins = ScalarExpression.identity(x.dtype), node.inputs[:1], node.origins
            if uses[x] == 1 and (source := producers.get(x)) and isinstance(source.op, Fused):
                expression, operands, origins = source.op.expression, source.inputs, source.origins + origins
                absorbed.add(source)
            dot = Dot(expression)
            op = replace(node.op, anchor=dot, arity=1 + len(operands)) if isinstance(node.op, Fused) else dot
            node = Node(op, (column, *operands, *rest), node.outputs, origins)
        nodes.append(node)
    graph.nodes = [node for node in nodes if node not in absorbed]
    return graph


def _has_one_column(node: Node) -> bool:
    if not isinstance(anchor(node), MatMul):
        return False
    right = node.inputs[1]
    return right.rank == 2 and same(right.shape[1], 1) and (right.shape[0] >= _MIN_K) is True
