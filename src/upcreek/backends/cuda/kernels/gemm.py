"""Matrix products on the tensor cores. A dense convolution is one whose left rows are windows of an image."""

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
"""What every GPU since sm_80 lets one block have."""


def dot(a: str, b: str, total: str, dtype: DType) -> str:
    """Sums are always fp32. Three TF32 products, of the operands' high and low bits, are as exact as one in fp32."""
    precision = "" if dtype == HALF else ", input_precision='tf32x3'"
    return f"tl.dot({a}.to({triton_type(dtype)}), {b}.to({triton_type(dtype)}), {total}{precision})"


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int

    @staticmethod
    def small(columns: Size, depth: Size, dtype: DType) -> Tile:
        """For too little work to fill the GPU: many blocks, each with few steps to wait for."""
        deep = (depth >= 512) is True
        narrow = deep or same(columns % 64, 32)
        step = 32 if dtype == FLOAT else 128 if deep else 64
        return Tile(64, tile_for(columns, 16, 32 if narrow else 64), _fitted(depth, step))

    @staticmethod
    def large(columns: Size, depth: Size, dtype: DType) -> Tile:
        """For much work: each element that is fetched serves more products."""
        return Tile(128, tile_for(columns, 16, 64 if dtype == FLOAT else 128), _fitted(depth, 128 // dtype.itemsize))

    def blocks(self, rows: Size, columns: Size) -> Size:
        return ceil_divide(rows, self.rows) * ceil_divide(columns, self.columns)


def _fitted(depth: Size, most: int) -> int:
    """Half the longest step, where the longest would spend a quarter of its time on padding."""
    step = tile_for(depth, 16, most)
    return step // 2 if isinstance(depth, int) and step > 32 and 3 * (-depth % step) >= depth else step


@dataclass(frozen=True, eq=False)
class Windows:
    """The windows of an image [groups, batch, ..., channels], as rows [groups, pixels, (taps, channels)]."""

    image: View
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    extents: Shape
    """Of the output."""
    transposed: bool

    def load(self, k: KernelCode, group: Index, rows: Index, depth: Index) -> str:
        # Neighbouring threads take the last dimension, so in an image of planes that should be the pixels.
        turn = not is_contiguous(self.image.axes[-1])
        if turn:
            rows, depth = rows.turned(), depth.turned()
        _, batch, *sizes, channels = self.image.shape
        number, *pixel = k.coordinates(rows.code, [batch, *self.extents])
        *tap, channel = k.coordinates(depth.code, [*self.window, channels])
        places = [self._place(k, axis, pixel[axis], tap[axis], size) for axis, size in enumerate(sizes)]
        both = Index(f"({rows.code} + {depth.code})", all_of(rows.mask, depth.mask), 0)
        elements = k.load(self.image, group, Index(number), *places, Index(channel), both, other=0, raw=True)
        return f"tl.trans({elements})" if turn else elements

    def _place(self, k: KernelCode, axis: int, pixel: str, tap: str, size: Size) -> Index:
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
    """[batches, rows, depth] times [batches, depth, columns], where each of those may be several axes of a view."""

    contracts = True

    left: View | Windows
    right: View
    padded: bool
    """Whether `right` has zeros up to a whole number of tiles, and so needs no mask."""
    epilogue: Epilogue
    output: View
    axes: tuple[int, int, int]
    """How many of the output's axes are batches, rows and columns."""
    depth: Size
    dtype: DType
    tile: Tile

    @property
    def extents(self) -> tuple[Size, Size, Size]:
        shape, (first, _, last) = self.output.shape, self.axes
        return prod(shape[:first]), prod(shape[first:-last]), prod(shape[-last:])

    def generate(self, k: KernelCode) -> None:
        tile, (batches, height, width) = self.tile, self.extents
        batch, rows, columns = k.grid(
            batch=TileRange(batches, 0, self.axes[0]),
            rows=TileRange(height, tile.rows, self.axes[1]),
            columns=TileRange(width, tile.columns, self.axes[2]),
        )
        k.warps = 8 if tile.rows * tile.columns * self.dtype.itemsize > 16384 else 4
        k.stages = self._stages()
        early = self.epilogue.load(k, batch, rows, columns) if tile.rows * tile.columns <= 4096 else None
        k(f"total = {full((tile.rows, tile.columns), 0, FLOAT)}")
        with k.loop(0, k.size(self.depth), tile.depth) as start:
            depth = k.tile(start, TileRange(self.depth, tile.depth), "[None, :]", "depth")
            if isinstance(self.left, Windows):
                a = self.left.load(k, batch, rows, depth)
            else:
                a = k.load(self.left, batch, rows, depth, other=0, raw=True)
            inner = [Index(index.code, "" if self.padded else index.mask) for index in (depth.turned(), columns)]
            b = k.load(self.right, batch, *inner, other=0, raw=True)
            k(f"total = {dot(a, b, 'total', self.dtype)}")
        k.store(self.output, self.epilogue.apply(k, "total", batch, rows, columns, loaded=early), batch, rows, columns)

    def _stages(self) -> int:
        """How many steps are on their way from memory at once. Operands that are converted need room for that too."""
        tile, left = self.tile, self.left.image if isinstance(self.left, Windows) else self.left
        stored = tile.depth * (tile.rows * left.dtype.itemsize + tile.columns * self.right.dtype.itemsize)
        room = _SHARED_MEMORY // stored - (not left.dtype == self.right.dtype == HALF)
        steps = ceil_divide(self.depth, tile.depth)
        return max(min(room, 4, steps + 1 if isinstance(steps, int) else 3), 1)
