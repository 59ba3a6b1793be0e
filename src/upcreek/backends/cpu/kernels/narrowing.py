"""The operands of a GEMM in reduced precision: B is narrowed at load, and A in the run, a block of rows at a time.

    int8: a[m, k] = scale[m] * (A[m, k] + offset[m])     b[k, n] = scale[n] * B[k, n]
    fp16: a[m, k] = scale[m] * A[m, k]                   b[k, n] = scale[n] * B[k, n]
    bf16: a[m, k] = A[m, k]                              b[k, n] = B[k, n]

Each row of A takes its scale from its own range, so no calibration is needed, an outlier coarsens only its row, and
no result depends on the other rows. A row that holds NaN or infinity gets NaN for a scale.

In a layer that was saved quantised, both operands are levels already, so narrowing them loses nothing.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator

import numpy as np

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.lanes import MAX_LANES
from upcreek.backends.cpu.kernels.matrix import RowLocator
from upcreek.backends.cpu.kernels.microkernel import KLoops, nest
from upcreek.backends.cpu.native import bfloat16
from upcreek.backends.cpu.native.bfloat16 import BFLOAT16
from upcreek.backends.cpu.native.dot_products import DotProduct
from upcreek.backends.cpu.native.float16 import FLOAT16
from upcreek.backends.cpu.native.values import FLOAT32, INT32, UINT32, Index, Pointer, SimdValue, TailMask, type_name
from upcreek.ir import Array, DType
from upcreek.passes.quantized import weight_levels

FP16_PEAK = 32
"""What the largest magnitude of a row or a column becomes, so that 63 products still fit in a float16."""
_INT8_STEPS = 254.99
"""Under 255, so that the ends of a range round to levels at most 255 apart."""
_MIN_SCALE = 2.0**-110
_ROUNDER = 1.5 * 2**23
"""Adding it rounds a small float to an integer, which then stands in the low bits."""
_SIGN_BIT = 1 << 31


def padded_k(dot: DotProduct, dim_k: int) -> int:
    return dim_k + -dim_k % math.lcm(dot.kr, dot.k_multiple)


def narrow_b(dot: DotProduct, b: Array, step: float | None) -> tuple[Array, Array]:
    """[K, N] as [padded K, N] of the narrow type, and [2, N] floats: the scale of each column, and its sum.

    In a layer that was saved quantised, the scales include the `step` of A.
    """
    narrow = np.zeros((padded_k(dot, len(b)), b.shape[1]), dot.b_dtype)
    columns = np.zeros((2, b.shape[1]), np.float32)
    if dot.precision == "bf16":
        narrow[: len(b)] = bfloat16.bits_of(b)
        return narrow, columns
    if step is not None:
        saved = weight_levels(b)
        assert saved, "the weights of a quantised layer are not levels"
        narrow[: len(b)], columns[0] = saved.levels, saved.scales * step
    else:
        peaks = np.maximum(b.max(0), -b.min(0))
        columns[0] = np.maximum(peaks / (127 if dot.precision == "int8" else FP16_PEAK), _MIN_SCALE)
        scaled = b / columns[0]
        narrow[: len(b)] = np.rint(scaled, scaled) if dot.precision == "int8" else scaled
    columns[1] = narrow.sum(0, dtype=np.float64)
    return narrow, columns


class NarrowBlock:
    """Writes the code that narrows `rows` rows of A into scratch memory, which has room for `capacity` of them."""

    def __init__(
        self, k: KernelCode, dot: DotProduct, row_of: RowLocator, k_loops: KLoops, rows: Index, capacity: Index
    ) -> None:
        self._k, self._dot, self._row_of, self._k_loops, self._rows = k, dot, row_of, k_loops, rows
        self._width = 2 * k.target.lanes  # so that the narrow elements fill more of a vector
        dim_k = math.prod(count for count, _ in k_loops)
        assert isinstance(dim_k, int)
        self._dim_k, self.row_stride = dim_k, padded_k(dot, dim_k)
        self.elements = k.allocate_scratch(np.dtype(dot.a_dtype), capacity * self.row_stride)
        self._scales, self._inverses, self._offsets = (
            k.allocate_scratch(FLOAT32, capacity + MAX_LANES) for _ in range(3)
        )

    def fill(self, inverse_step: SimdValue | None) -> None:
        """`inverse_step` turns the rows into their levels, if they were saved quantised."""
        k, dim_k = self._k, self._dim_k
        if inverse_step is None and self._dot.precision != "bf16":
            self._find_scales()
        for row in k.range(self._rows):
            destination = self.elements + row * self.row_stride
            if inverse_step is None:
                narrow = self._narrowing(row)
                for position, vector, mask in self._vectors(row):
                    (destination + position).store(narrow(vector), mask)
            else:
                self._copy_levels(row, inverse_step, destination)
            if padding := self.row_stride - dim_k:
                (destination + dim_k).store(k.constant(0, destination.dtype), TailMask.of(padding))

    @staticmethod
    def scratch_per_row(dot: DotProduct, dim_k: int) -> int:
        return padded_k(dot, dim_k) * np.dtype(dot.a_dtype).itemsize + 3 * FLOAT32.itemsize

    def rescaled(self, row: Index, sums: SimdValue, column_scales: Pointer, column_sums: Pointer) -> SimdValue:
        """Some of a row of the product, from the sums of its narrow products."""
        if self._dot.precision == "bf16":
            return sums
        whole = TailMask(sums.lanes)
        if self._dot.precision == "int8":
            sums = self._k.intrinsic("fmuladd", self._offsets[row], column_sums.load(whole), sums.to(FLOAT32))
        self._k.contracting = False  # or post-ops would round differently from one kernel to the next
        product = sums * column_scales.load(whole) * self._scales[row]
        self._k.contracting = True
        return product

    def _vectors(self, row: Index) -> Iterator[tuple[Index, SimdValue, TailMask]]:
        """A loop over a row, which gives each vector's position along K, its elements and its mask."""
        *outer_loops, (count, stride) = self._k_loops
        start = self._row_of(row)
        for offset, outer_index in nest(self._k, outer_loops):
            for index, mask in self._k.vectors(count, self._width):
                yield outer_index * count + index, (start + offset + index * stride).load(mask, stride), mask

    def _copy_levels(self, row: Index, inverse_step: SimdValue, destination: Pointer) -> None:
        """The row's scale is 1, or NaN if the row is not finite."""
        self._inverses[row], self._offsets[row] = inverse_step, 0.0 if self._dot.a_dtype == "int8" else -128.0
        narrow, total = self._narrowing(row), self._k.variable(self._k.constant(0, FLOAT32, self._width))
        for position, vector, mask in self._vectors(row):
            (destination + position).store(narrow(vector), mask)
            total.value += vector.resized(self._width)
        self._scales[row] = total.value.reduce_lanes(operator.add) * 0 + 1

    def _find_scales(self) -> None:
        """From each row's range, which includes 0. Compared as integers, NaN lies beyond infinity, so none is lost."""
        k, highs, lows = self._k, self._scales, self._offsets
        for row in k.range(self._rows):
            high = k.variable(k.constant(0, INT32, self._width))
            low = k.variable(k.constant(_SIGN_BIT, UINT32, self._width))
            for _, vector, _ in self._vectors(row):
                high.value = _larger(high.value, vector.resized(self._width).bits_as(INT32))
                low.value = _larger(low.value, vector.resized(self._width).bits_as(UINT32))
            highs[row] = high.value.reduce_lanes(_larger).bits_as(FLOAT32)
            lows[row] = low.value.reduce_lanes(_larger).bits_as(FLOAT32)
        whole = TailMask(k.target.lanes)
        for row in k.range(0, self._rows, whole.lanes):
            top, bottom = (highs + row).load(whole), (lows + row).load(whole)
            if self._dot.precision == "int8":
                scale = top * (1 / _INT8_STEPS) - bottom * (1 / _INT8_STEPS)
            else:
                scale = _larger(top.bits_as(INT32), (-bottom).bits_as(INT32)).bits_as(FLOAT32) * (1 / FP16_PEAK)
            scale = k.select(scale < math.inf, k.select(scale < _MIN_SCALE, _MIN_SCALE, scale), math.nan)
            (self._scales + row).store(scale)
            (self._inverses + row).store(inverse := 1 / scale)
            lowest_level = -128 if self._dot.a_dtype == "int8" else 0
            (self._offsets + row).store(_rounded(bottom, inverse) - (_ROUNDER + lowest_level))

    def _narrowing(self, row: Index) -> Callable[[SimdValue], SimdValue]:
        dot = self._dot
        if dot.precision == "bf16":
            return (
                (lambda x: _to_16_bits(x, "bfloat", BFLOAT16)) if "avx512bf16" in self._k.features else bfloat16.narrow
            )
        inverse = self._inverses[row]
        if dot.precision == "fp16":
            return lambda x: (x * inverse).to(FLOAT16) if dot.is_twin else _to_16_bits(x * inverse, "half", FLOAT16)
        level_0 = (self._offsets[row].splat(self._width) + _ROUNDER).bits_as(INT32)
        return lambda x: (_rounded(x, inverse).bits_as(INT32) - level_0.resized(x.lanes)).to(self.elements.dtype)


def _larger(a: SimdValue, b: SimdValue) -> SimdValue:
    return a.code.intrinsic("smax" if a.dtype.kind == "i" else "umax", a, b)


def _rounded(x: SimdValue, inverse: SimdValue) -> SimdValue:
    return x.code.intrinsic("fmuladd", x, inverse, _ROUNDER)


def _to_16_bits(x: SimdValue, element: str, dtype: DType) -> SimdValue:
    """Rounded to a 16-bit float by the processor. For one that lacks the instruction, LLVM would call a C library."""
    bits = type_name(dtype, x.lanes)
    floats = bits.replace("i16", element)
    return x.code.value(dtype, x.lanes, f"bitcast {floats} {x.code.name(f'fptrunc {x} to {floats}')} to {bits}")
