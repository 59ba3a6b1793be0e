"""Writes core operators with NumPy's conveniences: broadcasting, negative axes and Python numbers.

Inside `with builder:`, Python's operators work on values too:

    with Builder([x]) as g:
        y = g.reduce("sum", g.apply("exp", x * 2), [-1])
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from upcreek.ir import Array, Shape, Size, Symbol, Type, Value, prod, same, same_shape
from upcreek.ir.arithmetic import applier
from upcreek.ir.builder import GraphBuilder
from upcreek.ir.sizes import Expression, ceil_divide, choose, maximum, minimum, prefix_sums
from upcreek.ops.elementwise import Cast, Elementwise, Ensure
from upcreek.ops.indexing import INT64, Gather, NonZero, ReadSizes
from upcreek.ops.linear import MatMul
from upcreek.ops.movement import Concat, Expand, Iota, Pad, Reshape, Slice, Transpose, UpdateSlice, with_size
from upcreek.ops.opaque import Opaque
from upcreek.ops.reduction import Reduce

Operand: TypeAlias = Value | Size | float
"""A number or a size takes the element type of the tensors beside it."""
SomeBuilder = TypeVar("SomeBuilder", bound="Builder")

_ENDLESS = 2**31 - 1
"""Files write "to the end" as the largest int32 or int64."""

_MOST_SIZES = 4096


class Builder(GraphBuilder):
    """Operators with no method here are added by `emit`: `g.emit(Softmax(axis), x)`."""

    def __enter__(self: SomeBuilder) -> SomeBuilder:
        self._token = applier.set(self.apply)
        return self

    def __exit__(self, *_: object) -> None:
        applier.reset(self._token)

    def axis(self, axis: int, rank: int) -> int:
        """An axis counted from the front."""
        self.require(-rank <= axis < rank, "axis {} is outside a tensor of {} axes", axis, rank)
        return axis % rank

    # Elements

    def tensor(self, operand: Operand, dtype: DTypeLike) -> Value:
        """A tensor of the given type from a tensor, a number or a size."""
        if isinstance(operand, Expression):
            operand = self.sizes(operand)
        if isinstance(operand, Value):
            return self.cast(operand, dtype)
        self.require(not isinstance(operand, int) or -(1 << 63) <= operand < 1 << 64, "a number is too large to hold")
        if isinstance(operand, complex):
            return self.cast(self.constant(operand if operand.imag else operand.real), dtype)
        with np.errstate(all="ignore"):
            return self.constant(np.asarray(operand).astype(dtype))

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        return x if x.dtype == dtype else self.emit(Cast(np.dtype(dtype)), x)

    def apply(self, function: str, *operands: Operand) -> Value:
        """One of `elementwise.FUNCTIONS`. The tensors must have one element type."""
        typed = operands[1:] if function == "where" else operands
        dtypes = [operand.dtype for operand in typed if isinstance(operand, Value)]
        dtype = dtypes[0] if dtypes else np.float32 if any(isinstance(n, float) for n in typed) else INT64
        values = [operand if isinstance(operand, Value) else self.tensor(operand, dtype) for operand in operands]
        return self.emit(Elementwise(function), *self.align(values))

    def where(self, condition: Value, a: Operand, b: Operand) -> Value:
        return self.apply("where", condition, a, b)

    def equal(self, a: Operand, b: Operand) -> Value:
        return self.apply("equal", a, b)

    def maximum(self, a: Operand, b: Operand) -> Value:
        return self.apply("maximum", a, b)

    def minimum(self, a: Operand, b: Operand) -> Value:
        return self.apply("minimum", a, b)

    def clip(self, x: Operand, low: Operand, high: Operand) -> Value:
        return self.minimum(self.maximum(x, low), high)

    def ensure(self, x: Value, valid: Value, message: str) -> Value:
        """`x`, in runs where all of `valid` is true; an InputError in the others."""
        if valid.constant is not None and valid.constant.all():
            return x
        return self.emit(Ensure(message), x, valid)

    # Broadcasting

    def align(self, values: Sequence[Value], *, skip: int = 0) -> list[Value]:
        """Operands of one rank (or scalars) whose sizes, the last `skip` aside, are equal or known to be 1."""
        rank = max(value.rank for value in values)
        values = [self.with_rank(value, rank) if value.rank else value for value in values]
        for axis in range(rank - skip):
            wide = [i for i, value in enumerate(values) if value.rank and not same(value.shape[axis], 1)]
            sizes = [values[i].shape[axis] for i in wide]
            if all(same(size, sizes[0]) for size in sizes):
                continue
            if not self.should_guard(*sizes):
                common = self.common_size(sizes)
                for i in wide:
                    values[i] = self.expand(values[i], with_size(values[i].shape, axis, common))
            elif not all(self.decide(size == sizes[0], likely=True) for size in sizes):
                for i, size in zip(wide, sizes):
                    if self.decide(size == 1):
                        values[i] = self.reshape(values[i], with_size(values[i].shape, axis, 1))
        return values

    def common_size(self, sizes: Sequence[Size]) -> Size:
        common = next((size for size in sizes if isinstance(size, int)), sizes[0])
        for size in sizes:
            common = choose(common == 1, size, common)
        return common

    def broadcast(self, *values: Value) -> list[Value]:
        """The values, expanded to their common shape."""
        aligned = self.align(values)
        columns = zip(*(value.shape for value in aligned if value.rank))
        shape = [next((size for size in column if not same(size, 1)), 1) for column in columns]
        return [self.expand(value, shape) for value in aligned]

    def expand(self, x: Value, shape: Sequence[Size]) -> Value:
        x = self.with_rank(x, len(shape))
        return x if same_shape(x.shape, shape) else self.emit(Expand(_shape(shape)), x)

    def full(self, shape: Sequence[Size], value: Operand, dtype: DTypeLike) -> Value:
        return self.expand(self.reshape(self.tensor(value, dtype), ()), shape)

    def iota(self, size: Size, *, axis: int = 0, rank: int = 1) -> Value:
        """The int64 numbers below `size`, along one axis of a tensor whose other sizes are 1."""
        return self.reshape(self.emit(Iota(*_shape([size]))), with_size((1,) * rank, axis % rank, size))

    # Shapes

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        """Every size is given: neither -1 nor 0 has a special meaning."""
        return x if same_shape(x.shape, shape) else self.emit(Reshape(_shape(shape)), x)

    def with_rank(self, x: Value, rank: int) -> Value:
        """`x` with leading axes of size 1."""
        return x if x.rank == rank else self.reshape(x, (1,) * (rank - x.rank) + x.shape)

    def flatten(self, x: Value) -> Value:
        return self.reshape(x, [x.size])

    def unsqueeze(self, x: Value, axis: int) -> Value:
        axis = self.axis(axis, x.rank + 1)
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    def squeeze(self, x: Value, *axes: int) -> Value:
        dropped = {self.axis(axis, x.rank) for axis in axes}
        return self.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])

    def transpose(self, x: Value, permutation: Sequence[int]) -> Value:
        order = tuple(self.axis(axis, x.rank) for axis in permutation)
        return x if order == tuple(range(x.rank)) else self.emit(Transpose(order), x)

    def move_axis(self, x: Value, source: int, target: int) -> Value:
        order = list(range(x.rank))
        order.insert(self.axis(target, x.rank), order.pop(self.axis(source, x.rank)))
        return self.transpose(x, order)

    def sizes_of(self, x: Value, *, low: float = -np.inf) -> list[Size]:
        """The elements of a small tensor, as sizes. Those that depend on data are new symbols, none below `low`."""
        if (source := _integer_source(x)) and (self.can_guard(source.size) or not self.can_guard(x.size)):
            x = source
        elif source:
            x = self.reshape(source, x.shape)
        if x.producer and isinstance(x.producer.op, Concat) and x.producer.op.axis == 0:
            # Read each part alone, so that one which depends on data leaves the others known.
            return [size for part in x.producer.inputs for size in self.sizes_of(part)]
        x = self.flatten(self.cast(self._with_settled_shape(x), INT64))
        if x.known is not None:
            return x.known.tolist()
        count = self.pin(x.size)
        self.require(count <= _MOST_SIZES, "a tensor of {} elements is too large to give sizes", count)
        targets = tuple(Symbol(low=low) for _ in range(count))
        self.emit_all(ReadSizes(targets), x)
        return [target.size for target in targets]

    def _with_settled_shape(self, x: Value) -> Value:
        """`x` with 1 for each size that depends on data. A run in which it is not 1 is an UnsupportedError.

        The number of sizes that a tensor gives decides a rank, so it must be known while lowering. The usual case is
        `counts[i : i + 1]`, which would be empty for an `i` past the end.
        """
        for size in x.shape:
            if not self.can_guard(size):
                self.decide(size == 1, likely=True)
        return self.reshape(x, [size if self.can_guard(size) else 1 for size in x.shape])

    def is_whole(self, x: Value) -> bool:
        """Whether a tensor is known to hold whole numbers, whatever its type, so that `sizes_of` loses nothing."""
        if x.constant is not None and x.dtype.kind == "f":
            return bool(((np.abs(x.constant) < 2.0**63) & (x.constant == np.floor(x.constant))).all())
        return _integer_source(x) is not None

    # Parts

    def slice(self, x: Value, axis: int, start: Size | None, stop: Size | None = None, step: int = 1) -> Value:
        """`x[start:stop:step]` along one axis, by Python's rules."""
        axis = self.axis(axis, x.rank)
        first, count = slice_range(x.shape[axis], start, stop, step)
        return self.part(x, axis, first, count, step)

    def part(self, x: Value, axis: int, first: Size, count: Size, step: int = 1) -> Value:
        """`count` entries along one axis, which must all exist."""
        axis = self.axis(axis, x.rank)
        if same(first, 0) and step == 1 and same(count, x.shape[axis]):
            return x
        starts, steps = _along(x, axis, first, step)
        return self.emit(Slice(starts, steps, _shape(with_size(x.shape, axis, count))), x)

    def update(self, x: Value, update: Value, axis: int, first: Size, step: int = 1) -> Value:
        """`x` with `update` written along one axis from `first` on."""
        return self.emit(UpdateSlice(*_along(x, self.axis(axis, x.rank), first, step)), x, update)

    def flip(self, x: Value, axis: int) -> Value:
        size = x.shape[self.axis(axis, x.rank)]
        return self.part(x, axis, size - 1, size, -1)

    def split(self, x: Value, axis: int, counts: Sequence[Size]) -> list[Value]:
        return [self.part(x, axis, start, count) for start, count in zip(prefix_sums(counts), counts)]

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        axis = self.axis(axis, parts[0].rank)
        return parts[0] if len(parts) == 1 else self.emit(Concat(axis), *parts)

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self.concat([self.unsqueeze(part, axis) for part in parts], axis)

    def pad(self, x: Value, pads: Sequence[tuple[Size, Size]], value: float = 0) -> Value:
        if all(same(before, 0) and same(after, 0) for before, after in pads):
            return x
        return self.emit(Pad(tuple((before, after) for before, after in map(_shape, pads)), value), x)

    # Indices

    def indices(self, x: Value) -> Value:
        self.require(x.dtype.kind in "iu", "indices must be integers, not {}", x.dtype)
        return self.cast(x, INT64)

    def gather(self, x: Value, indices: Value, axis: int = 0) -> Value:
        """A negative index is out of range."""
        return self.emit(Gather(self.axis(axis, x.rank)), x, self.indices(indices))

    def flat_index(self, coordinates: Sequence[Value], shape: Sequence[Size]) -> Value:
        """The row-major positions in `shape` of coordinates that broadcast together. Each must be in range."""
        position = self.constant(0, INT64)
        for axis, (coordinate, size) in enumerate(zip(map(self.indices, coordinates), shape, strict=True)):
            inside = (coordinate >= 0) & (coordinate < size)
            position = position * size + self.ensure(coordinate, inside, f"an index is outside axis {axis}")
        return position

    def gather_nd(self, x: Value, coordinates: Sequence[Value]) -> Value:
        """NumPy's `x[i, j, ...]`, for index tensors that broadcast together."""
        leading, trailing = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
        return self.gather(self.reshape(x, (prod(leading), *trailing)), self.flat_index(coordinates, leading))

    def coordinates_along(self, indices: Value, axis: int) -> list[Value]:
        """Coordinates that are `indices` on one axis and each element's own on the others, for `gather_nd`."""
        axis, rank = self.axis(axis, indices.rank), indices.rank
        return [indices if i == axis else self.iota(n, axis=i, rank=rank) for i, n in enumerate(indices.shape)]

    def nonzero(self, mask: Value) -> Value:
        """The row-major positions of the true elements."""
        mask = self.flatten(self.cast(mask, bool))
        return self.emit(NonZero(), mask) if mask.constant is None else self.constant(np.flatnonzero(mask.constant))

    # Sums and products

    def reduce(self, kind: Any, x: Value, axes: Sequence[int] | None = None, *, keep: bool = False) -> Value:
        """Reduce by "sum", "mean", "prod", "max" or "min". None stands for every axis, and an empty list for none."""
        chosen = sorted({self.axis(axis, x.rank) for axis in (range(x.rank) if axes is None else axes)})
        if wide := tuple(axis for axis in chosen if not same(x.shape[axis], 1)):
            x = self.emit(Reduce(kind, wide), x)
        return x if keep else self.squeeze(x, *chosen)

    def matmul(self, a: Value, b: Value) -> Value:
        """NumPy's `matmul`, vectors included."""
        self.require(a.rank > 0 and b.rank > 0, "cannot multiply {} by {}", a.shape, b.shape)
        if b.rank == 1:
            return self.squeeze(self.matmul(a, self.unsqueeze(b, 1)), -1)
        if a.rank == 1:
            return self.squeeze(self.matmul(self.unsqueeze(a, 0), b), -2)
        return self.emit(MatMul(), *([a, b] if b.rank == 2 else self.align([a, b], skip=2)))

    def opaque(
        self,
        function: Callable[..., Array | Sequence[Array]],
        inputs: Sequence[Value],
        types: Sequence[tuple[DTypeLike, Sequence[Size | Symbol]]],
        *arguments: Any,
    ) -> tuple[Value, ...]:
        """Run `function(*arrays, *arguments)` in NumPy. A new `Symbol()` in `types` is a size that depends on data."""
        fresh = tuple(dict.fromkeys(size for _, shape in types for size in shape if isinstance(size, Symbol)))
        results = tuple(
            Type(np.dtype(dtype), _shape([size.size if isinstance(size, Symbol) else size for size in shape]))
            for dtype, shape in types
        )
        return self.emit_all(Opaque(function, results, arguments, fresh), *inputs)


def slice_range(size: Size, start: Size | None, stop: Size | None, step: int = 1) -> tuple[Size, Size]:
    """The first index, and the number of indices, of Python's `[start:stop:step]` on an axis of `size`."""
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def settle(index: Size | None, default: Size) -> Size:
        if index is None:
            return default
        if isinstance(index, int) and abs(index) >= _ENDLESS:
            return high if index > 0 else low
        return choose(index < 0, maximum(index + size, low), minimum(index, high))

    first, end = (settle(start, low), settle(stop, high)) if step > 0 else (settle(start, high), settle(stop, low))
    return first, maximum(ceil_divide(end - first if step > 0 else first - end, abs(step)), 0)


def _integer_source(x: Value) -> Value | None:
    """The earliest integer tensor of which `x` is only a reshaped or converted copy."""
    node = x.producer
    copies = node and (isinstance(node.op, Reshape) or (isinstance(node.op, Cast) and x.dtype.itemsize >= 4))
    if node and copies and (earlier := _integer_source(node.inputs[0])):
        return earlier
    return x if x.dtype.kind in "iu" else None


def _shape(sizes: Sequence[Size]) -> Shape:
    return tuple(size if isinstance(size, Expression) else int(size) for size in sizes)


def _along(x: Value, axis: int, first: Size, step: int) -> tuple[Shape, tuple[int, ...]]:
    return _shape(with_size((0,) * x.rank, axis, first)), tuple(step if i == axis else 1 for i in range(x.rank))
