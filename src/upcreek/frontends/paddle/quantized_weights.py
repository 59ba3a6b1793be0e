"""Weights that are stored as integers to save space, by PaddleSlim or by Lite's optimiser."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from upcreek.errors import ModelError
from upcreek.formats.paddle.program import Operation, Weights
from upcreek.ir import Array

_SUFFIX = "_quant_scale"
_BY_COLUMN = ("fc", "mul", "matmul", "matmul_v2", "lookup_table", "lookup_table_v2")


def restore(operation: Operation, weights: Weights) -> None:
    """Turn the weights that the operation has scales for back into floats, for every operation that reads them."""
    operation.attributes.pop("quantize_weight_bits", None)
    for attribute in [name for name in operation.attributes if name.endswith(_SUFFIX)]:
        name, scales = attribute.removesuffix(_SUFFIX), operation.attributes.pop(attribute)
        name = name if name in weights else stored_name(name)
        # Fusions leave the scales of weights that are gone, and PaddleSlim's test models have scales on float weights.
        if name in weights and weights[name].dtype.kind == "i":
            by_column = operation.type in _BY_COLUMN and weights[name].ndim > 1
            weights[name] = dequantize(weights[name], scales, int(by_column))


def stored_name(name: str) -> str:
    """The name of a weight before Lite copied it to another device, layout or precision."""
    return re.sub(r"/(target|layout|precision)_trans.*", "", name)


def dequantize(levels: Array, scales: Any, axis: int) -> Array:
    """`levels * scales`, with one scale in all or one for each entry of the axis."""
    scales = np.ravel(scales)
    if scales.dtype.kind not in "fi" or scales.size not in (1, *levels.shape[axis:][:1]):
        raise ModelError(f"damaged: {scales.size} scales do not suit a quantised weight of shape {list(levels.shape)}")
    shape = [-1 if position == axis % levels.ndim else 1 for position in range(levels.ndim)]
    values: Array = np.asarray(levels * scales.astype(np.float32).reshape(shape), np.float32)
    values.flags.writeable = False
    return values
