"""Quantised layers in int8.

LiteRT's int8 layers give int8. So a layer is converted only if the model quantises its result too, after the bias and
the ReLU that are part of it. Any other computes on its input's levels in floats.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from upcreek.backends.litert.converters.table import converts
from upcreek.backends.litert.operators import FLOAT32, INT32, Builtin, emit_op
from upcreek.ir import Graph, Node, Type, Value
from upcreek.ops import Quantize
from upcreek.ops.quantize import has_quantizers
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.quantized import QuantizedInput, quantized_input, scale_of, weight_levels
from upcreek.passes.rewrite import Rewriter, rewrite

_INT8 = np.dtype(np.int8)
_OUTPUT_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}
"""The axis of each layer's weights that has the output channels."""
_RESCALING = 2.0**-32, 256
"""XNNPACK's bounds on the factor from a layer's sums to its output's levels."""

converts(Quantize)(arithmetic.quantize)


def to_int8(graph: Graph, is_kept: Callable[[Node], bool]) -> Graph:
    """Rewrite, in place, a graph whose layers are LiteRT's already."""

    def rule(g: Rewriter, node: Node) -> Value | None:
        layer, scale = g.only_producer(node.inputs[0]), scale_of(node)
        if not (layer and scale and layer.op.name in _OUTPUT_AXES and not is_kept(layer)):
            return None
        levels = _int8_layer(g, layer, scale) if quantized_input(node.output) else None
        # Rounding again changes nothing, and is dropped where the next layer reads the levels themselves.
        return levels and g.emit(node.op, _dequantize(g, levels), node.inputs[1])

    return rewrite(graph, {Quantize: [rule]}) if has_quantizers(graph) else graph


def _int8_layer(g: Rewriter, layer: Node, output_scale: float) -> Value | None:
    x, weights, bias = layer.inputs
    if weights.constant is None or bias.constant is None or not (quantized := quantized_input(x)):
        return None
    axis = _OUTPUT_AXES[layer.op.name]
    outputs_last = np.moveaxis(weights.constant, axis, -1)
    found = weight_levels(outputs_last.reshape(-1, bias.constant.size))
    if not found or found.levels.min() < -127:  # which LiteRT's kernels may not take
        return None
    sum_scales = found.scales.astype(np.float64) * quantized.step
    bias_levels, rescaling = np.rint(bias.constant / sum_scales), sum_scales / output_scale
    if not (np.abs(bias_levels).max() < 2**30 and _RESCALING[0] <= rescaling.min() <= rescaling.max() < _RESCALING[1]):
        return None
    levels, input_scale = _levels(g, x, quantized)
    operands = (
        g.constant(np.moveaxis(found.levels.reshape(outputs_last.shape), -1, axis)),
        g.constant(bias_levels, INT32),
    )
    assert isinstance(layer.op, Builtin)
    op = replace(
        layer.op,
        type=Type(_INT8, layer.output.shape),
        scale=output_scale,
        constant_scales=((axis, tuple(sum_scales / input_scale)), (0, tuple(sum_scales))),
    )
    g.absorb(layer)
    return emit_op(g, op, levels, *operands)


def _levels(g: Rewriter, x: Value, quantized: QuantizedInput) -> tuple[Value, float]:
    """The levels of `x` as an int8 tensor, and the scale that it is declared with."""
    op, source = quantized.quantizer.op, quantized.quantizer.inputs[0].producer
    assert isinstance(op, Quantize)
    if source and source.op.name == "DEQUANTIZE" and not quantized.is_moved and op.highest == 127:
        layer = source.inputs[0].producer
        assert layer
        assert isinstance(layer.op, Builtin)
        if layer.op.scale and (op.lowest == -128 or "fusedActivationFunction" in dict(layer.op.settings)):
            return layer.output, layer.op.scale
    return emit_op(g, Builtin("QUANTIZE", (), Type(_INT8, x.shape), quantized.step), x), quantized.step


def _dequantize(g: Rewriter, levels: Value) -> Value:
    return emit_op(g, Builtin("DEQUANTIZE", (), Type(FLOAT32, levels.shape)), levels)
