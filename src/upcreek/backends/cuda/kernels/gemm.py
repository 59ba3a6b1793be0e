"""GEMM on the tensor cores. A dense convolution is an implicit GEMM, whose rows of A are windows of an image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from upcreek.backends.cuda.kernel import (
    FLOAT,
    HALF,
    Index,
    Kernel,
    KernelCode,
    TileRange,
    all_of,
    full,
    tile_for,
    triton_type,
)
from upcreek.backends.cuda.kernels.expression import Epilogue
from upcreek.ir import DType, Shape, Size, prod, same
from upcreek.ir.sizes import ceil_divide
from upcreek.runtime.views import View, is_contiguous

_SHARED_MEMORY = 96 << 10
"""What every GPU since sm_80 lets one thread block have."""


def dot(a: str, b: str, total: str, dtype: DType) -> str:
    """Sums are always fp32. Three TF32 products, of the operands' high and low bits, are as exact as one in fp32."""
    precision = "" if dtype == HALF else ", input_precision='tf32x3'"
    return f"tl.dot({a}.to({triton_type(dtype)}), {b}.to({triton_type(dtype)}), {total}{precision})"


class Tile(NamedTuple):
    """One thread block computes `m` by `n` elements of C, and takes `k` of K in each iteration."""

    m: int
    n: int
    k: int

    @staticmethod
    def small(n: Size, k: Size, dtype: DType) -> Tile:
        """For too little work to fill the GPU: many thread blocks, each with few iterations over K."""
        is_long = (k >= 512) is True
        narrow = is_long or same(n % 64, 32)
        step = 32 if dtype == FLOAT else 128 if is_long else 64
        return Tile(64, tile_for(n, 16, 32 if narrow else 64), _k_tile(k, step))

    @staticmethod
    def large(n: Size, k: Size, dtype: DType) -> Tile:
        """For much work: each element that is loaded is used in more multiplications."""
        return Tile(128, tile_for(n, 16, 64 if dtype == FLOAT else 128), _k_tile(k, 128 // dtype.itemsize))

    def blocks(self, m: Size, n: Size) -> Size:
        return ceil_divide(m, self.m) * ceil_divide(n, self.n)


def _k_tile(k: Size, most: int) -> int:
    """The largest tile of K up to `most`, or half of it if a quarter of the work or more would be padding."""
    step = tile_for(k, 16, most)
    return step // 2 if isinstance(k, int) and step > 32 and 3 * (-k % step) >= k else step


@dataclass(frozen=True, eq=False)
class Im2col:
    """The windows of an image [groups, batch, ..., channels], as a matrix A of [groups, pixels, (taps, channels)]."""

    image: View
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    extents: Shape
    """Of the output."""
    transposed: bool

    def load(self, k: KernelCode, group: Index, rows: Index, depth: Index) -> str:
        # Neighbouring threads take the last dimension, so in a channels-first image that should be the pixels.
        transpose = not is_contiguous(self.image.axes[-1])
        if transpose:
            rows, depth = rows.transposed(), depth.transposed()
        _, batch, *sizes, channels = self.image.shape
        number, *pixel = k.coordinates(rows.code, [batch, *self.extents])
        *tap, channel = k.coordinates(depth.code, [*self.window, channels])
        places = [self._coordinate(k, axis, pixel[axis], tap[axis], size) for axis, size in enumerate(sizes)]
        both = Index(f"({rows.code} + {depth.code})", all_of(rows.mask, depth.mask), 0)
        elements = k.load(self.image, group, Index(number), *places, Index(channel), both, other=0, raw=True)
        return f"tl.trans({elements})" if transpose else elements

    def _coordinate(self, k: KernelCode, axis: int, pixel: str, tap: str, size: Size) -> Index:
        stride, before, reach = self.strides[axis], k.size(self.before[axis]), f"{tap} * {self.dilations[axis]}"
        if self.transposed:
            stretched = k.let(f"{pixel} + {before} - {reach}")
            place = k.let(f"{stretched} // {stride}")
            return Index(place, f"({stretched} >= 0) & ({stretched} % {stride} == 0) & ({place} < {k.size(size)})")
        place = k.let(f"{k.let(f'{pixel} * {stride} - {before}')} + {reach}")
        last = (self.extents[axis] - 1) * stride + (self.window[axis] - 1) * self.dilations[axis]
        inside = same(self.before[axis], 0) and (last < size) is True
        return Index(place, "" if inside else f"({place} >= 0) & ({place} < {k.size(size)})")


@dataclass(frozen=True, eq=False)
class Gemm(Kernel):
    """A of [batches, M, K] times B of [batches, K, N], where each of those may be several axes of a view."""

    allows_fma = True

    a: View | Im2col
    b: View
    padded: bool
    """Whether `b` has zeros up to a whole number of tiles, and so needs no mask."""
    epilogue: Epilogue
    output: View
    axes: tuple[int, int, int]
    """How many of the output's axes make up the batches, M and N."""
    k_extent: Size
    dtype: DType
    tile: Tile

    @property
    def extents(self) -> tuple[Size, Size, Size]:
        shape, (first, _, last) = self.output.shape, self.axes
        return prod(shape[:first]), prod(shape[first:-last]), prod(shape[-last:])

    def generate(self, k: KernelCode) -> None:
        tile, (batches, m, n) = self.tile, self.extents
        batch, rows, columns = k.grid(
            batch=TileRange(batches, 0, self.axes[0]),
            rows=TileRange(m, tile.m, self.axes[1]),
            columns=TileRange(n, tile.n, self.axes[2]),
        )
        k.warps = 8 if tile.m * tile.n * self.dtype.itemsize > 16384 else 4
        k.stages = self._stages()
        early = self.epilogue.load(k, batch, rows, columns) if tile.m * tile.n <= 4096 else None
        k(f"total = {full((tile.m, tile.n), 0, FLOAT)}")
        with k.loop(0, k.size(self.k_extent), tile.k) as start:
            depth = k.tile(start, TileRange(self.k_extent, tile.k), "[None, :]", "depth")
            if isinstance(self.a, Im2col):
                a = self.a.load(k, batch, rows, depth)
            else:
                a = k.load(self.a, batch, rows, depth, other=0, raw=True)
            inner = [Index(index.code, "" if self.padded else index.mask) for index in (depth.transposed(), columns)]
            b = k.load(self.b, batch, *inner, other=0, raw=True)
            k(f"total = {dot(a, b, 'total', self.dtype)}")
        k.store(self.output, self.epilogue.apply(k, "total", batch, rows, columns, loaded=early), batch, rows, columns)

    def _stages(self) -> int:
        """The depth of the software pipeline over K. Operands that are converted need one more buffer."""
        tile, a = self.tile, self.a.image if isinstance(self.a, Im2col) else self.a
        stored = tile.k * (tile.m * a.dtype.itemsize + tile.n * self.b.dtype.itemsize)
        room = _SHARED_MEMORY // stored - (not a.dtype == self.b.dtype == HALF)
        steps = ceil_divide(self.k_extent, tile.k)
        return max(min(room, 4, steps + 1 if isinstance(steps, int) else 3), 1)
