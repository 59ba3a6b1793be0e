"""Which layers a reduced precision makes faster on the processor."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import partial

from upcreek.backends.cpu.converters.convolution import winograd_transforms
from upcreek.backends.cpu.kernels.narrowing import padded_k
from upcreek.backends.cpu.native.dot_products import DotProduct
from upcreek.ir import Value
from upcreek.ops import Conv, ConvTranspose
from upcreek.passes.precision import Layer, Policy
from upcreek.runtime import Options

_MIN_CHANNELS = 16
"""Fewer do not fill the vectors in which A is narrowed."""
_MIN_GAIN = 1.1
_WINOGRAD_EFFICIENCY = 0.65
"""The share of its saving in multiplications that is left after the transforms."""
_OVERHEADS = {"int8": (40, 6, 6), "fp16": (40, 6, 6), "bf16": (4, 4, 0)}
"""Beside the multiplications, in the time of one vector FMA: for a row, for a vector of A, and for a vector of C."""


def policy(options: Options, dot: DotProduct | None, quantized: Collection[tuple[Value, ...]] = ()) -> Policy:
    """`dot` is the processor's instruction for the precision, if it has one. In fp32 it serves `quantized` layers."""
    benefit = f"UPCREEK_EMULATE asks for {dot}" if dot and dot.is_twin else f"it is faster with {dot}"
    objection = partial(_objection, options.narrow_precision, dot)
    return Policy(options.precision, options.keeps_fp32, objection, benefit, quantized)


def _objection(precision: str, dot: DotProduct | None, layer: Layer) -> str | None:
    if dot is None:
        return f"this processor has no instruction that makes {precision} faster"
    if isinstance(layer.op, ConvTranspose):
        return f"there is no transposed convolution in {precision}"
    if (weights := layer.weights) is None or (weights.ndim != 2 and not isinstance(layer.op, Conv)):
        return "its right operand is not one constant matrix"
    dim_k, dim_n, winograd_gain = *weights.shape[-2:], 1.0
    if isinstance(layer.op, Conv):
        dim_k, dim_n = math.prod(weights.shape[1:]), len(weights) // layer.op.groups
        if transforms := winograd_transforms(layer.op, weights):
            saving = math.prod(t.taps * t.outputs / (t.taps + t.outputs - 1) for t in transforms)
            winograd_gain = max(saving * _WINOGRAD_EFFICIENCY, 1)
    if (layer.channels < _MIN_CHANNELS) is True or not dim_k * dim_n:
        return "it has too few channels to gain"
    if dot.is_twin or (gain := _gain(dot, dim_k, dim_n)) >= _MIN_GAIN * winograd_gain:
        return None
    return "Winograd's method in fp32 is as fast" if gain >= _MIN_GAIN else "it is so small that fp32 is as fast"


def _gain(dot: DotProduct, dim_k: int, dim_n: int) -> float:
    """An estimate of the speed over that of the fp32 GEMM."""
    per_row, per_a_vector, per_c_vector = _OVERHEADS[dot.precision]
    c_vectors = math.ceil(dim_n / dot.lanes)
    multiplying = padded_k(dot, dim_k) * c_vectors / dot.speedup
    narrow = multiplying + per_row + per_a_vector * dim_k / dot.lanes + per_c_vector * c_vectors
    return dim_k * dim_n / dot.lanes / narrow
