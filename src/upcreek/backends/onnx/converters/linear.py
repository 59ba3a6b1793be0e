"""GEMMs and convolutions."""

from __future__ import annotations

from upcreek.backends.onnx.converters.table import converts, rewrites
from upcreek.backends.onnx.operators import Onnx, emit, is_onnx
from upcreek.ir import Node, Value
from upcreek.ops import Conv, ConvTranspose, Elementwise, MatMul
from upcreek.ops.linear import Convolution
from upcreek.passes.affine import MULTIPLY, per_channel, with_bias, with_constant
from upcreek.passes.decompositions.convolution import crop_output, pad_input
from upcreek.passes.rewrite import Rewriter


@converts(MatMul)
def matmul(g: Rewriter, op: MatMul, node: Node) -> Value:
    return emit(g, "MatMul", node.output.type, *node.inputs)


def _with_unfused_scale(g: Rewriter, node: Node | None) -> Value | None:
    """ONNX Runtime merges the scalar factors around a MatMul, which changes rounding, but no vector of them.

    Beside constant weights, such a factor is one that `passes.affine` has already declined to fold.
    """
    scale = with_constant(node, MULTIPLY)
    if not scale or scale.elements.size != 1 or not isinstance(width := scale.x.shape[-1], int) or width < 2:
        return None
    return scale.x * g.full([width], scale.constant, scale.x.dtype)


@rewrites(MatMul)
def keep_scale_before(g: Rewriter, op: MatMul, node: Node) -> Value | None:
    a, b = node.inputs
    scaled = None if b.constant is None else _with_unfused_scale(g, g.only_producer(a))
    return scaled and g.emit(op, scaled, b)


@rewrites(Elementwise)
def keep_scale_after(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    sources = [x.producer for x in node.inputs if x.producer and isinstance(x.producer.op, MatMul)]
    return _with_unfused_scale(g, node) if sources and sources[0].inputs[1].constant is not None else None


@rewrites(Conv, ConvTranspose)
def convolution(g: Rewriter, op: Convolution, node: Node) -> Value | None:
    x, filter_ = node.inputs
    assert not op.channels_last
    before, after = zip(*op.pads)
    if not all(isinstance(amount, int) and amount >= 0 for amount in before + after):
        return None
    kind = "Conv" if isinstance(op, Conv) else "ConvTranspose"
    settings = {"strides": op.strides, "dilations": op.dilations, "group": op.groups, "pads": before + after}
    if all(isinstance(size, int) for size in filter_.shape[2:]):
        settings["kernel_shape"] = filter_.shape[2:]
    return emit(g, kind, node.output.type, x, filter_, **settings)


rewrites(Conv)(pad_input)


rewrites(ConvTranspose)(crop_output)


@rewrites(Elementwise)
def bias(g: Rewriter, op: Elementwise, node: Node) -> Value | None:
    shift = with_bias(node)
    if not (shift and (layer := g.only_producer(shift.x)) and is_onnx(layer, "Conv", "ConvTranspose")):
        return None
    assert isinstance(layer.op, Onnx)
    channels = shift.x.shape[1]
    if len(layer.inputs) > 2 or not isinstance(channels, int) or (vector := per_channel(shift, 1, channels)) is None:
        return None
    g.absorb(layer)
    return emit(g, layer.op.kind, layer.output.type, *layer.inputs, g.constant(vector), **dict(layer.op.settings))
