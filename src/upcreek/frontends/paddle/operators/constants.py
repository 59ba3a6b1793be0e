"""Tensors made of one value, of stored values or of another tensor's sizes."""

from __future__ import annotations

from typing import Any

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.values import FLOAT32, Sequences, Tensor
from upcreek.frontends.paddle.lod import with_offsets_of
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, Size, prod
from upcreek.ops.builder import Operand
from upcreek.ops.movement import with_size


@operator(
    "fill_constant",
    "empty",
    inputs=[],
    pir=["full", "full_(output)", "full_with_tensor(value, shape)", "zeros", "empty(shape)"],
    aliases={"shape": "ShapeTensor ShapeTensorList", "value": "ValueTensor"},
    ignores="output",
)
def full(
    g: Lowering, *, shape: list[Size] | None, value: Operand = 0, str_value: str = "", dtype: DType = FLOAT32
) -> Tensor:
    """A tensor of `shape` that holds `value` everywhere. `empty` holds zeros.

    `str_value`, which keeps more digits, wins over a `value` that is not a tensor.
    """
    if str_value and "ValueTensor" not in g.operation.inputs:
        value = _parse(str_value)
    return g.full(shape or [], value, dtype)


@operator(inputs=[], pir="ones")
def ones(g: Lowering, *, shape: list[Size], dtype: DType = FLOAT32) -> Tensor:
    """A tensor of ones."""
    return g.full(shape, 1, dtype)


@operator("fill_constant_batch_size_like", inputs=["Input"], pir="full_batch_size_like")
def full_batch_size_like(
    g: Lowering,
    x: Sequences,
    *,
    shape: list[Size],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    value: Operand = 0,
    str_value: str = "",
    dtype: DType = FLOAT32,
) -> Tensor:
    """A tensor of `value` whose size on axis `output_dim_idx` is the input's on axis `input_dim_idx`.

    On axis 0 of a ragged input, that size is the number of sequences.
    """
    axis = g.axis(input_dim_idx, x.data.rank)
    batch = x.offsets[-1].size - 1 if x.offsets and axis == 0 else x.data.shape[axis]
    sizes = with_size(tuple(shape), g.axis(output_dim_idx, len(shape)), batch)
    return g.full(sizes, _parse(str_value) if str_value else value, dtype)


@operator(
    "fill_any_like",
    "fill_zeros_like",
    "fill_zeros_like2",
    "fill_any",
    pir=["full_like(x, value)", "fill(x, value)", "zeros_like", "empty_like"],
    aliases={"value": "value_float"},
    ignores="value_int",
)
def full_like(g: Lowering, x: Sequences, *, value: Operand = 0, dtype: DType | None) -> Sequences:
    """A tensor of the input's shape that holds `value` everywhere, in `dtype` or else the input's type."""
    filled = g.full(x.data.shape, value, x.data.dtype if dtype is None else dtype)
    return with_offsets_of(x, filled, when=not g.is_pir)


@operator(pir="ones_like")
def ones_like(g: Lowering, x: Sequences, *, dtype: DType | None) -> Sequences:
    """Ones in the input's shape, in `dtype` or else the input's type."""
    return full_like(g, x, value=1, dtype=dtype)


@operator("full_int_array", inputs=[], outputs=["out"], pir="full_int_array", ignores="dtype")
def full_int_array(g: Lowering, *, value: list[int]) -> Tensor:
    """An int64 vector. PIR passes constant axes and shapes this way."""
    return g.constant(value, np.int64)


@operator(
    "assign_value",
    "fill",
    inputs=[],
    pir=["assign_value", "assign_value_(output)"],
    aliases={"values": "bool_values fp32_values fp64_values int32_values int64_values int8_values value"},
    ignores="output",
)
def assign_value(g: Lowering, *, shape: list[int] | None, values: Any = (), dtype: DType = FLOAT32) -> Tensor:
    """A tensor whose elements are stored in the operator itself."""
    return stored_tensor(g, values, shape or [], dtype)


@operator(
    "assign",
    "share_data",
    "memcpy",
    "memcpy_d2h",
    "memcpy_h2d",
    pir=["assign", "assign_out_(x, output)", "share_data", "memcpy", "memcpy_d2h", "memcpy_h2d"],
    ignores="output dst_place_type",
)
def assign(g: Lowering, x: Any = None) -> Any:
    """A copy of a tensor, with its offsets, or of a tensor array."""
    return x


@operator("shape", inputs=["Input"], pir=["shape", "shape64"])
def shape_(g: Lowering, x: Tensor) -> Tensor:
    """The input's sizes, as an int32 vector; `shape64` gives int64."""
    return g.sizes(x.shape, np.int64 if g.spelling == "shape64" else np.int32)


@operator("size", inputs=["Input"], pir="numel")
def numel(g: Lowering, x: Tensor) -> Tensor:
    """The number of elements, as int64: a scalar, or a vector of one in files from before Paddle 2.5."""
    return g.sizes([x.size] if g.written_before(2, 5) else x.size)


@operator("is_empty", pir="is_empty")
def is_empty(g: Lowering, x: Tensor) -> Tensor:
    """Whether the input has no elements: a scalar, or a vector of one in files from before Paddle 2.5."""
    return g.equal(numel(g, x), 0)


def stored_tensor(g: Lowering, values: Any, shape: list[int], dtype: DType) -> Tensor:
    """A constant from an attribute that lists its elements."""
    elements = np.asarray(values)
    if elements.dtype.kind not in "biufc" or min(shape, default=0) < 0 or elements.size != prod(shape):
        raise ModelError(f"its {elements.size} stored values are not the numbers of a tensor of shape {shape}")
    with np.errstate(all="ignore"):
        return g.constant(elements.astype(dtype).reshape(shape))


def _parse(text: str) -> float:
    try:
        # Through a float, the last digits of a large int64 would be lost.
        return int(text) if text.removeprefix("-").isdecimal() and abs(int(text)) < 2**63 else float(text)
    except ValueError:
        raise ModelError(f"str_value is {text!r:.40}, which is not a number") from None
