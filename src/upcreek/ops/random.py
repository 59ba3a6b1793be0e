"""Random numbers from a counter-based generator, which has no state and so fits a pure graph.

A draw is a function of its *counter*: the run's key, a number for the operator, and the trip of each loop around it.
Passes need no rule for it. The key is a symbol, so a draw is never folded; two operators have different counters, so
they are never merged; and a trip is a symbol of its loop's body, so a draw is never hoisted.

The generator is SplitMix64 (Steele, Lea and Flood, 2014), started from a hash of the counter.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from upcreek.ir import Array, DType, Op, Require, Shape, Size, Type
from upcreek.ops.movement import numbers

INCREMENT = 0x9E3779B97F4A7C15
WORD = 2**64


def mix(word: Any) -> Any:
    """SplitMix64's output function, on uint64: an array, or a value in a kernel."""
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB
    return word ^ (word >> 31)


@dataclass(frozen=True)
class RandomUniform(Op):
    """Floats strictly between 0 and 1: the midpoints of 2**23 equal steps in float32, and of 2**52 in float64.

    Each depends on the counter and its own row-major position alone, so back ends and threads all give the same.
    """

    shape: Shape
    dtype: DType
    counter: tuple[Size, ...]

    def infer(self, require: Require) -> Type:
        require(self.dtype in (np.float32, np.float64), "it does not give {}", self.dtype)
        for size in self.shape:
            require(size >= 0, "the shape {} has a negative size", self.shape)
        return Type(self.dtype, self.shape)

    def compute(self) -> Array:
        shape, fraction_bits = numbers(self.shape), int(np.finfo(self.dtype).nmant)
        state = np.zeros(1, np.uint64)
        for word in numbers(self.counter):
            state = mix((state ^ np.uint64(word % WORD)) + INCREMENT)
        bits = mix(state + np.arange(math.prod(shape), dtype=np.uint64) * INCREMENT)
        return (((bits >> (64 - fraction_bits)) + 0.5) * 2.0**-fraction_bits).astype(self.dtype).reshape(shape)
