"""Which tensors are stored in fp16, when that precision is asked for.

Only those on their way into a convolution or a product, which rounds them anyway, and only if nothing sensitive reads
them too. So what goes into softmax, normalisation, sums, exponentials and comparisons stays fp32, as do the outputs.
"""

from __future__ import annotations

from upcreek import ops
from upcreek.backends.cuda.converters.chains import anchor, links
from upcreek.ir import Graph, Value
from upcreek.passes.fusion import Fused

_MULTIPLY = (ops.Conv, ops.ConvTranspose, ops.MatMul)
_MOVE = (ops.Reshape, ops.Transpose, ops.Slice, ops.Expand, ops.Concat, ops.Pad, ops.Gather)
_BLEND = (ops.Pool, ops.AdaptivePool, ops.Resize)
_GENTLE = frozenset(["add", "subtract", "multiply", "maximum", "minimum", "negative", "abs", "sigmoid", "tanh", "erf"])


def choose_halves(graph: Graph) -> set[Value]:
    wanted: set[Value] = set()
    refused = set(graph.outputs)
    for whole in reversed(graph.nodes):
        for node in links(whole):
            op, arity = anchor(node), node.op.arity if isinstance(node.op, Fused) else len(node.inputs)
            gentle = not isinstance(node.op, Fused) or _GENTLE.issuperset(node.op.expression.functions)
            if isinstance(op, _MULTIPLY):
                wanted.update(node.inputs[:arity])
            elif op is None or isinstance(op, _MOVE + _BLEND):
                refused.update(node.inputs if node.output in refused else ())
            elif not (isinstance(op, ops.Reduce) and op.kind == "mean"):
                refused.update(node.inputs[:arity])
            if not gentle:
                refused.update(node.inputs[arity:])
            if any(value in wanted and value not in refused for value in node.outputs):
                wanted.update(node.inputs)
    return {value for value in wanted - refused if value.dtype == "float32"}
