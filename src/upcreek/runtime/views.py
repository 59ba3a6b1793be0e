"""Where a tensor's elements lie in memory. Most rearrangements make a new view and move nothing.

An axis is a tuple of strided dimensions, outermost first, whose extents multiply to its size. Most axes have one, and
an axis of size 1 has none. An image upsampled by 2 has a width of `(Dimension(width, channels), Dimension(2, 0))`,
which visits each pixel twice.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from upcreek.ir import DType, Shape, Size, prod, same, same_shape
from upcreek.ir.sizes import choose


class Dimension(NamedTuple):
    extent: Size
    stride: Size
    """In elements."""


Axis: TypeAlias = tuple[Dimension, ...]


class Address(NamedTuple):
    """An element in memory. Its byte address is a symbolic `Size`, which the program computes like any other."""

    dtype: DType
    byte: Size

    def plus(self, elements: Size) -> Address:
        return Address(self.dtype, self.byte + elements * self.dtype.itemsize)


@dataclass(frozen=True, eq=False)
class Buffer:
    """A block of the arena."""

    byte: Size


@dataclass(frozen=True, eq=False)
class View:
    address: Address
    axes: tuple[Axis, ...]
    buffer: Buffer | None = None
    """None for memory that is not the arena's: weights, inputs and outputs."""

    @staticmethod
    def dense(address: Address, shape: Sequence[Size], buffer: Buffer | None = None, stride: Size = 1) -> View:
        axes = (merged([Dimension(size, prod(shape[axis + 1 :]) * stride)]) for axis, size in enumerate(shape))
        return View(address, tuple(axes), buffer)

    @property
    def dtype(self) -> DType:
        return self.address.dtype

    @property
    def shape(self) -> Shape:
        return tuple(prod(dim.extent for dim in axis) for axis in self.axes)

    @property
    def size(self) -> Size:
        return prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return is_contiguous(self.dimensions())

    @property
    def is_strided(self) -> bool:
        """Whether every axis has one stride, as in NumPy."""
        return all(len(axis) <= 1 for axis in self.axes)

    @property
    def starts_buffer(self) -> bool:
        return self.buffer is not None and same(self.address.byte, self.buffer.byte)

    def is_same(self, other: View) -> bool:
        """Whether both name the same elements in the same order."""
        if not same(self.address.byte, other.address.byte):
            return False
        ours, theirs = self.dimensions(), other.dimensions()
        return (self.is_dense and other.is_dense) or (len(ours) == len(theirs) and all(map(same_shape, ours, theirs)))

    def dimensions(self, start: int = 0, stop: int | None = None) -> Axis:
        """The axes from `start` to `stop`, flattened into one."""
        return merged(dim for axis in self.axes[start:stop] for dim in axis)

    def stride(self, axis: int) -> Size:
        """The stride of an axis that has only one. It is 0 where the size is 1."""
        (dim,) = self.axes[axis] or [Dimension(1, 0)]
        return dim.stride

    def transposed(self, permutation: Sequence[int]) -> View:
        return replace(self, axes=tuple(self.axes[axis] for axis in permutation))

    def part(self, axis: int, start: Size, count: Size, step: int = 1) -> View:
        """A slice along an axis that has one stride."""
        stride = self.stride(axis)
        axes = list(self.axes)
        axes[axis] = merged([Dimension(count, stride * step)])
        return View(self.address.plus(start * stride), tuple(axes), self.buffer)

    def broadcast(self, shape: Sequence[Size]) -> View:
        """Repeat a scalar, and the axes whose size is known to be 1."""
        axes = self.axes or ((),) * len(shape)
        return replace(
            self, axes=tuple(axis or merged([Dimension(size, 0)]) for axis, size in zip(axes, shape, strict=True))
        )

    def expanded(self, axis: int, size: Size) -> View:
        """Broadcast an axis that has one stride, if its size turns out to be 1 at run time."""
        axes = list(self.axes)
        axes[axis] = merged([Dimension(size, choose(self.shape[axis] == 1, 0, self.stride(axis)))])
        return replace(self, axes=tuple(axes))

    def reshaped(self, shape: Sequence[Size]) -> View | None:
        """None where the elements would have to move."""
        dims = list(self.dimensions())
        if len(dims) <= 1 or any(same(size, 0) for size in (*shape, *self.shape)):
            return View.dense(self.address, shape, self.buffer, dims[0].stride if dims else 1)
        axes: list[Axis] = []
        for wanted in reversed(shape):
            axis: list[Dimension] = []
            while not same(wanted, 1):
                if not dims:
                    return None
                extent, stride = dims.pop()
                if not _divides(extent, wanted):
                    if not _divides(wanted, extent):
                        return None
                    dims.append(Dimension(extent // wanted, stride * wanted))
                    extent = wanted
                axis.insert(0, Dimension(extent, stride))
                wanted //= extent
            axes.insert(0, tuple(axis))
        return None if dims else replace(self, axes=tuple(axes))


def merged(dims: Iterable[Dimension]) -> Axis:
    """The same elements in the same order, in the fewest dimensions."""
    result: list[Dimension] = []
    for dim in dims:
        if result and same(result[-1].stride, dim.extent * dim.stride):
            result[-1] = Dimension(result[-1].extent * dim.extent, dim.stride)
        elif not same(dim.extent, 1):
            result.append(dim)
    return tuple(result)


def is_contiguous(axis: Axis) -> bool:
    return not axis or (len(axis) == 1 and same(axis[0].stride, 1))


def _divides(part: Size, whole: Size) -> bool:
    return same(whole // part * part, whole)
