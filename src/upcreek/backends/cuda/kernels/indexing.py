"""Kernels that make, check and use indices. An index out of range fails the run, and is never dereferenced."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cuda.kernel import (
    Index,
    Kernel,
    KernelCode,
    TileRange,
    all_of,
    computed_type,
    full,
    tile_for,
    triton_type,
)
from upcreek.backends.cuda.kernels.reduction import collapse, combine, neutral, summed_type
from upcreek.ir import Shape, prod
from upcreek.runtime.views import View


def _elements(k: KernelCode, view: View, tile: int = 512) -> Index:
    return k.grid(places=TileRange(view.size, tile, len(view.axes)))[0]


@dataclass(frozen=True, eq=False)
class Arange(Kernel):
    output: View

    def generate(self, k: KernelCode) -> None:
        places = _elements(k, self.output)
        k.store(self.output, places.code, places)


@dataclass(frozen=True, eq=False)
class WriteSizes(Kernel):
    sizes: Shape
    output: View

    def generate(self, k: KernelCode) -> None:
        k.grid()
        for position, size in enumerate(self.sizes):
            k.store(self.output, k.wide_size(size), Index(str(position), "", len(self.output.axes)))


@dataclass(frozen=True, eq=False)
class AllTrue(Kernel):
    flags: View

    def generate(self, k: KernelCode) -> None:
        places = _elements(k, self.flags)
        k.fail(f"{k.load(self.flags, places, other=1)} == 0")


@dataclass(frozen=True, eq=False)
class Take(Kernel):
    table: View
    axis: int
    indices: View
    output: View

    def generate(self, k: KernelCode) -> None:
        shape, axis, places = self.table.shape, self.axis, _elements(k, self.output)
        outer, pick, inner = k.coordinates(
            places.code, [prod(shape[:axis]), self.indices.size, prod(shape[axis + 1 :])]
        )
        index = k.load(self.indices, Index(pick, "", len(self.indices.axes)), places._replace(axes=0), other=0)
        inside = k.value(f"({index} >= 0) & ({index} < {k.size(shape[axis])})")
        k.fail(all_of(f"({inside} == 0)", places.mask), index)
        row = Index(k.value(f"{index}.to(tl.int32)"), all_of(inside, places.mask))
        elements = k.load(self.table, Index(outer, "", axis), row, Index(inner, "", len(shape) - axis - 1), other=0)
        k.store(self.output, elements, places)


@dataclass(frozen=True, eq=False)
class BinarySearch(Kernel):
    """Searches a sorted vector of integers."""

    edges: View
    values: View
    right: bool
    output: View

    def generate(self, k: KernelCode) -> None:
        places = _elements(k, self.output, 128)
        value = k.load(self.values, places, other=0)
        k(f"passed = {places.code} * 0")
        with k.loop(31) as step:
            trial = k.value(f"passed + (1 << (30 - {step}))")
            exists = k.value(f"{trial} <= {k.size(self.edges.size)}")
            edge = k.load(self.edges, Index(k.value(f"{trial} - 1"), exists), other=0)
            k(f"passed = tl.where({exists} & ({edge} {'<=' if self.right else '<'} {value}), {trial}, passed)")
        k.store(self.output, "passed", places)


@dataclass(frozen=True, eq=False)
class CheckOffsets(Kernel):
    offsets: View
    rows: View

    def generate(self, k: KernelCode) -> None:
        places, rows = _elements(k, self.offsets), k.size(self.rows.shape[0])
        first, last = f"({places.code} == 0)", f"({places.code} == {k.size(self.offsets.size - 1)})"
        offset = k.load(self.offsets, places, other=0)
        before = k.load(self.offsets, Index(f"({places.code} - 1)", all_of(places.mask, f"({first} == 0)")), other=0)
        k.fail(f"({offset} < {before}) | ({first} & ({offset} != 0)) | ({last} & ({offset} != {rows}))", rows)


@dataclass(frozen=True, eq=False)
class PoolSequences(Kernel):
    """A thread block takes some columns of one sequence. It stays inside the rows, whatever the offsets say."""

    kind: str
    rows: View
    offsets: View
    output: View

    def generate(self, k: KernelCode) -> None:
        count, *features = self.output.shape
        width, dtype = tile_for(prod(features), 1, 64), summed_type(self.rows.dtype)
        height, empty = 1024 // width, neutral(self.kind, computed_type(self.rows.dtype))
        sequence, block = k.grid(sequence=TileRange(count), block=TileRange(-(-prod(features) // width)))
        columns = k.tile(f"{block.code} * {width}", TileRange(prod(features), width, len(features)), "[None, :]")
        ends = (k.load(self.offsets, Index(f"({sequence.code} + {n})")) for n in (0, 1))
        limit = k.size(self.rows.shape[0])
        start, stop = (k.value(f"tl.minimum(tl.maximum({end}, 0), {limit}).to(tl.int32)") for end in ends)
        k(f"total = {full((height, width), empty, dtype)}")
        with k.loop(start, stop, height) as first:
            rows = k.value(f"{first} + tl.arange(0, {height})[:, None]")
            x = k.load(self.rows, Index(rows, f"({rows} < {stop})"), columns, other=empty)
            k(f"total = {combine(self.kind, dtype, 'total', k.value(f'{x}.to({triton_type(dtype)})'))}")
        k.store(self.output, collapse(self.kind, dtype, "total", 0), sequence, columns)
