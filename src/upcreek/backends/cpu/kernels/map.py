"""The kernel for every elementwise expression and every copy: one loop nest over views of any strides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.expression import evaluate, flops
from upcreek.backends.cpu.native.values import Index, Pointer
from upcreek.ir import Shape, Size, prod, same, same_shape
from upcreek.ir.sizes import ceil_divide
from upcreek.passes.fusion import ScalarExpression
from upcreek.runtime.views import Address, Axis, View

_ELEMENTS_PER_ITEM = 4096


class Strided(NamedTuple):
    address: Address
    strides: Shape


@dataclass(frozen=True, eq=False)
class Map(Kernel):
    """A work item is a chunk of one loop, with all the short loops inside it. Locating one takes a few divisions."""

    expression: ScalarExpression
    extents: Shape
    output: Strided
    operands: tuple[Strided, ...]

    @staticmethod
    def of(expression: ScalarExpression, operands: Sequence[View], output: View) -> Map:
        """The views have one shape, and are not `conflicting`."""
        views = [output, *operands]
        loops: list[tuple[Size, Shape]] = []
        for axes in zip(*(view.axes for view in views)):
            extents = [dim.extent for dim in max(axes, key=len)]
            for position, extent in enumerate(extents):
                strides = tuple(_stride(axis, extents, position) for axis in axes)
                if loops and all(same(outer, extent * inner) for outer, inner in zip(loops[-1][1], strides)):
                    extent = extent * loops.pop()[0]
                loops.append((extent, strides))
        loops = loops or [(1, (1,) * len(views))]
        first, *rest = (Strided(view.address, tuple(s[i] for _, s in loops)) for i, view in enumerate(views))
        return Map(expression, tuple(extent for extent, _ in loops), first, tuple(rest))

    @property
    def title(self) -> str:
        return f"map {' '.join(self.expression.functions)}" if self.expression.functions else "copy"

    @property
    def _chunking(self) -> tuple[int, int]:
        """The loop that is split into chunks, and the length of a chunk."""
        axis, inner_size = len(self.extents) - 1, 1
        while (
            axis > 0 and isinstance(extent := self.extents[axis], int) and 0 < inner_size * extent <= _ELEMENTS_PER_ITEM
        ):
            axis, inner_size = axis - 1, inner_size * extent
        return axis, _ELEMENTS_PER_ITEM // inner_size

    @property
    def work(self) -> Work:
        axis, length = self._chunking
        elements = prod(self.extents)
        streamed = [o for o in (self.output, *self.operands) if not any(same(stride, 0) for stride in o.strides)]
        gathered = sum(not (same(o.strides[-1], 0) or same(o.strides[-1], 1)) for o in self.operands)
        return Work(
            items=prod(self.extents[:axis]) * ceil_divide(self.extents[axis], length),
            flops=elements * flops(self.expression),
            bytes=elements * sum(operand.address.dtype.itemsize for operand in streamed),
            serial_steps=elements * gathered,
        )

    def generate(self, k: KernelCode) -> None:
        axis, length = self._chunking
        extents = k.sizes(self.extents)
        tensors = (self.output, *self.operands)
        for item in k.range(k.start, k.stop):
            *outer, chunk = k.coordinates(item, [*extents[:axis], (extents[axis] + (length - 1)) // length])
            whole = isinstance(extents[axis], int) and extents[axis] <= length
            start = 0 if whole else chunk * length
            counts = [k.minimum(extents[axis] - start, length), *extents[axis + 1 :]]
            for inner in _nest(k, counts[:-1]):
                coordinates = [*outer, start + inner[0], *inner[1:], 0] if inner else [*outer, start]
                self._innermost_loop(
                    k, [k.pointer(t.address) + k.dot(coordinates, t.strides) for t in tensors], counts[-1]
                )

    def _innermost_loop(self, k: KernelCode, starts: Sequence[Pointer], count: Index) -> None:
        steps = k.sizes([tensor.strides[-1] for tensor in (self.output, *self.operands)])
        # Vectors that are gathered an element at a time gain nothing from being wide.
        lanes = k.target.lanes if all(isinstance(step, int) and step in (0, 1) for step in steps) else 4
        for offset, mask in k.vectors(count, lanes):
            output, *inputs = (start + offset * step for start, step in zip(starts, steps))
            operands = [pointer.load(mask, step) for pointer, step in zip(inputs, steps[1:])]
            output.store(evaluate(k, self.expression, operands, mask), mask, steps[0])


def conflicting(views: Sequence[View]) -> int | None:
    """The index of a view that splits an axis into other dimensions than an earlier one, so must be copied first."""
    for axes in zip(*(view.axes for view in views)):
        splits = [(index, [dim.extent for dim in axis]) for index, axis in enumerate(axes) if len(axis) > 1]
        for index, extents in splits:
            if not same_shape(extents, splits[0][1]):
                return index
    return None


def _stride(axis: Axis, extents: Sequence[Size], position: int) -> Size:
    """The stride of an axis in one of the loops into which it is split."""
    if len(axis) == len(extents):
        return axis[position].stride
    return axis[0].stride * prod(extents[position + 1 :]) if axis else 0


def _nest(k: KernelCode, counts: Sequence[Index]) -> Iterator[list[Index]]:
    if not counts:
        yield []
        return
    for index in k.range(counts[0]):
        yield from ([index, *rest] for rest in _nest(k, counts[1:]))
