"""GEMMs and convolutions. LiteRT's filters are [outputs, height, width, inputs]."""

from __future__ import annotations

from typing import Any

import numpy as np

from upcreek.backends.litert.converters.table import needs, needs_rank, rewrites
from upcreek.backends.litert.operators import FLOAT32, emit, numbers, reemit
from upcreek.ir import Node, Type, Value, prod, same
from upcreek.ops import Builder, Conv, ConvTranspose, Elementwise, MatMul
from upcreek.ops.linear import Convolution
from upcreek.passes.affine import per_channel, with_bias
from upcreek.passes.decompositions.convolution import as_2d, crop
from upcreek.passes.rewrite import Rewriter

_WITH_BIAS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED")
"""The bias is the last input of each."""


def _no_bias(g: Builder, channels: Any) -> Value:
    return g.constant(np.zeros(channels, FLOAT32))


@rewrites(MatMul)
def matmul(g: Rewriter, op: MatMul, node: Node) -> Value:
    (a, b), type_ = node.inputs, node.output.type
    needs(a.dtype == FLOAT32, f"it has no {op.name} for {a.dtype}")
    if b.rank == 2 and a.rank > 4:
        return g.reshape(g.matmul(g.reshape(a, (prod(a.shape[:-1]), a.shape[-1])), b), type_.shape)
    if b.rank == 2 and b.constant is not None:
        weights = g.constant(b.constant.T)
        return emit(g, "FULLY_CONNECTED", type_, a, weights, _no_bias(g, b.shape[1]), keepNumDims=a.rank > 2)
    needs_rank(op, a, 5)
    return emit(g, "BATCH_MATMUL", type_, a, g.with_rank(b, a.rank))


def _is_3d(node: Node) -> str | None:
    return "its convolutions have one or two spatial axes" if node.inputs[0].rank > 4 else None


rewrites(Conv, ConvTranspose, unless=[_is_3d])(as_2d)


@rewrites(Conv)
def convolution(g: Rewriter, op: Conv, node: Node) -> Value:
    x, filter_ = node.inputs
    outputs, depth, *window = filter_.shape
    halves = [((reach - 1) // 2, reach // 2) for reach in op.reaches(window)]
    is_same = op.strides == (1, 1) and all(map(same, sum(op.pads, ()), sum(halves, ())))
    settings = {"padding": "SAME" if is_same else "VALID", **_strides(op)}
    settings |= {"dilationHFactor": op.dilations[0], "dilationWFactor": op.dilations[1]}
    kind, order = "CONV_2D", (0, 2, 3, 1)
    if depth == 1 and op.groups > 1:
        kind, order, settings["depthMultiplier"] = "DEPTHWISE_CONV_2D", (1, 2, 3, 0), outputs // op.groups
    padded = x if is_same else g.pad(x, [(0, 0), *op.pads, (0, 0)])
    return emit(g, kind, node.output.type, padded, g.transpose(filter_, order), _no_bias(g, outputs), **settings)


@rewrites(ConvTranspose)
def transposed_convolution(g: Rewriter, op: ConvTranspose, node: Node) -> Value:
    """Each group's full result, from which the padding is then cut."""
    x, filter_ = node.inputs
    needs(op.dilations == (1, 1), "its transposed convolution has no dilation")
    (channels, outputs, *window), (batch, *counts, _) = filter_.shape, x.shape
    extents = op.full_extents(counts, window)
    type_, depths = Type(x.dtype, (batch, *extents, outputs)), [channels // op.groups] * op.groups
    groups = []
    for part, weights in zip(g.split(x, 3, depths), g.split(filter_, 0, depths)):
        operands = numbers(g, type_.shape), g.transpose(weights, (1, 2, 3, 0)), part, _no_bias(g, outputs)
        groups.append(emit(g, "TRANSPOSE_CONV", type_, *operands, padding="VALID", **_strides(op)))
    return crop(g, op, g.concat(groups, 3), node.output.shape)


def _strides(op: Convolution) -> dict[str, Any]:
    return {"strideH": op.strides[0], "strideW": op.strides[1]}


@rewrites(Elementwise)
def bias(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    shift = with_bias(node)
    if not (shift and (layer := g.only_producer(shift.x)) and layer.op.name in _WITH_BIAS):
        return None
    *operands, old = layer.inputs
    assert old.constant is not None
    vector = per_channel(shift, shift.x.rank - 1, old.constant.size)
    if vector is None or old.constant.any() or "fusedActivationFunction" in dict(layer.op.attributes["settings"]):
        return None
    g.absorb(layer)
    return reemit(g, layer, *operands, g.constant(vector))
