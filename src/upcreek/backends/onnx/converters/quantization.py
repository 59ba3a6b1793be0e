"""Quantisation: as QDQ in front of a layer, and elsewhere as arithmetic.

Levels are stored as uint8 around 128. With int8 weights, ONNX Runtime and OpenVINO multiply with an instruction that
saturates on processors without VNNI, and their results are then off by several per cent.
"""

from __future__ import annotations

import numpy as np

from upcreek.backends.onnx.converters.table import converts, rewrites
from upcreek.backends.onnx.operators import emit
from upcreek.ir import Node, Type, Value
from upcreek.ops import Quantize
from upcreek.ops.movement import numbers
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.qdq import DequantizeLinear, QuantizeLinear
from upcreek.passes.rewrite import Rewriter

_ZERO = np.uint8(128)

rewrites(Quantize)(arithmetic.quantize)


@converts(QuantizeLinear)
def quantize_linear(g: Rewriter, op: QuantizeLinear, node: Node) -> Value:
    return emit(g, "QuantizeLinear", Type(_ZERO.dtype, node.output.shape), *node.inputs, g.constant(_ZERO))


@converts(DequantizeLinear)
def dequantize_linear(g: Rewriter, op: DequantizeLinear, node: Node) -> Value:
    levels, scale = node.inputs
    if levels.constant is not None:
        levels = g.constant(levels.constant.view(np.uint8) ^ _ZERO)
    return emit(
        g,
        "DequantizeLinear",
        node.output.type,
        levels,
        scale,
        g.constant(np.full(numbers(scale.shape), _ZERO)),
        axis=op.axis,
    )
