"""Where a tensor's elements lie in memory. Most rearrangements make a new view and move nothing.

An axis is a list of runs, outermost first, whose extents multiply to its size. Most axes are one run. An image
enlarged twice has a width of `(Dimension(width, channels), Dimension(2, 0))`: each pixel is met two times over.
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
    """An element in memory. To the program an address is one more size, so it has the same arithmetic."""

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
        return tuple(prod(run.extent for run in axis) for axis in self.axes)

    @property
    def size(self) -> Size:
        return prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return is_contiguous(self.dimensions())

    @property
    def is_strided(self) -> bool:
        """Whether every axis is one run, as in NumPy."""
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
        """The axes from `start` to `stop`, taken as one."""
        return merged(run for axis in self.axes[start:stop] for run in axis)

    def stride(self, axis: int) -> Size:
        """Of an axis that is one run. It is 0 where the size is 1."""
        (run,) = self.axes[axis] or [Dimension(1, 0)]
        return run.stride

    def transposed(self, permutation: Sequence[int]) -> View:
        return replace(self, axes=tuple(self.axes[axis] for axis in permutation))

    def part(self, axis: int, start: Size, count: Size, step: int = 1) -> View:
        """Along an axis that is one run."""
        stride = self.stride(axis)
        axes = list(self.axes)
        axes[axis] = merged([Dimension(count, stride * step)])
        return View(self.address.plus(start * stride), tuple(axes), self.buffer)

    def broadcast(self, shape: Sequence[Size]) -> View:
        """Repeat a scalar, and the axes that are plainly 1."""
        axes = self.axes or ((),) * len(shape)
        return replace(
            self, axes=tuple(axis or merged([Dimension(size, 0)]) for axis, size in zip(axes, shape, strict=True))
        )

    def expanded(self, axis: int, size: Size) -> View:
        """Repeat an axis of one run if, in the run, its size is 1."""
        axes = list(self.axes)
        axes[axis] = merged([Dimension(size, choose(self.shape[axis] == 1, 0, self.stride(axis)))])
        return replace(self, axes=tuple(axes))

    def reshaped(self, shape: Sequence[Size]) -> View | None:
        """None where the elements would have to move."""
        runs = list(self.dimensions())
        if len(runs) <= 1 or any(same(size, 0) for size in (*shape, *self.shape)):
            return View.dense(self.address, shape, self.buffer, runs[0].stride if runs else 1)
        axes: list[Axis] = []
        for wanted in reversed(shape):
            axis: list[Dimension] = []
            while not same(wanted, 1):
                if not runs:
                    return None
                extent, stride = runs.pop()
                if not _divides(extent, wanted):
                    if not _divides(wanted, extent):
                        return None
                    runs.append(Dimension(extent // wanted, stride * wanted))
                    extent = wanted
                axis.insert(0, Dimension(extent, stride))
                wanted //= extent
            axes.insert(0, tuple(axis))
        return None if runs else replace(self, axes=tuple(axes))


def merged(runs: Iterable[Dimension]) -> Axis:
    """The same walk through memory in the fewest runs."""
    result: list[Dimension] = []
    for run in runs:
        if result and same(result[-1].stride, run.extent * run.stride):
            result[-1] = Dimension(result[-1].extent * run.extent, run.stride)
        elif not same(run.extent, 1):
            result.append(run)
    return tuple(result)


def is_contiguous(axis: Axis) -> bool:
    return not axis or (len(axis) == 1 and same(axis[0].stride, 1))


def _divides(part: Size, whole: Size) -> bool:
    return same(whole // part * part, whole)
