"""Tensor arrays: lists of tensors that a program can index and grow. Each run starts with empty ones."""

from __future__ import annotations

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common import arrays
from upcreek.frontends.common.arrays import Listed, Packed, TensorArray
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ir.sizes import choose
from upcreek.ops.builder import slice_range


@operator(inputs=[], pir="create_array", ignores="dtype")
def create_array(g: Lowering) -> TensorArray:
    """An empty tensor array."""
    return Listed()


@operator(pir="assign_array")
def assign_array(g: Lowering, array: TensorArray) -> TensorArray:
    """A copy of a tensor array."""
    return array


@operator("write_to_array", inputs=["X", "I", ""], pir="array_write_(array, x, index)")
def write_to_array(g: Lowering, x: Sequences, index: Size, array: TensorArray | None) -> TensorArray:
    """Put a tensor, with its offsets, at an index of a tensor array, which grows if it must."""
    if array is None:
        (name,) = g.operation.outputs.get("Out", ("",))[:1]
        array = g.read(name) if name in g.scope else Listed()
    if not isinstance(array, TensorArray):
        raise ModelError("it writes into a variable that is not a tensor array")
    return arrays.write(g, array, index, x)


@operator("read_from_array", inputs=["X", "I"], pir="array_read")
def read_from_array(g: Lowering, array: TensorArray, index: Size) -> Sequences:
    """The tensor at an index of a tensor array. An index at which nothing was written is an error."""
    return arrays.read(g, array, index)


@operator("lod_array_length", pir=["array_length", "lod_array_length"])
def array_length(g: Lowering, array: TensorArray) -> Tensor:
    """The length of a tensor array, as an int64 vector of one."""
    return g.sizes([array.length])


@operator(outputs=["ArrayOut", "Out"], pir="array_pop")
def array_pop(g: Lowering, array: TensorArray, *, index: int = -1) -> tuple[TensorArray, Sequences]:
    """Take a tensor out of a tensor array. A negative `index` counts from the end."""
    position = index + array.length if index < 0 else index
    item = arrays.read(g, array, position)
    rest = arrays.part(g, array, position + 1, array.length - position - 1)
    return arrays.chain(g, arrays.part(g, array, 0, position), rest), item


@operator(
    "slice_array",
    inputs=["Input"],
    pir=["slice_array(array, starts, ends)", "slice_array_dense(array, starts)"],
    aliases={"starts": "StartsTensor StartsTensorList", "ends": "EndsTensor EndsTensorList"},
    ignores="axes infer_flags",
)
def slice_array(
    g: Lowering, array: TensorArray, *, starts: Size, ends: Size | None, decrease_axis: list[int] | None
) -> TensorArray | Sequences:
    """`array[start:end]` by Python's rules, or `array[start]`. It is also what `slice` does to a tensor array."""
    if decrease_axis or ends is None:
        return arrays.read(g, array, choose(starts < 0, starts + array.length, starts))
    return arrays.part(g, array, *slice_range(array.length, starts, ends))


@operator("tensor_array_to_tensor", outputs=["Out", "OutIndex"], pir="array_to_tensor")
def array_to_tensor(
    g: Lowering, array: TensorArray, *, axis: int = 0, use_stack: bool = False
) -> tuple[Tensor, Tensor]:
    """Join the elements of a tensor array along `axis` or, with `use_stack`, along a new axis there.

    Their offsets are dropped. The second output holds each element's size along `axis`, as int32.
    """
    whole = arrays.to_tensor(g, array, axis, stack=use_stack)
    rank = whole.rank - use_stack
    if isinstance(array, Listed):
        return whole, g.sizes([item.data.shape[axis] if -rank <= axis < rank else 1 for item in array.items], np.int32)
    assert isinstance(array, Packed)
    return whole, g.cast(array.columns[0].sizes_along(g, axis % rank if -rank <= axis < rank else -1), np.int32)
