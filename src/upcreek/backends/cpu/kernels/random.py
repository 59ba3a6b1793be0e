"""The generator of `ops/random.py`, bit for bit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.lanes import register_lanes
from upcreek.backends.cpu.native.values import INT64
from upcreek.ir import Size
from upcreek.ir.sizes import ceil_divide
from upcreek.ops.random import INCREMENT, mix
from upcreek.runtime.views import Address

_UINT64 = np.dtype(np.uint64)
_ELEMENTS_PER_ITEM = 1024
_FLOPS_PER_ELEMENT = 32
"""A 64-bit product costs several instructions before AVX-512."""


@dataclass(frozen=True, eq=False)
class RandomUniformKernel(Kernel):
    """Fills a dense output. A work item is a run of elements."""

    counter: tuple[Size, ...]
    count: Size
    output: Address

    title = "random"

    @property
    def work(self) -> Work:
        items = ceil_divide(self.count, _ELEMENTS_PER_ITEM)
        return Work(items, _FLOPS_PER_ELEMENT * self.count, self.output.dtype.itemsize * self.count)

    def generate(self, k: KernelCode) -> None:
        dtype = self.output.dtype
        fraction_bits, same_width = int(np.finfo(dtype).nmant), np.dtype(f"i{dtype.itemsize}")
        state = k.constant(0, _UINT64)
        for word in k.sizes(self.counter):
            state = mix((state ^ k.index(word).to(_UINT64)) + INCREMENT)
        first = k.start * _ELEMENTS_PER_ITEM
        count = k.minimum(k.stop * _ELEMENTS_PER_ITEM, k.size(self.count)) - first
        for offset, mask in k.vectors(count, register_lanes(k, INT64)):
            positions = (k.lane_numbers(INT64, mask.lanes) + (first + offset)).to(_UINT64)
            fraction = (mix(positions * INCREMENT + state) >> (64 - fraction_bits)).to(same_width)
            # With the exponent of 1 the bits are a float in [1, 2), which needs no conversion from a 64-bit integer.
            from_one = (fraction | int(np.ones((), dtype).view(same_width))).bits_as(dtype)
            (k.pointer(self.output) + first + offset).store(from_one - (1 - 2.0 ** -(fraction_bits + 1)), mask)
