"""Finds the layers of a model that was saved quantised, whose operands are both int8 levels times a scale.

Formats differ in where they multiply by the scales, and folding moves the scales again. So nothing marks such a layer:
its input is traced back to a `Quantize`, and its weights' levels are read from their values. A back end that does
neither computes the same layer in floats.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from upcreek.ir import Array, Graph, Node, Value
from upcreek.ops import Conv, MatMul, Pad, Quantize, Reshape, Slice, Transpose
from upcreek.ops.quantize import has_quantizers
from upcreek.passes.affine import MULTIPLY, with_constant
from upcreek.passes.decompositions.arithmetic import quantize
from upcreek.passes.rewrite import rewrite

Steps: TypeAlias = dict[tuple[Value, ...], float]
"""By the two operands of each quantised layer, what one level of its input stands for."""

_TOLERANCE = 2e-4
"""How far from a level a weight may be, after the roundings of dequantising it and of folding a batch norm."""
_NEGLIGIBLE = 1e-30
_SAMPLED_ROWS = 16


class QuantizedInput(NamedTuple):
    quantizer: Node
    step: float
    is_moved: bool
    """Whether its elements were rearranged or padded after they were rounded."""


class WeightLevels(NamedTuple):
    levels: Array
    """int8 [K, N]"""
    scales: Array
    """One for each column."""


def quantized_input(x: Value) -> QuantizedInput | None:
    step, is_moved = 1.0, False
    while node := x.producer:
        if isinstance(op := node.op, Quantize):
            fits = x.dtype == np.float32 and -128 <= op.lowest <= op.highest <= 127
            return QuantizedInput(node, step, is_moved) if fits and _NEGLIGIBLE < step < 1 / _NEGLIGIBLE else None
        if (scale := with_constant(node, MULTIPLY)) and scale.elements.size == 1:
            x, step = scale.x, step * scale.elements.item()
        elif isinstance(op, Reshape | Transpose | Slice) or (isinstance(op, Pad) and op.value == 0):
            x, is_moved = node.inputs[0], True
        else:
            break
    return None


def scale_of(quantizer: Node) -> float | None:
    """The distance between the levels of a `Quantize`, if it is one positive constant."""
    factor = quantizer.inputs[1].constant
    if factor is None or factor.size != 1:
        return None
    return 1 / factor.item() if _NEGLIGIBLE < factor.item() < 1 / _NEGLIGIBLE else None


def weight_levels(b: Array) -> WeightLevels | None:
    """None unless each column of `b` is int8 levels times a scale. Each level is tried as a column's largest."""
    if not b.size or not np.isfinite(peaks := np.maximum(b.max(0), -b.min(0))).all():
        return None
    scales = np.full_like(peaks, max(peaks.max(), _NEGLIGIBLE * 1000) / 127)
    pending = peaks > _NEGLIGIBLE
    for largest in (127, 128, *range(126, 0, -1)):
        columns = np.flatnonzero(pending)
        for rows in (b[:_SAMPLED_ROWS], b):
            levels = rows[:, columns] / (peaks[columns] / largest)
            columns = columns[(np.abs(levels - np.minimum(np.rint(levels), 127)) <= _TOLERANCE).all(0)]
        scales[columns], pending[columns] = peaks[columns] / largest, False
        if not pending.any():
            return WeightLevels(np.rint(b / scales).astype(np.int8), scales)
    return None


def quantized_layer(node: Node) -> tuple[QuantizedInput, WeightLevels] | None:
    """A filter's levels have a column for each output channel."""
    if not isinstance(node.op, Conv | MatMul) or (weights := node.inputs[1].constant) is None or not weights.size:
        return None
    if not (x := quantized_input(node.inputs[0])) or (isinstance(node.op, MatMul) and weights.ndim != 2):
        return None
    levels = weight_levels(weights.reshape(len(weights), -1).T if isinstance(node.op, Conv) else weights)
    return levels and (x, levels)


def quantized_layers(graph: Graph) -> dict[Node, float]:
    """For each, what one level of its input stands for."""
    return {node: found[0].step for node in graph.walk() if (found := quantized_layer(node))}


def decompose_quantizers(graph: Graph) -> Graph:
    """Write each `Quantize` in elementwise operators, in place, so that it can be fused."""
    return rewrite(graph, {Quantize: [lambda g, node: quantize(g, node.op, node)]}) if has_quantizers(graph) else graph
