"""How a program's float16, bfloat16 and float8 tensors are held.

NumPy has neither bfloat16 nor float8, so they are always held in float32, and rounded to the values that they can take.

A program with a layer that works in 16 bits was exported with mixed precision. There the narrow types are only a way
to run faster on a GPU, whose kernels round where they please. Such a program is lowered as its float32 original would
be, and so gets the same kernels. Only its float16 inputs and outputs are converted.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from upcreek.formats.paddle.dtypes import NARROW_FLOATS, NarrowFloat, name_of
from upcreek.formats.paddle.program import Operation, Program
from upcreek.frontends.common.values import FLOAT16, FLOAT32
from upcreek.ir import DType, Value
from upcreek.ops import Builder

_16_BITS = ("float16", "bfloat16")
_LAYERS = re.compile(
    r"^(mul|mv|fc|bmm|addmm|einsum|rnn|softmax|swiglu|embedding)$"
    r"|matmul|linear|conv\dd|_conv|pool\dd|_interp|lookup_table|lstm|(batch|layer|group|instance|rms)_norm"
    r"|attn|attention|^fused_|^fast_"
)


class Precision:
    def __init__(self, program: Program) -> None:
        # Lite's fp16 kernels have already been replaced, and what it declares of their variables is stale.
        self._declared = {} if program.format == "Lite" else dict(_narrow_variables(program))
        operations = list(program.block.walk()) if self._declared else []
        self.is_mixed = any(
            self._declared.get(name) in _16_BITS
            for operation in operations
            if _LAYERS.search(operation.type)
            for name in operation.input_names
        )
        self._computed_with = {name for item in operations if not _is_cast(item) for name in item.input_names}
        # Paddle 2 drops the low bits on a CPU, and mixed precision never ran there.
        self._truncates = program.writer < (3,) and not self.is_mixed

    def held_as(self, dtype: DType) -> DType:
        return FLOAT32 if self.is_mixed and dtype == FLOAT16 else dtype

    def widen(self, g: Builder, x: Value) -> Value:
        """An input or a weight as operators get it."""
        return g.cast(x, self.held_as(x.dtype))

    def result(self, g: Builder, operation: Operation, name: str, x: Value) -> Value:
        """What the variable `name` holds once an operation has assigned `x` to it."""
        x = self.widen(g, x)
        element = self._declared.get(name)
        if _is_cast(operation):
            element = name_of(operation.attributes.get("out_dtype", operation.attributes.get("dtype")))
        if element not in NARROW_FLOATS or x.dtype != FLOAT32:
            return x
        if self.is_mixed and element in _16_BITS and not self._is_round_trip(operation, name):
            return x
        return round_to(g, x, NARROW_FLOATS[element], truncate=self._truncates and element == "bfloat16")

    def output(self, g: Builder, name: str, x: Value) -> Value:
        """The variable `name` as the user gets it."""
        was_widened = self.is_mixed and x.dtype == FLOAT32 and self._declared.get(name) == "float16"
        return g.cast(x, FLOAT16) if was_widened else x

    def _is_round_trip(self, operation: Operation, name: str) -> bool:
        """Whether a cast's result is only cast again, or fetched: then rounding is all that the cast is for."""
        return _is_cast(operation) and name not in self._computed_with


def round_to(g: Builder, x: Value, target: NarrowFloat, *, truncate: bool = False) -> Value:
    """The nearest number of a narrower type, with ties to even, or with `truncate` the next towards zero.

    Every step is exact float32 arithmetic, which all back ends have, and the gradient is that of a cast.
    """
    sign = g.where(x < 0, -1.0, 1.0)
    magnitude = x * sign
    # A binary search for the power of two at or below the magnitude. Subnormal numbers share the lowest one.
    power = g.constant(2.0**target.min_exponent, FLOAT32)
    for bit in reversed(range((target.max_exponent - target.min_exponent).bit_length())):
        higher = power * 2.0 ** min(1 << bit, 127)
        power = g.where(higher <= magnitude, higher, power)
    steps = magnitude / power * 2.0**target.mantissa_bits
    # A float32 above 2**23 has no fraction. The sum's operand is no constant, so that no rewrite cancels it.
    shift = g.where(steps > 0, 2.0**23, 0.0)
    whole = (steps + shift) - shift
    if truncate:
        whole = whole - g.cast(whole > steps, FLOAT32)
    rounded = whole * 2.0**-target.mantissa_bits * power
    overflow = target.largest if target.saturates else np.inf
    rounded = g.where((rounded > target.largest) | g.equal(magnitude, np.inf), overflow, rounded)
    return g.where(g.equal(x, 0), x, rounded * sign)


def _is_cast(operation: Operation) -> bool:
    return operation.type in ("cast", "cast_")


def _narrow_variables(program: Program) -> Iterator[tuple[str, str]]:
    for block in (program.block, *(inner for operation in program.block.walk() for inner in operation.blocks)):
        yield from ((name, item.narrow_float) for name, item in block.variables.items() if item.narrow_float)
    # A weight's record has its own type, which wins over the declared one.
    yield from ((name, "float16") for name, weight in program.weights.items() if weight.dtype == FLOAT16)
