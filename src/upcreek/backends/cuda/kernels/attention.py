"""Attention in one kernel. The scores of a block of queries stay in registers, while the softmax follows the keys."""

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

    contracts = True

    queries: View
    keys: View
    scoring: Epilogue
    values: View
    epilogue: Epilogue
    output: View
    dtype: DType

    def generate(self, k: KernelCode) -> None:
        (*heads, height, width), (depth, length) = self.output.shape, self.keys.shape[-2:]
        deep, wide = tile_for(depth, 16, WIDEST_HEAD), tile_for(width, 16, WIDEST_HEAD)
        # fp32 needs twice the room for an operand, and then each in two parts.
        step = 64 if self.dtype == HALF and max(deep, wide) <= 64 else 32 if max(deep, wide) <= 64 else 16
        head, rows, columns = k.grid(
            head=TileRange(prod(heads), 0, len(heads)), rows=TileRange(height, 64), at=TileRange(width, wide)
        )
        k.stages = 2 if self.dtype == HALF else 1
        inner = k.tile("0", TileRange(depth, deep), "[None, :]")
        queries = k.load(self.queries, head, rows, inner, other=0, raw=True)
        k(f"""
            top = {full((64,), -float("inf"), FLOAT)}
            weight = {full((64,), 0, FLOAT)}
            total = {full((64, wide), 0, FLOAT)}
        """)
        with k.loop(0, k.size(length), step) as start:
            met = k.tile(start, TileRange(length, step), "[None, :]", "met")
            keys = k.load(self.keys, head, inner.turned(), met, other=0, raw=True)
            values = k.load(self.values, head, met.turned(), columns, other=0, raw=True)
            scores = self.scoring.apply(k, k.value(dot(queries, keys, "None", self.dtype)), head, rows, met)
            if met.mask:
                scores = k.value(f"tl.where({met.mask}, {scores}, float('-inf'))")
            k(f"""
                higher = tl.maximum(top, tl.max({scores}, 1))
                shift = tl.where(higher == float('-inf'), 0.0, higher)
                powers = tl.exp({scores} - shift[:, None])
                fade = tl.exp(top - shift)
                top = higher
                weight = weight * fade + tl.sum(powers, 1)
                total = {dot("powers", values, "total * fade[:, None]", self.dtype)}
            """)
        # With no keys at all the result is an empty sum.
        result = k.value(f"total / tl.where({k.size(length)} > 0, weight, 1.0)[:, None]")
        k.store(self.output, self.epilogue.apply(k, result, head, rows, columns), head, rows, columns)
