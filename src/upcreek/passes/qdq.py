"""Writes quantised layers in the QDQ form, which ONNX runtimes and TensorRT recognise and run in integers.

The layer stays a float one. Its input comes through a quantise and a dequantise, and its weights through a dequantise.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from upcreek.ir import Graph, Node, Op, Require, Type, Value
from upcreek.ops import Conv, MatMul, Quantize
from upcreek.ops.quantize import has_quantizers
from upcreek.passes.quantized import QuantizedInput, quantized_layer, scale_of
from upcreek.passes.rewrite import Rewriter, rewrite
from upcreek.passes.rounding import is_approximate


@dataclass(frozen=True)
class QuantizeLinear(Op):
    """`x / scale` as int8, with halves going to the even neighbour."""

    folds = False

    def infer(self, require: Require, x: Value, scale: Value) -> Type:
        return Type(np.dtype(np.int8), x.shape)


@dataclass(frozen=True)
class DequantizeLinear(Op):
    """int8 levels times a scalar, or times a vector of scales along `axis`."""

    axis: int = 0

    folds = False

    def infer(self, require: Require, levels: Value, scale: Value) -> Type:
        return Type(scale.dtype, levels.shape)


def to_qdq(graph: Graph, is_kept: Callable[[Node], bool]) -> Graph:
    """Rewrite a graph in place, but for the layers that are kept in fp32."""

    def rule(g: Rewriter, node: Node) -> Value | None:
        if is_kept(node) or not (found := quantized_layer(node)):
            return None
        (x, weights), (quantized, (levels, scales)) = node.inputs, found
        source, scale = _unrounded(g, x, quantized)
        scale_value = g.constant(scale, x.dtype)
        x = g.emit(DequantizeLinear(), g.emit(QuantizeLinear(), source, scale_value), scale_value)
        is_conv = isinstance(node.op, Conv)
        stored = g.reshape(g.constant(levels.T if is_conv else levels), weights.shape)
        scales_value = g.constant(scales * (quantized.step / scale), x.dtype)
        return g.emit(node.op, x, g.emit(DequantizeLinear(0 if is_conv else 1), stored, scales_value))

    return rewrite(graph, {Conv: [rule], MatMul: [rule]}) if has_quantizers(graph) else graph


def _unrounded(g: Rewriter, x: Value, quantized: QuantizedInput) -> tuple[Value, float]:
    """What a runtime should quantise to int8 to get the levels of `x`, and at which scale.

    Runtimes round in their own way. So only the result of another layer, whose last bit nothing can rely on, is left
    for them to round. Anything else is rounded as the model says, after which rounding again changes nothing.
    """
    op, (source, _) = quantized.quantizer.op, quantized.quantizer.inputs
    assert isinstance(op, Quantize)
    if quantized.is_moved or not (scale := scale_of(quantized.quantizer)) or not is_approximate(source):
        return x, quantized.step
    if op.lowest > -128 and not _is_rectified(source):
        source = g.maximum(source, op.lowest * scale)
    return (g.minimum(source, op.highest * scale) if op.highest < 127 else source), scale


def _is_rectified(x: Value) -> bool:
    """Whether it comes from a ReLU or a ReLU6."""
    if not (node := x.producer) or node.op.name not in ("maximum", "minimum"):
        return False
    inner, bound = node.inputs
    is_nonnegative = bound.constant is not None and bool((bound.constant >= 0).all())
    return is_nonnegative and (node.op.name == "maximum" or _is_rectified(inner))
