"""Tensor arrays: lists of tensors that a program can index and grow. Each run starts with empty ones."""

from __future__ import annotations

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.paddle import arrays
from upcreek.frontends.paddle.arrays import Listed, Packed, TensorArray
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.offsets import from_lengths
from upcreek.frontends.paddle.registry import operator
from upcreek.frontends.paddle.values import Sequences, Tensor
from upcreek.ir import Size, prod
from upcreek.ir.sizes import choose
from upcreek.ops.builder import slice_range
from upcreek.ops.movement import with_size
from upcreek.ops.segments import sequence_numbers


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
    g.require(array.length > 0, "the tensor array is empty")
    if isinstance(array, Listed):
        tensors = [item.data for item in array.items]
        joined = g.stack(tensors, axis) if use_stack else g.concat(tensors, axis)
        return joined, g.sizes([x.shape[axis] if -x.rank <= axis < x.rank else 1 for x in tensors], np.int32)
    assert isinstance(array, Packed)
    rank = len(array.type.shape)
    column = array.columns[0]
    sizes = g.cast(column.sizes_along(g, axis % rank if -rank <= axis < rank else -1), np.int32)
    if use_stack:
        return g.move_axis(_stacked(g, array), 0, g.axis(axis, rank + 1)), sizes
    return join(g, array, g.axis(axis, rank)), sizes


def join(g: Lowering, array: Packed, axis: int) -> Tensor:
    """The elements, joined along an axis on which alone they may differ."""
    if (width := array.type.shape[axis]) is not None:
        stacked = _stacked(g, array)
        return g.reshape(g.move_axis(stacked, 0, axis), with_size(stacked.shape[1:], axis, array.length * width))
    elements, shape = _agreeing(g, array, axis)
    widths = array.columns[0].sizes_along(g, axis)
    (total,) = g.sizes_of(g.reduce("sum", widths), low=0)
    if axis > 0:
        # Each element is [outer, its width, inner]: find the element of each position along the axis, then its rows.
        outer, edges = prod(shape[:axis]), from_lengths(g, widths)
        owners = sequence_numbers(g, edges, total)
        firsts = g.gather(edges, owners) * (outer - 1) + g.iota(total)
        rows = firsts + g.iota(outer, rank=2) * g.gather(widths, owners)
        elements = g.gather(g.reshape(elements, (outer * total, prod(shape[axis + 1 :]))), rows)
    return g.reshape(elements, with_size(shape, axis, total))


def _stacked(g: Lowering, array: Packed) -> Tensor:
    elements, shape = _agreeing(g, array)
    return g.reshape(elements, (array.length, *shape))


def _agreeing(g: Lowering, array: Packed, but: int | None = None) -> tuple[Tensor, tuple[Size, ...]]:
    """The buffer, once its tensors are seen to agree on every axis `but` one, and their shape."""
    column = array.columns[0]
    elements = g.ensure(column.elements, column.sizes_along(g, -1) > 0, "the tensor array has a gap")
    shape = []
    for axis, size in enumerate(array.type.shape):
        if size is None and axis != but:
            sizes = column.sizes_along(g, axis)
            (size,) = g.sizes_of(g.reduce("sum", g.slice(sizes, 0, 0, 1)), low=0)
            elements = g.ensure(elements, g.equal(sizes, size), f"the tensors of the array differ along axis {axis}")
        shape.append(0 if size is None else size)
    return elements, tuple(shape)
