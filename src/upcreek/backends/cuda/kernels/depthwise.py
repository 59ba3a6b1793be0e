"""Depthwise convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from upcreek.backends.cuda.kernel import FLOAT, Index, Kernel, KernelCode, TileRange, all_of, full, tile_for
from upcreek.backends.cuda.kernels.expression import Epilogue, apply
from upcreek.ir import Shape, Size, prod, same
from upcreek.ir.sizes import ceil_divide
from upcreek.runtime.views import View

TALLEST_WINDOW = 9
"""The taps along the first axis are unrolled."""

_ELEMENTS = 512
"""Four channels for each thread: one load of weights, and few enough sums for a strip of them to fit in registers."""
_MOST_UNROLLED_TAPS = 25


@dataclass(frozen=True, eq=False)
class Depthwise(Kernel):
    """The image and the output are [batch, ..., channels], and the weights [first axis, other axes, channels].

    A thread computes a strip of outputs down the first axis, so that each element that it loads serves several.
    Neighbouring threads take neighbouring columns, and so share their inputs through the cache.
    """

    allows_fma = True

    kind: Literal["weighted", "max", "mean"]
    image: View
    weights: View | None
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    counted: tuple[tuple[Size, Size], ...]
    """For a mean, the padding that counts."""
    epilogue: Epilogue
    output: View

    @property
    def strip(self) -> int:
        height = self.output.shape[1]
        if self.window[0] <= self.strides[0] or self.dilations[0] > 1:
            return 1
        longest = 4 if self.strides[0] == 1 else 2
        return math.ceil(height / math.ceil(height / longest)) if isinstance(height, int) else longest

    def generate(self, k: KernelCode) -> None:
        (batch, height, *widths, count), strip = self.output.shape, self.strip
        channel_tile = 16 if same(count % 32, 16) else tile_for(count, 1, 32)
        extents = [batch, ceil_divide(height, strip), *widths]
        pixels, channels = k.grid(
            pixels=TileRange(prod(extents), _ELEMENTS // channel_tile), channels=TileRange(count, channel_tile)
        )
        number, down, *across = k.coordinates(pixels.code, extents)
        shaped = Index(pixels.code, pixels.mask, 0)
        rows = [self._inside(k, f"{down} * {strip} + {n}", height, not same(height % strip, 0)) for n in range(strip)]
        # An operand may move with only one of a pixel's coordinates, so each has the pixel's mask.
        first, below, *rest = (Index(code, pixels.mask * (code != "0")) for code in (number, down, *across))
        outputs = [(first, Index(row.code, all_of(row.mask, below.mask)), *rest, channels) for row in rows]
        operands = [self.epilogue.load(k, *output) for output in outputs]
        neutral = -math.inf if self.kind == "max" else 0
        for n in range(strip):
            k(f"total{n} = {full((_ELEMENTS // channel_tile, channel_tile), neutral, FLOAT)}")
        with k.loop(math.prod(self.window[1:]), unrolled=math.prod(self.window) <= _MOST_UNROLLED_TAPS) as tap:
            taps = k.coordinates(tap, self.window[1:])
            columns = [self._place(k, axis, *pair) for axis, pair in enumerate(zip(across, taps), 1)]
            weights = [
                k.load(self.weights, Index(str(t)), Index(tap), channels) for t in range(self.window[0]) if self.weights
            ]
            for input_row, uses in self._input_rows().items():
                if row := self._row(k, down, input_row):
                    x = k.load(self.image, shaped, Index(number), row, *columns, channels, other=neutral)
                    for n, t in uses:
                        term = f"{x} * {weights[t]}" if weights else x
                        k(f"total{n} = {apply('maximum' if self.kind == 'max' else 'add', FLOAT, f'total{n}', term)}")
        for n, (output, loaded) in enumerate(zip(outputs, operands)):
            if self.kind == "mean":
                k(f"total{n} = tl.div_rn(total{n}, {self._divisor(k, [rows[n].code, *across])} * 1.0)")
            result = self.epilogue.apply(k, f"total{n}", shaped, *output, loaded=loaded)
            k.store(self.output, result, shaped, *output)

    def _input_rows(self) -> dict[int, list[tuple[int, int]]]:
        """For each input row under a strip, the outputs that use it, and with which tap."""
        input_rows: dict[int, list[tuple[int, int]]] = {}
        for n in range(self.strip):
            for tap in range(self.window[0]):
                input_rows.setdefault(n * self.strides[0] + tap * self.dilations[0], []).append((n, tap))
        return input_rows

    def _row(self, k: KernelCode, down: str, input_row: int) -> Index | None:
        """None for an input row that is always padding, as many are in an image no higher than a strip."""
        first, size = input_row - self.before[0], self.image.shape[1]
        if down == "0" and ((first < 0) is True or (first >= size) is True):
            return None
        return self._inside(k, f"{down} * {self.strip * self.strides[0]} + {k.size(first)}", size)

    def _place(self, k: KernelCode, axis: int, pixel: str, tap: str) -> Index:
        start = k.let(f"{pixel} * {self.strides[axis]} - {k.size(self.before[axis])}")
        return self._inside(k, f"{start} + {tap} * {self.dilations[axis]}", self.image.shape[1 + axis])

    @staticmethod
    def _inside(k: KernelCode, code: str, size: Size, masked: bool = True) -> Index:
        place = k.let(code)
        return Index(place, all_of(f"({place} >= 0)", f"({place} < {k.size(size)})") if masked else "")

    def _divisor(self, k: KernelCode, pixel: Sequence[str]) -> str:
        counts = []
        for axis, (place, (before, after)) in enumerate(zip(pixel, self.counted)):
            start = k.let(f"{place} * {self.strides[axis]} - {k.size(self.before[axis])}")
            end = f"tl.minimum({start} + {self.window[axis]}, {k.size(self.image.shape[1 + axis] + after)})"
            counts.append(f"tl.maximum({end} - tl.maximum({start}, {k.size(-before)}), 0)")
        return " * ".join(counts)
