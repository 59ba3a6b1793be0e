"""Attention in one kernel, as in FlashAttention: an online softmax over tiles of keys keeps the scores in registers."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cuda.kernel import FLOAT, HALF, Kernel, KernelCode, TileRange, full, tile_for
from upcreek.backends.cuda.kernels.expression import Epilogue
from upcreek.backends.cuda.kernels.gemm import dot
from upcreek.ir import DType, prod
from upcreek.runtime.views import View

WIDEST_HEAD = 128


@dataclass(frozen=True, eq=False)
class Attention(Kernel):
    """`softmax(scoring(queries @ keys)) @ values`. The keys are [..., depth, length]."""

    allows_fma = True

    queries: View
    keys: View
    scoring: Epilogue
    values: View
    epilogue: Epilogue
    output: View
    dtype: DType

    def generate(self, k: KernelCode) -> None:
        (*heads, height, width), (depth, length) = self.output.shape, self.keys.shape[-2:]
        depth_tile, width_tile = tile_for(depth, 16, WIDEST_HEAD), tile_for(width, 16, WIDEST_HEAD)
        # fp32 needs twice the shared memory for an operand, and tf32x3 splits each in two.
        narrow_step = 64 if self.dtype == HALF else 32
        step = narrow_step if max(depth_tile, width_tile) <= 64 else 16
        head, rows, columns = k.grid(
            head=TileRange(prod(heads), 0, len(heads)), rows=TileRange(height, 64), at=TileRange(width, width_tile)
        )
        k.stages = 2 if self.dtype == HALF else 1
        inner = k.tile("0", TileRange(depth, depth_tile), "[None, :]")
        queries = k.load(self.queries, head, rows, inner, other=0, raw=True)
        k(f"""
            row_max = {full((64,), -float("inf"), FLOAT)}
            row_sum = {full((64,), 0, FLOAT)}
            total = {full((64, width_tile), 0, FLOAT)}
        """)
        with k.loop(0, k.size(length), step) as start:
            key_range = k.tile(start, TileRange(length, step), "[None, :]", "key_range")
            keys = k.load(self.keys, head, inner.transposed(), key_range, other=0, raw=True)
            values = k.load(self.values, head, key_range.transposed(), columns, other=0, raw=True)
            scores = self.scoring.apply(k, k.value(dot(queries, keys, "None", self.dtype)), head, rows, key_range)
            if key_range.mask:
                scores = k.value(f"tl.where({key_range.mask}, {scores}, float('-inf'))")
            k(f"""
                new_max = tl.maximum(row_max, tl.max({scores}, 1))
                shift = tl.where(new_max == float('-inf'), 0.0, new_max)
                powers = tl.exp({scores} - shift[:, None])
                rescale = tl.exp(row_max - shift)
                row_max = new_max
                row_sum = row_sum * rescale + tl.sum(powers, 1)
                total = {dot("powers", values, "total * rescale[:, None]", self.dtype)}
            """)
        # With no keys at all the result is an empty sum.
        result = k.value(f"total / tl.where({k.size(length)} > 0, row_sum, 1.0)[:, None]")
        k.store(self.output, self.epilogue.apply(k, result, head, rows, columns), head, rows, columns)
