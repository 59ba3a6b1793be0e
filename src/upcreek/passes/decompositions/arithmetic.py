"""Scalar functions, arithmetic on booleans, normalisation and quantisation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from upcreek.ir import Node, Op, Value
from upcreek.ops import Builder, Normalize, Quantize, Slice
from upcreek.ops.elementwise import BOOL
from upcreek.ops.quantize import just_under_half
from upcreek.passes.rewrite import Rewriter

LOGICAL = ("and", "or", "xor", "not")


def booleans_as_int32(g: Rewriter, op: Op, node: Node) -> Sequence[Value] | None:
    """For runtimes in which only the logical operators and `where` take booleans."""
    if node.inputs[0].dtype != BOOL or op.name in (*LOGICAL, "where"):
        return None
    results = g.emit_all(op, *(g.cast(x, np.int32) if x.dtype == BOOL else x for x in node.inputs))
    # Not a cast, because the maximum of no elements is negative.
    return [result > 0 if result.dtype == np.int32 else result for result in results]


def shifted_to_zero(g: Builder, x: Value, axes: Sequence[int]) -> Value:
    """`x` less its first element along the axes, or less its mean if there may be none. Normalising ignores the shift.

    A float32 mean of large equal numbers is off by a few bits, which a variance of zero would magnify to about 0.3.
    """
    if not all((x.shape[axis] > 0) is True for axis in axes):
        return x - g.reduce("mean", x, axes, keep=True)
    firsts = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return x - g.emit(Slice((0,) * x.rank, (1,) * x.rank, firsts), x)


def normalize(g: Rewriter, op: Normalize, node: Node) -> Value:
    x = shifted_to_zero(g, node.inputs[0], op.axes)
    centred = x - g.reduce("mean", x, op.axes, keep=True)
    return centred / g.apply("sqrt", g.reduce("mean", centred * centred, op.axes, keep=True) + op.epsilon)


def quantize(g: Rewriter, op: Op, node: Node) -> Value:
    assert isinstance(op, Quantize)
    x, factor = node.inputs
    scaled = g.clip(x * factor, op.lowest, op.highest)
    if op.halves_to_even:
        return g.apply("round", scaled)
    magnitude = g.apply("floor", g.apply("abs", scaled) + g.constant(just_under_half(x)))
    return g.where(scaled < 0, -magnitude, magnitude)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """By Horner's rule. The coefficients start at the first power of `x`."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x * (total + coefficient)
    return total


def _series_near_zero(g: Builder, x: Value, coefficients: Sequence[float], elsewhere: Value) -> Value:
    """A power series where its next term is below the rounding error, since `elsewhere` loses digits there."""
    radius = float(np.finfo(x.dtype).eps) ** (1 / len(coefficients))
    return g.where(g.apply("abs", x) < radius, _polynomial(x, coefficients), elsewhere)


def expm1(g: Builder, x: Value) -> Value:
    return _series_near_zero(g, x, [1 / math.factorial(n) for n in range(1, 7)], g.apply("exp", x) - 1)


def log1p(g: Builder, x: Value) -> Value:
    return _series_near_zero(g, x, [-((-1) ** n) / n for n in range(1, 7)], g.apply("log", x + 1))


def erf(g: Builder, x: Value) -> Value:
    """Formula 7.1.26 of Abramowitz and Stegun, whose absolute error is below 1.5e-7, and a Taylor series near zero."""
    magnitude, square = g.apply("abs", x), x * x
    series = _polynomial(square, [(-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(1, 7)])
    near = x * (2 / math.sqrt(math.pi)) * (1 + series)
    coefficients = [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]
    far = 1 - _polynomial(1 / (1 + 0.3275911 * magnitude), coefficients) * g.apply("exp", -square)
    return g.where(magnitude < 0.5, near, g.where(x < 0, -far, far))


def tan(g: Builder, x: Value) -> Value:
    return g.apply("sin", x) / g.apply("cos", x)


def atan2(g: Builder, y: Value, x: Value) -> Value:
    def is_negative(value: Value) -> Value:
        return (value < 0) | (1 / value < 0)  # minus zero too

    height, width = g.apply("abs", y), g.apply("abs", x)
    # Two zeros and two infinities have no quotient.
    angle = g.apply("atan", g.where(g.equal(height, width), g.cast(height > 0, x.dtype), height / width))
    angle = g.where(is_negative(x), math.pi - angle, angle)
    return g.where(is_negative(y), -angle, angle)


def scalar_functions(*functions: Callable[..., Value | None]) -> Callable[[Rewriter, Op, Node], Value | None]:
    """A decomposition of `Elementwise`, from functions of `(g, *inputs)` that are named after what they compute."""
    by_name = {function.__name__: function for function in functions}

    def decompose(g: Rewriter, op: Op, node: Node) -> Value | None:
        return by_name[op.name](g, *node.inputs) if op.name in by_name else None

    return decompose
