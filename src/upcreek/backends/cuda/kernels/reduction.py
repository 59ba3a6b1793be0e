"""Reductions, softmax, normalisation and cumsum. A line is the elements that are reduced together, of any length.

Their views have the axes of the lines last. A thread block takes a few lines, one tile of each at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from upcreek.backends.cuda.kernel import (
    FLOAT,
    Index,
    Kernel,
    KernelCode,
    TileRange,
    computed_type,
    full,
    literal,
    tile_for,
    triton_type,
)
from upcreek.backends.cuda.kernels.expression import Epilogue, apply
from upcreek.ir import DType, Size, prod, same
from upcreek.ops.reduction import extreme
from upcreek.runtime.views import View

_LONGEST_HELD = 8192
"""A line up to this length is read once, and stays in registers."""


def summed_type(dtype: DType) -> DType:
    """Narrow integers and flags are combined as int32, and wrap when they are stored."""
    return computed_type(dtype) if dtype.kind == "f" or dtype.itemsize >= 4 else np.dtype(np.int32)


def neutral(kind: str, dtype: DType) -> float:
    return 0 if kind == "sum" else extreme(kind, dtype)


def combine(kind: str, dtype: DType, a: str, b: str) -> str:
    return apply({"sum": "add", "max": "maximum", "min": "minimum"}[kind], dtype, a, b)


def collapse(kind: str, dtype: DType, tile: str, axis: int) -> str:
    """Reduce a tile along an axis, which stays. Triton's extremes skip NaN, so a sum of those alone brings it back."""
    result = f"tl.{kind}({tile}, {axis}, keep_dims=True)"
    if kind == "sum" or dtype.kind != "f":
        return result
    return f"({result} + tl.sum(tl.where({tile} != {tile}, {tile}, 0.0), {axis}, keep_dims=True))"


@dataclass(frozen=True, eq=False)
class Lines:
    view: View
    axes: int
    """How many of the last axes make up a line."""

    @property
    def count(self) -> Size:
        return prod(self.view.shape[: self.outer])

    @property
    def length(self) -> Size:
        return prod(self.view.shape[self.outer :])

    @property
    def outer(self) -> int:
        return len(self.view.axes) - self.axes

    @property
    def tile(self) -> tuple[int, int]:
        """How many lines, and how many elements of each. It is longest along the axis that is contiguous in memory."""
        across = self.view.dimensions(0, self.outer)
        if across and same(across[-1].stride, 1):
            lines = tile_for(across[-1].extent, 1, 64)
            return lines, tile_for(self.length, 1, 4096 // lines)
        steps = tile_for(self.length, 1, _LONGEST_HELD if (self.length <= _LONGEST_HELD) is True else 1024)
        return max(512 // steps, 1), steps


class LineLoop:
    """A thread block's passes along its lines. With `parts`, that many thread blocks share a line, tile by tile."""

    def __init__(self, k: KernelCode, lines: Lines, parts: Size = 1) -> None:
        self.k, self.view, self.shape, self._parts = k, lines.view, lines.tile, parts
        self.dtype, self._along = summed_type(lines.view.dtype), TileRange(lines.length, lines.tile[1], lines.axes)
        self.part, rows = k.grid(part=TileRange(parts), lines=TileRange(lines.count, self.shape[0], lines.outer))
        self.rows = Index(f"{rows.code}[:, None]", rows.mask.replace(rows.code, f"{rows.code}[:, None]"), rows.axes)
        k.warps = min(max(math.prod(self.shape) // 512, 4), 16)
        self._held: tuple[Index, str] | None = None
        if same(parts, 1) and (lines.length <= self._along.tile) is True:
            steps = k.tile("0", self._along, "[None, :]", "steps")
            self._held = steps, self.load(steps)

    @contextmanager
    def along(self) -> Iterator[tuple[Index, str]]:
        """Each tile's indices and elements."""
        if self._held:
            yield self._held
            return
        k, tile = self.k, self._along.tile
        with k.loop(f"{self.part.code} * {tile}", k.size(self._along.extent), k.size(self._parts * tile)) as start:
            steps = k.tile(start, self._along, "[None, :]", "steps")
            yield steps, self.load(steps)

    def load(self, steps: Index) -> str:
        return self.k.value(f"{self.k.load(self.view, self.rows, steps, other=0)}.to({triton_type(self.dtype)})")

    def reduce(self, kind: str, term: str = "{x}", dtype: DType | None = None, start: float | None = None) -> str:
        """One pass, which combines a term of each element `{x}` and its `{place}` into a column."""
        k, dtype = self.k, dtype or self.dtype
        start = neutral(kind, dtype) if start is None else start
        total = k.value(full(self.shape, start, dtype), "total")
        with self.along() as (steps, x):
            new = k.value(term.format(x=x, place=steps.code))
            if steps.mask:
                new = k.value(f"tl.where({steps.mask}, {new}, {full((), start, dtype)})")
            k(f"{total} = {new if self._held else combine(kind, dtype, total, new)}")
        return k.value(collapse(kind, dtype, total, 1))


@dataclass(frozen=True, eq=False)
class Reduction(Kernel):
    """Gives [parts, lines]."""

    lines: Lines
    kind: str
    parts: Size
    divisor: Size | None
    output: View

    def generate(self, k: KernelCode) -> None:
        loop = LineLoop(k, self.lines, self.parts)
        total = loop.reduce(self.kind, start=neutral(self.kind, computed_type(self.lines.view.dtype)))
        if self.divisor is not None:
            total = f"tl.div_rn({total}, {k.size(self.divisor)} * 1.0)"
        k.store(self.output, total, loop.part, loop.rows)


@dataclass(frozen=True, eq=False)
class ArgReduction(Kernel):
    """Where each line first has its extreme, or NaN."""

    lines: Lines
    kind: str
    output: View

    def generate(self, k: KernelCode) -> None:
        loop = LineLoop(k, self.lines)
        best, index = loop.reduce(self.kind), np.dtype(np.int32)
        term = f"tl.where(({{x}} == {best}) | ({{x}} != {{x}}), {{place}}, {literal(neutral('min', index), index)})"
        k.store(self.output, loop.reduce("min", term, index), loop.rows)


@dataclass(frozen=True, eq=False)
class Softmax(Kernel):
    lines: Lines
    log: bool
    output: View

    def generate(self, k: KernelCode) -> None:
        loop = LineLoop(k, self.lines)
        top = loop.reduce("max")
        total = loop.reduce("sum", f"tl.exp({{x}} - {top})")
        scale = k.value(f"libdevice.log({total})" if self.log else f"1.0 / {total}")
        with loop.along() as (steps, x):
            result = f"{x} - {top} - {scale}" if self.log else f"tl.exp({x} - {top}) * {scale}"
            k.store(self.output, result, loop.rows, steps)


@dataclass(frozen=True, eq=False)
class Normalize(Kernel):
    lines: Lines
    epsilon: float
    epilogue: Epilogue
    output: View

    def generate(self, k: KernelCode) -> None:
        loop, length = LineLoop(k, self.lines), k.value(f"{k.size(self.lines.length)} * 1.0")
        # Summed as offsets from the first element, a constant line has exactly its own mean.
        exists = "" if (self.lines.length > 0) is True else f"(tl.arange(0, 1)[None, :] < {k.size(self.lines.length)})"
        first = loop.load(Index("tl.arange(0, 1)[None, :]", exists, self.lines.axes))
        offsets = loop.reduce("sum", f"{{x}} - {first}")
        mean = k.value(f"{first} + tl.div_rn({offsets}, {length})")
        squares = loop.reduce("sum", f"({{x}} - {mean}) * ({{x}} - {mean})")
        scale = k.value(f"1.0 / tl.sqrt_rn({squares} / {length} + {literal(self.epsilon, FLOAT)})")
        with loop.along() as (steps, x):
            result = self.epilogue.apply(k, k.value(f"({x} - {mean}) * {scale}"), loop.rows, steps)
            k.store(self.output, result, loop.rows, steps)


@dataclass(frozen=True, eq=False)
class PrefixSum(Kernel):
    lines: Lines
    output: View

    def generate(self, k: KernelCode) -> None:
        loop = LineLoop(k, self.lines)
        k(f"carry = {full((loop.shape[0], 1), 0, loop.dtype)}")
        with loop.along() as (steps, x):
            k.store(self.output, f"carry + tl.cumsum({x}, 1)", loop.rows, steps)
            k(f"carry += {collapse('sum', loop.dtype, x, 1)}")
