"""A blocked transpose. A work item is a 64 x 64 block, so that both sides use all of each cache line they fetch."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.map import Map, Strided
from upcreek.backends.cpu.native.values import SimdValue, TailMask
from upcreek.ir import Shape, prod, same
from upcreek.ir.sizes import ceil_divide

_TILE = 4
"""The side of the tile that is transposed in registers. Even 4 x 4 is faster than memory."""
_BLOCK = 64


@dataclass(frozen=True, eq=False)
class TransposeKernel(Kernel):
    """The source is contiguous along the last axis but one, and the output along the last."""

    extents: Shape
    output: Strided
    source: Strided

    title = "transpose"

    @staticmethod
    def instead_of(copy: Map) -> TransposeKernel | None:
        if copy.expression.functions or copy.output.address.dtype.itemsize != 4 or not same(copy.output.strides[-1], 1):
            return None
        (source,), last = copy.operands, len(copy.extents) - 1
        contiguous_axis = next((axis for axis in reversed(range(last + 1)) if same(source.strides[axis], 1)), last)
        if contiguous_axis == last or any((copy.extents[axis] < _TILE) is True for axis in (contiguous_axis, last)):
            return None
        order = [*(axis for axis in range(last) if axis != contiguous_axis), contiguous_axis, last]
        extents, *strides = (
            tuple(row[axis] for axis in order) for row in (copy.extents, copy.output.strides, source.strides)
        )
        return TransposeKernel(extents, Strided(copy.output.address, strides[0]), Strided(source.address, strides[1]))

    @property
    def work(self) -> Work:
        items = prod(self.extents[:-2]) * prod(ceil_divide(size, _BLOCK) for size in self.extents[-2:])
        return Work(items, 0, 8 * prod(self.extents))

    def generate(self, k: KernelCode) -> None:
        *outer, height, width = k.sizes(self.extents)
        counts = [(size + (_BLOCK - 1)) // _BLOCK for size in (height, width)]
        output_stride, source_stride = k.size(self.output.strides[-2]), k.size(self.source.strides[-1])
        for item in k.range(k.start, k.stop):
            *outer_indices, row, column = k.coordinates(item, [*outer, *counts])
            origin = [*outer_indices, row * _BLOCK, column * _BLOCK]
            output, source = (k.pointer(t.address) + k.dot(origin, t.strides) for t in (self.output, self.source))
            rows, columns = (k.minimum(size - start, _BLOCK) for size, start in zip((height, width), origin[-2:]))
            for i in k.range(0, rows & -_TILE, _TILE):
                for j in k.range(0, columns & -_TILE, _TILE):
                    tile = [(source + (j + n) * source_stride + i).load(TailMask(_TILE)) for n in range(_TILE)]
                    for n, vector in enumerate(_interleaved(_interleaved(tile))):
                        (output + (i + n) * output_stride + j).store(vector)
            for i in k.range(rows):
                for j in k.range(k.select(k.index(i) < (rows & -_TILE), columns & -_TILE, 0), columns):
                    output[i * output_stride + j] = source[j * source_stride + i]


def _interleaved(vectors: list[SimdValue]) -> list[SimdValue]:
    """Applied twice, this transposes a 4 x 4 tile."""
    return [a.shuffle(half, b) for a, b in zip(vectors[:2], vectors[2:]) for half in ((0, 4, 1, 5), (2, 6, 3, 7))]
