"""Half precision as casts, for TensorRT and ONNX, which compute in the types that they are given.

The layers that the policy chooses go to float16. Operators that lose nothing by it stay there if their inputs are. The
others, such as sums, exponentials and arithmetic on coordinates, keep float32, as do the graph's inputs and outputs.
"""

from __future__ import annotations

import numpy as np

from upcreek import ops
from upcreek.ir import Graph, Node, Value
from upcreek.passes.precision import Policy
from upcreek.passes.qdq import DequantizeLinear
from upcreek.passes.rewrite import Rewriter, rewrite

_LAYERS = (ops.Conv, ops.ConvTranspose, ops.MatMul)
_FP16_IF_INPUTS_ARE = (
    ops.Concat,
    ops.Elementwise,
    ops.Expand,
    ops.Pool,
    ops.Reshape,
    ops.Resize,
    ops.Slice,
    ops.Transpose,
)
_FP16_SAFE = ("add", "subtract", "multiply", "maximum", "minimum", "negative", "abs", "sigmoid", "tanh")
_HALF = np.finfo(np.float16)


def to_fp16(graph: Graph, policy: Policy) -> Graph:
    """Rewrite a graph in place."""

    def rule(g: Rewriter, node: Node) -> Value | None:
        if choice := policy.choose(node):
            source = node.inputs[0].producer
            if choice.precision == "fp32" or (source and isinstance(source.op, DequantizeLinear)):
                return None
        elif node.output.dtype != np.float32 or policy.is_kept(node) or not _may_stay_fp16(node):
            return None
        inputs = [_fp16_source(x) or g.cast(x, np.float16) for x in node.inputs]
        return g.cast(g.emit(node.op, *inputs), np.float32)

    return rewrite(graph, {kind: [rule] for kind in (*_LAYERS, *_FP16_IF_INPUTS_ARE)})


def _may_stay_fp16(node: Node) -> bool:
    peaks = [np.abs(x.constant).max(initial=0) for x in node.inputs if x.constant is not None]
    if not all(peak == 0 or _HALF.smallest_normal <= peak <= _HALF.max for peak in peaks):
        return False
    if isinstance(node.op, ops.Elementwise) and node.op.function not in _FP16_SAFE:
        return False
    return all(x.constant is not None or _fp16_source(x) for x in node.inputs)


def _fp16_source(x: Value) -> Value | None:
    node = x.producer
    return node.inputs[0] if node and isinstance(node.op, ops.Cast) and node.inputs[0].dtype == np.float16 else None
