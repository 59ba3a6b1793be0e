"""Winograd's transforms along one axis, which trade multiplications for additions.

Correlating is the transpose of multiplying polynomials, and a product of polynomials follows from its values at a
few points. So `size` inputs and a filter give `size - taps + 1` outputs for `size` multiplications. The points are
zero, infinity and pairs of opposite numbers, and each pair shares its even and its odd terms.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from upcreek.backends.cpu.native.values import SimdValue
from upcreek.ir import Array

_POSITIVE_POINTS = {4: (1.0,), 6: (0.625, 1.5), 8: (0.5, 1.0, 2.0)}
"""Interpolation points by tile size. Those for 6 lose about half as much to rounding as the customary 1 and 2."""


@dataclass(frozen=True)
class WinogradTransform:
    """F(outputs, taps) along one axis."""

    taps: int
    size: int
    """Of the input tile. With one tap and a size of 1, the transforms are the identity."""

    @property
    def outputs(self) -> int:
        return self.size - self.taps + 1

    @property
    def _points(self) -> list[float]:
        return [0.0, *(sign * point for point in _POSITIVE_POINTS[self.size] for sign in (1, -1))]

    def filter_matrix(self) -> Array:
        """The filter transform G, [size, taps]."""
        if self.size == 1:
            return np.ones((1, 1))
        points = np.array(self._points)
        scales = (points[:, None] - points + np.eye(len(points))).prod(1)
        return np.vstack([points[:, None] ** np.arange(self.taps) / scales[:, None], np.eye(self.taps)[-1]])

    def transform_input(self, inputs: Sequence[SimdValue]) -> list[SimdValue]:
        if self.size == 1:
            return list(inputs)
        points, k = self._points, inputs[0].code
        ends = _polynomial(points[1:])[::2]
        results = [_linear_combination(ends, inputs[::2])]
        for point in points[1::2]:
            shared = _polynomial([other for other in points[1:] if abs(other) != point])[::2]
            even, odd = _linear_combination(shared, inputs[2::2]), _linear_combination(shared, inputs[1:-1:2])
            results += [k.intrinsic("fmuladd", odd, factor, even) for factor in (point, -point)]
        return [*results, _linear_combination(ends, inputs[1::2])]

    def transform_output(self, products: Sequence[SimdValue]) -> list[SimdValue]:
        if self.size == 1:
            return list(products)
        pairs = list(zip(products[1:-1:2], products[2:-1:2]))
        by_parity = [a + b for a, b in pairs], [a - b for a, b in pairs]
        results = []
        for power in range(self.outputs):
            ends = [products[0]] if power == 0 else [products[-1]] if power == self.outputs - 1 else []
            factors = [point**power for point in _POSITIVE_POINTS[self.size]]
            results.append(_linear_combination([*factors, *(1 for _ in ends)], [*by_parity[power % 2], *ends]))
        return results


def _linear_combination(factors: Sequence[float] | Array, vectors: Sequence[SimdValue]) -> SimdValue:
    """It starts from the last vector, whose factor is usually 1 and so needs no multiplication."""
    *rest, (factor, total) = zip(map(float, factors), vectors, strict=True)
    total = total if factor == 1 else total * factor
    for factor, vector in reversed(rest):
        total = total + vector if factor == 1 else total.code.intrinsic("fmuladd", vector, factor, total)
    return total


def _polynomial(roots: Any) -> Array:
    """Its coefficients, lowest first. `numpy.polynomial` has this too, but is slow to import."""
    return np.atleast_1d(np.poly(roots))[::-1]
