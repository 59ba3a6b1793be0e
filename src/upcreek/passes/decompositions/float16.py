"""Float16 operators as float32 ones between casts. As in Paddle, each result is rounded to float16."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek.ir import Graph, Node, Value
from upcreek.ops import Cast, Elementwise, Opaque, Quantize
from upcreek.passes.decompositions.arithmetic import quantize
from upcreek.passes.rewrite import Rewriter, rewrite


def has_float16(graph: Graph) -> bool:
    return any(value.dtype == np.float16 for node in graph.walk() for value in (*node.inputs, *node.outputs))


def widen_float16(graph: Graph) -> Graph:
    """Rewrite a graph in place. A loop or a branch that carries float16 from outside still does so."""
    if not has_float16(graph):
        return graph
    return rewrite(graph, {type(node.op): [_widen] for node in graph.walk()} | {Elementwise: [_widen]})


def _widen(g: Rewriter, node: Node) -> Sequence[Value] | None:
    if isinstance(node.op, Cast):
        # From float64, rounding twice could give another result.
        dtypes = {node.inputs[0].dtype.name, node.output.dtype.name}
        is_indirect = "float16" in dtypes and "float32" not in dtypes and node.inputs[0].dtype != np.float64
        return [g.cast(g.cast(node.inputs[0], np.float32), node.output.dtype)] if is_indirect else None
    if node.op.regions or isinstance(node.op, Opaque) or not any(x.dtype == np.float16 for x in node.inputs):
        return None
    if isinstance(node.op, Quantize):
        return [quantize(g, node.op, node)]  # its product is rounded to float16 before it is rounded to a level
    results = g.emit_all(node.op, *(g.cast(x, np.float32) if x.dtype == np.float16 else x for x in node.inputs))
    return [g.cast(result, output.dtype) for result, output in zip(results, node.outputs)]
