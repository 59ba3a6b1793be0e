"""Makes float operations of those that Lite bound to a device, a layout, fp16 or int8.

An int8 tensor is carried as the floats that it stands for. It is still rounded and clipped where Lite would do so,
since a model trained with quantisation relies on the clipping.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from upcreek.errors import ModelError
from upcreek.formats.paddle.program import Operation, Weights
from upcreek.frontends.paddle.lite.chain import Chain
from upcreek.frontends.paddle.quantized_weights import dequantize, stored_name
from upcreek.ir import Array

_HIGHEST_LEVEL = 127
_WEIGHT_SLOTS = ("Filter", "W", "Y", "Weight")
# Scales by slot, as in `Input0_scale`; their names before Lite 2.7; and marks on the weights of fp16 kernels.
_NOTES = re.compile(r"[A-Z]\w*\d+_scale|(input|weight|output)_scale|enable_int8|.+_fp16")


def replace_glue(chain: Chain, weights: Weights) -> None:
    """`io_copy` and `layout` change only where and how a tensor is kept; `calib` converts it."""
    operation = chain.first
    operator = operation.type.removesuffix("_once")
    conversion = re.search(r"(fp|int)\d+_to_(fp|int)(\d+)", _kernel(operation))
    if operator not in ("io_copy", "layout", "calib") or (operator == "calib" and not conversion):
        return
    # Type 2 only picks OpenCL's storage. Type 1 also rescales the pixels of a picture, and is left to be refused.
    if operation.attributes.get("process_type", 0) not in (0, 2):
        return
    chain.drop("process_type")
    source = operation.inputs.pop("Input", None) or operation.inputs.pop("InputArray", ())
    operation.type, operation.inputs["X"] = "assign", source
    operation.outputs = {"Out": operation.outputs.get("Out") or operation.outputs.get("OutArray", ())}
    if operator != "calib" or not conversion:
        return
    scale = chain.take("scale")
    if conversion[0].endswith("int8"):
        _round_to_int8(chain, weights, scale)
    elif not conversion[0].startswith("int8"):
        operation.type = "cast"
        operation.attributes["out_dtype"] = "float32" if conversion[2] == "fp" else f"int{conversion[3]}"
    else:
        _restore(operation, "X", weights, scale, is_int8=False)


def compute_in_float(chain: Chain, weights: Weights) -> None:
    """Give the first operation float weights, and round the result if its kernel gives int8."""
    operation = chain.first
    notes = {name: chain.take(name) for name in list(operation.attributes) if _NOTES.fullmatch(name)}
    for slot in _WEIGHT_SLOTS:
        if scales := notes.get(f"{slot}0_scale") or notes.get("weight_scale"):
            _restore(operation, slot, weights, scales, is_int8=bool(notes.get("enable_int8")))
    for name in weights.keys() & operation.input_names:
        if weights[name].dtype == np.float16:
            weights[name] = weights[name].astype(np.float32)
    if notes and re.search(r"/int8_?out/", _kernel(operation)):
        _round_to_int8(
            chain, weights, notes.get("Output0_scale") or notes.get("Out0_scale") or notes.get("output_scale")
        )


def _kernel(operation: Operation) -> str:
    """Such as `conv2d/int8_out/4/2/1`: the operator, the kernel's alias, its device, precision and layout."""
    return str(operation.attributes.get("__@kernel_type_attr@__"))


def _holds_levels(weight: Array, is_int8: bool) -> bool:
    """Even for an int8 kernel, Lite leaves the levels of a `dequantize_linear` in floats, as Paddle saved them."""
    return weight.dtype == np.int8 or (
        is_int8 and weight.dtype == np.float32 and bool((weight == np.rint(weight)).all())
    )


def _add_weight(weights: Weights, name: str, values: Array) -> tuple[str]:
    """Under a name of its own, since operations may share integers and yet differ in their scales."""
    name = f"{name}/float{len(weights)}"
    weights[name] = values
    return (name,)


def _restore(operation: Operation, slot: str, weights: Weights, scales: Any, *, is_int8: bool) -> None:
    name = stored_name(next(iter(operation.inputs.get(slot, ())), ""))
    if name not in weights or not _holds_levels(weights[name], is_int8):
        return
    levels, attributes = weights[name], operation.attributes
    # The scales are those of the output's channels.
    if operation.type.endswith("_transpose") and np.size(scales) > 1:
        groups = np.size(scales) // max(levels.shape[1:2], default=1) if levels.size else 0
        if not groups or len(levels) % groups:
            raise ModelError(f"damaged: {np.size(scales)} scales do not suit the filter {list(levels.shape)}")
        parts = zip(np.split(levels, groups), np.array_split(scales, groups))
        values = np.concatenate([dequantize(part, factors, 1) for part, factors in parts])
    else:
        transposed = operation.type != "fc" and (attributes.get("transpose_Y") or attributes.get("trans_y"))
        values = dequantize(levels, scales, 0 if slot == "Filter" else -2 if transposed else -1)
    operation.inputs[slot] = _add_weight(weights, name, values)


def _round_to_int8(chain: Chain, weights: Weights, scale: Any) -> None:
    chain.then("fake_quantize_dequantize_moving_average_abs_max")
    largest = dequantize(np.array([_HIGHEST_LEVEL], np.int8), scale, 0)
    chain.operations[-1].inputs["InScale"] = _add_weight(weights, "scale", largest)
