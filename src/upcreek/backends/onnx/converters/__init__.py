"""From core operators to ONNX's, kept to what both ONNX Runtime and OpenVINO run."""

from __future__ import annotations

import numpy as np

from upcreek import ops
from upcreek.backends.onnx.converters import (  # noqa: F401 (they fill the tables)
    elementwise,
    image,
    indexing,
    linear,
    movement,
    reduction,
    sequences,
    suppression,
)
from upcreek.backends.onnx.converters.table import COMPOUND, SIMPLE
from upcreek.ir import Graph, Node
from upcreek.ops.linear import Convolution
from upcreek.passes.rewrite import rewrite

_LEFT_TO_THE_WRITER = (ops.Sizes, ops.ReadSizes, ops.Check, ops.Ensure, ops.If, ops.While)


def translate(graph: Graph) -> Graph:
    """Rewrite, in place, a graph of which no node is declined."""
    return rewrite(rewrite(graph, COMPOUND), SIMPLE)


def declines(node: Node) -> str | None:
    """Why ONNX cannot express the node, or one in its regions; None if it can."""
    op, dtypes = node.op, {value.dtype for value in (*node.inputs, *node.outputs)}
    if isinstance(op, ops.Opaque):
        return "it is computed by NumPy"
    if not (type(op) in COMPOUND or type(op) in SIMPLE or isinstance(op, _LEFT_TO_THE_WRITER)):
        return f"there is no converter for {op.name}"
    if any(dtype.kind == "c" for dtype in dtypes):
        return "it works on complex numbers"
    if np.dtype(np.float64) in dtypes and (isinstance(op, Convolution) or op.name in elementwise.SINGLE_PRECISION):
        return f"ONNX Runtime has no {op.name} in float64"
    inner = (part for region in op.regions for part in region.nodes)
    return next((f"in {part.origin}, {reason}" for part in inner if (reason := declines(part))), None)
