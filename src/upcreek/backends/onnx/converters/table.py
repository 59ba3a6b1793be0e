"""The converter table for ONNX. Both stages are rules of `passes.rewrite`, which may emit ONNX's operators."""

from __future__ import annotations

import numpy as np

from upcreek import ops
from upcreek.backends.registry import ConverterTable
from upcreek.ir import Node, Op
from upcreek.ops.linear import Convolution

_SINGLE_PRECISION = {"erf", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"}
"""The functions that ONNX Runtime has for float32 alone."""
_MISSING: dict[type[Op], str] = {ops.PolygonSuppression: "ONNX has no NMS of polygons"}
_LEFT_TO_THE_WRITER = (ops.Sizes, ops.ReadSizes, ops.Check, ops.Ensure, ops.If, ops.While)


def _unsupported_dtype(node: Node) -> str | None:
    op, dtypes = node.op, {value.dtype for value in (*node.inputs, *node.outputs)}
    if any(dtype.kind == "c" for dtype in dtypes):
        return "it works on complex numbers"
    if np.dtype(np.float64) in dtypes and (isinstance(op, Convolution) or op.name in _SINGLE_PRECISION):
        return f"ONNX Runtime has no {op.name} in float64"
    return None


TABLE = ConverterTable(__package__, unless=[_unsupported_dtype], unconverted=_LEFT_TO_THE_WRITER, missing=_MISSING)
converts, rewrites = TABLE.converts, TABLE.rewrites
