"""A copy that transposes. It goes by squares, so that both sides use the whole of each line that they fetch."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.map import Map, Strided
from upcreek.backends.cpu.native.values import SimdValue, TailMask
from upcreek.ir import Shape, prod, same
from upcreek.ir.sizes import ceil_divide

_SIDE = 4
"""Of the square that is turned in registers. Even so small a one outruns memory."""
_UNIT_SIDE = 64


@dataclass(frozen=True, eq=False)
class TransposeKernel(Kernel):
    """The source is contiguous along the last axis but one, and the output along the last."""

    extents: Shape
    output: Strided
    source: Strided

    @staticmethod
    def instead_of(copy: Map) -> TransposeKernel | None:
        if copy.expression.functions or copy.output.address.dtype.itemsize != 4 or not same(copy.output.strides[-1], 1):
            return None
        (source,), last = copy.operands, len(copy.extents) - 1
        along = next((axis for axis in reversed(range(last + 1)) if same(source.strides[axis], 1)), last)
        if along == last or any((copy.extents[axis] < _SIDE) is True for axis in (along, last)):
            return None
        order = [*(axis for axis in range(last) if axis != along), along, last]
        extents, *strides = (
            tuple(row[axis] for axis in order) for row in (copy.extents, copy.output.strides, source.strides)
        )
        return TransposeKernel(extents, Strided(copy.output.address, strides[0]), Strided(source.address, strides[1]))

    @property
    def title(self) -> str:
        return "transpose"

    @property
    def work(self) -> Work:
        units = prod(self.extents[:-2]) * prod(ceil_divide(size, _UNIT_SIDE) for size in self.extents[-2:])
        return Work(units, 0, 8 * prod(self.extents))

    def generate(self, k: KernelCode) -> None:
        *outer, height, width = k.sizes(self.extents)
        counts = [(size + (_UNIT_SIDE - 1)) // _UNIT_SIDE for size in (height, width)]
        down, across = k.size(self.output.strides[-2]), k.size(self.source.strides[-1])
        for unit in k.range(k.start, k.stop):
            *place, row, column = k.coordinates(unit, [*outer, *counts])
            corner = [*place, row * _UNIT_SIDE, column * _UNIT_SIDE]
            output, source = (k.pointer(t.address) + k.dot(corner, t.strides) for t in (self.output, self.source))
            tall, wide = (k.minimum(size - start, _UNIT_SIDE) for size, start in zip((height, width), corner[-2:]))
            for i in k.range(0, tall & -_SIDE, _SIDE):
                for j in k.range(0, wide & -_SIDE, _SIDE):
                    square = [(source + (j + n) * across + i).load(TailMask(_SIDE)) for n in range(_SIDE)]
                    for n, vector in enumerate(_interleaved(_interleaved(square))):
                        (output + (i + n) * down + j).store(vector)
            for i in k.range(tall):
                for j in k.range(k.select(k.index(i) < (tall & -_SIDE), wide & -_SIDE, 0), wide):
                    output[i * down + j] = source[j * across + i]


def _interleaved(vectors: list[SimdValue]) -> list[SimdValue]:
    """Twice over, this transposes four vectors of four."""
    return [a.shuffle(half, b) for a, b in zip(vectors[:2], vectors[2:]) for half in ((0, 4, 1, 5), (2, 6, 3, 7))]
