"""Quantisation: as Q/DQ layers in front of a convolution or a matrix product, and elsewhere as arithmetic."""

from __future__ import annotations

from upcreek.backends.tensorrt.converters.table import converts, rewrites
from upcreek.backends.tensorrt.network import Network, Tensor
from upcreek.ir import Node
from upcreek.ops import Quantize
from upcreek.passes.decompositions import arithmetic
from upcreek.passes.qdq import DequantizeLinear, QuantizeLinear

rewrites(Quantize)(arithmetic.quantize)


@converts(QuantizeLinear)
def quantize_linear(n: Network, op: QuantizeLinear, node: Node) -> Tensor:
    x, scale = node.inputs
    return n.add("quantize", n[x], n[scale], n.trt.DataType.INT8)


@converts(DequantizeLinear)
def dequantize_linear(n: Network, op: DequantizeLinear, node: Node) -> Tensor:
    levels, scale = node.inputs
    return n.add("dequantize", n[levels], n[scale], n.trt.DataType.FLOAT, axis=op.axis)
