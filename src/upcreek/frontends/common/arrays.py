"""Tensor arrays: Python lists for as long as their indices are constants, and packed buffers after that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from upcreek.errors import UnsupportedError
from upcreek.frontends.common.offsets import from_lengths, lengths_of
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.ir import DType, Size, prod, same
from upcreek.ir.sizes import both, maximum
from upcreek.ops import Builder
from upcreek.ops.indexing import INT64
from upcreek.ops.movement import with_size
from upcreek.ops.segments import sequence_numbers


@dataclass(frozen=True, eq=False)
class ElementType:
    """What the elements of an array have in common. A size in which they may differ is None."""

    dtype: DType
    shape: tuple[Size | None, ...]
    levels: int = 0

    def __or__(self, other: ElementType) -> ElementType:
        """The type that covers both. It is this very object if this one does."""
        if (self.dtype, len(self.shape)) != (other.dtype, len(other.shape)):
            raise UnsupportedError(
                f"a tensor array mixes {self.dtype} of {len(self.shape)} axes with {other.dtype} of {len(other.shape)}"
            )
        shape = tuple(None if a is None or b is None or not same(a, b) else a for a, b in zip(self.shape, other.shape))
        unchanged = all(a is b for a, b in zip(shape, self.shape)) and other.levels <= self.levels
        return self if unchanged else ElementType(self.dtype, shape, max(self.levels, other.levels))

    @staticmethod
    def of(item: Sequences) -> ElementType:
        return ElementType(item.data.dtype, item.data.shape, len(item.offsets))


@dataclass(frozen=True)
class Column:
    """Tensors end to end in one vector. Row `i` of `shapes` is 1 and the shape of tensor `i`, or zeros for a gap."""

    elements: Tensor
    shapes: Tensor

    def bounds(self, g: Builder) -> Tensor:
        return from_lengths(g, g.reduce("prod", self.shapes, [1]))

    def sizes_along(self, g: Builder, axis: int) -> Tensor:
        return g.squeeze(g.part(self.shapes, 1, 1 + axis, 1), 1)

    def part(self, g: Builder, first: Size, count: Size) -> Column:
        shapes = g.part(self.shapes, 0, first, count)
        if shapes is self.shapes:
            return self
        bounds = self.bounds(g)
        (start,) = [0] if same(first, 0) else g.sizes_of(g.part(bounds, 0, first, 1), low=0)
        (total,) = g.sizes_of(g.reduce("sum", g.reduce("prod", shapes, [1])), low=0)
        return Column(g.part(self.elements, 0, start, total), shapes)

    def read(self, g: Builder, index: Size, common: Sequence[Size | None]) -> Tensor:
        written, *sizes = g.sizes_of(g.part(self.shapes, 0, index, 1), low=0)
        g.require(written >= 1, "nothing was written at index {} of the array", index)
        shape = [size if known is None else known for size, known in zip(sizes, common)]
        (start,) = g.sizes_of(g.part(self.bounds(g), 0, index, 1), low=0)
        return g.reshape(g.part(self.elements, 0, start, prod(shape)), shape)


class TensorArray:
    """A `Listed` or a `Packed`. Neither ever changes."""

    @property
    def length(self) -> Size:
        raise NotImplementedError

    def element_type(self) -> ElementType | None:
        """None for an array that never had an element."""
        raise NotImplementedError


@dataclass(frozen=True)
class Listed(TensorArray):
    items: tuple[Sequences, ...] = ()

    @property
    def length(self) -> int:
        return len(self.items)

    def element_type(self) -> ElementType | None:
        common = None
        for type_ in map(ElementType.of, self.items):
            common = common | type_ if common else type_
        return common


@dataclass(frozen=True)
class Packed(TensorArray):
    """The first column holds the data, and one more for each level of offsets holds the lengths of sequences."""

    type: ElementType
    columns: tuple[Column, ...]

    @property
    def length(self) -> Size:
        return self.columns[0].shapes.shape[0]

    def element_type(self) -> ElementType:
        return self.type

    def offsets(self, g: Builder) -> tuple[Tensor, ...]:
        """Those of all the elements, one after another."""
        return tuple(from_lengths(g, column.elements) for column in self.columns[1:])


def with_levels(g: Builder, item: Sequences, levels: int) -> Sequences:
    """Where a tensor must stand in for a ragged one, each of its rows is a sequence."""
    if len(item.offsets) == levels:
        return item
    if item.offsets or not item.data.rank:
        raise UnsupportedError(
            f"a variable has {len(item.offsets)} levels of offsets at one time and {levels} at another"
        )
    return Sequences(item.data, (g.iota(item.data.shape[0] + 1),) * levels)


def column_of(g: Builder, elements: Tensor, rows: Tensor) -> Column:
    """A column of tensors that are `rows` of `elements` each."""
    sizes = [1, g.unsqueeze(rows, 1), *elements.shape[1:]]
    return Column(g.flatten(elements), g.concat([g.expand(g.tensor(n, INT64), (*rows.shape, 1)) for n in sizes], 1))


def pack(g: Builder, array: TensorArray, type_: ElementType) -> Packed:
    """The array as a buffer, under a type that covers its own."""
    if isinstance(array, Packed):
        if array.type.levels == type_.levels:
            return replace(array, type=type_)
        if array.type.levels or not type_.shape:
            raise UnsupportedError("a tensor array mixes tensors with different levels of offsets")
        rows = array.columns[0].sizes_along(g, 0)
        single_rows = column_of(g, g.full(g.sizes_of(g.reduce("sum", rows), low=0), 1, INT64), rows)
        return Packed(type_, array.columns + (single_rows,) * type_.levels)
    assert isinstance(array, Listed)
    items = [with_levels(g, item, type_.levels) for item in array.items]
    columns = [_listed_column(g, [item.data for item in items], type_.dtype, len(type_.shape))]
    for level in range(type_.levels):
        columns.append(_listed_column(g, [lengths_of(g, item.offsets[level]) for item in items], INT64, 1))
    return Packed(type_, tuple(columns))


def _listed_column(g: Builder, tensors: Sequence[Tensor], dtype: DType, rank: int) -> Column:
    elements = g.concat([g.flatten(tensor) for tensor in tensors] or [g.constant([], dtype)], 0)
    shapes = g.sizes([size for tensor in tensors for size in (1, *tensor.shape)])
    return Column(elements, g.reshape(shapes, (len(tensors), 1 + rank)))


def chain(g: Builder, *arrays: TensorArray) -> TensorArray:
    """The elements of all the arrays, one after another."""
    lists = [array.items for array in arrays if isinstance(array, Listed)]
    if len(lists) == len(arrays):
        return Listed(sum(lists, ()))
    common, *others = filter(None, (array.element_type() for array in arrays))
    for other in others:
        common |= other
    columns = (
        Column(g.concat([part.elements for part in parts], 0), g.concat([part.shapes for part in parts], 0))
        for parts in zip(*(pack(g, array, common).columns for array in arrays))
    )
    return Packed(common, tuple(columns))


def part(g: Builder, array: TensorArray, first: Size, count: Size) -> TensorArray:
    """`count` elements, which must all exist."""
    if isinstance(array, Listed) and isinstance(first, int) and isinstance(count, int):
        return Listed(array.items[first : first + count])
    if same(count, 0) or (type_ := array.element_type()) is None:
        return Listed()
    return Packed(type_, tuple(column.part(g, first, count) for column in pack(g, array, type_).columns))


def read(g: Builder, array: TensorArray, index: Size) -> Sequences:
    type_ = None if isinstance(array, Listed) and isinstance(index, int) else array.element_type()
    inside = both(index >= 0, index < array.length) if not same(array.length, 0) else False
    g.require(inside, "index {} is outside a tensor array of length {}", index, array.length)
    if type_ is None:
        assert isinstance(array, Listed) and isinstance(index, int)
        return array.items[index]
    data, *levels = pack(g, array, type_).columns
    offsets = tuple(from_lengths(g, lengths.read(g, index, [None])) for lengths in levels)
    return Sequences(data.read(g, index, type_.shape), offsets)


def write(g: Builder, array: TensorArray, index: Size, item: Sequences) -> TensorArray:
    """The array with `item` at `index`. Writing beyond the end leaves a gap, which may be filled later."""
    g.require(index >= 0, "cannot write at index {} of a tensor array", index)
    if (index <= array.length) is not True:
        packed = pack(g, array, array.element_type() or ElementType.of(item))
        gap = [(0, maximum(index - array.length, 0)), (0, 0)]
        array = Packed(
            packed.type, tuple(replace(column, shapes=g.pad(column.shapes, gap)) for column in packed.columns)
        )
    rest = maximum(array.length - index - 1, 0)
    return chain(g, part(g, array, 0, index), Listed((item,)), part(g, array, array.length - rest, rest))


def to_tensor(g: Builder, array: TensorArray, axis: int, *, stack: bool) -> Tensor:
    """The elements, joined along an axis or, with `stack`, along a new axis there. Their offsets are dropped."""
    g.require(array.length > 0, "the tensor array is empty")
    if isinstance(array, Listed):
        return (g.stack if stack else g.concat)([item.data for item in array.items], axis)
    assert isinstance(array, Packed)
    rank = len(array.type.shape)
    return g.move_axis(stacked(g, array), 0, axis) if stack else concatenated(g, array, g.axis(axis, rank))


def concatenated(g: Builder, array: Packed, axis: int) -> Tensor:
    """The elements, joined along an axis on which alone they may differ."""
    if (width := array.type.shape[axis]) is not None:
        whole = stacked(g, array)
        return g.reshape(g.move_axis(whole, 0, axis), with_size(whole.shape[1:], axis, array.length * width))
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


def stacked(g: Builder, array: Packed) -> Tensor:
    elements, shape = _agreeing(g, array)
    return g.reshape(elements, (array.length, *shape))


def _agreeing(g: Builder, array: Packed, but: int | None = None) -> tuple[Tensor, tuple[Size, ...]]:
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
