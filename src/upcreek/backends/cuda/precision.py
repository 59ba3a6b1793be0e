"""Which tensors are stored in fp16, when that precision is asked for.

Only those on their way into a convolution or a GEMM, which rounds them anyway, and only if no operator that needs
fp32 reads them too. So the inputs of softmax, normalisation, sums, exponentials and comparisons stay fp32, as do the
graph's outputs.
"""

from __future__ import annotations

from collections.abc import Set

from upcreek import ops
from upcreek.ir import Graph, Value
from upcreek.passes.fusion import Fused, anchor
from upcreek.passes.producer_consumer import fused_nodes

_GEMMS = (ops.Conv, ops.ConvTranspose, ops.MatMul)
_MOVEMENT = (ops.Reshape, ops.Transpose, ops.Slice, ops.Expand, ops.Concat, ops.Pad, ops.Gather)
_RESAMPLING = (ops.Pool, ops.AdaptivePool, ops.Resize)
_FP16_SAFE = frozenset(
    ["add", "subtract", "multiply", "maximum", "minimum", "negative", "abs", "sigmoid", "tanh", "erf"]
)


def choose_fp16_values(graph: Graph, kept: Set[Value]) -> set[Value]:
    """`kept` are the outputs of the layers that stay in fp32."""
    wanted: set[Value] = set()
    refused = set(graph.outputs)
    for whole in reversed(graph.nodes):
        for node in fused_nodes(whole):
            op, arity = anchor(node), node.op.arity if isinstance(node.op, Fused) else len(node.inputs)
            is_safe = not isinstance(node.op, Fused) or _FP16_SAFE.issuperset(node.op.expression.functions)
            if isinstance(op, _GEMMS):
                (refused if node.output in kept else wanted).update(node.inputs[:arity])
            elif op is None or isinstance(op, _MOVEMENT + _RESAMPLING):
                refused.update(node.inputs if node.output in refused else ())
            elif not (isinstance(op, ops.Reduce) and op.kind == "mean"):
                refused.update(node.inputs[:arity])
            if not is_safe:
                refused.update(node.inputs[arity:])
            if any(value in wanted and value not in refused for value in node.outputs):
                wanted.update(node.inputs)
    return {value for value in wanted - refused if value.dtype == "float32"}
