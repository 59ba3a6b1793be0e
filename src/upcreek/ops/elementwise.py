"""Operators that work on each element alone."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from upcreek.errors import InputError, UnsupportedError
from upcreek.ir import Array, DType, Node, Op, Permutation, Require, Shape, Size, Type, Value, same, sizes
from upcreek.ops.movement import sum_to

if TYPE_CHECKING:
    from upcreek.ops.builder import Builder

BOOL = np.dtype(bool)
ZERO_DIVISOR = "an integer is divided by zero"


@dataclass(frozen=True)
class Function:
    """A scalar function. Its operands have one element type, except for the condition of `where`."""

    compute: Callable[..., Array]
    kinds: str = "f"
    """The kinds of element that it takes, as NumPy's letters. Only `reference` computes with complex numbers."""
    predicate: bool = False
    on_sizes: Callable[..., Any] | None = None


def _integer_division(divide: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    def checked(a: Array, b: Array) -> Array:
        if b.dtype.kind != "f" and a.size and not b.all():
            raise InputError(ZERO_DIVISOR)
        return divide(a, b)

    return checked


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind in "fc":
        return np.power(base, exponent)
    # NumPy refuses negative integer exponents. The true power truncates to zero unless the base is 1 or -1.
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, np.power(base, np.abs(exponent)))


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def _flag(compare: Callable[[Size, Size], Any]) -> Callable[[Size, Size], Size]:
    return lambda a, b: sizes.choose(compare(a, b), 1, 0)


_REALS, _NUMBERS, _INEXACT, _BITS, _ORDERED, _ALL = "iuf", "iufc", "fc", "biu", "biuf", "biufc"

FUNCTIONS: dict[str, Function] = {
    "add": Function(np.add, _NUMBERS, on_sizes=operator.add),
    "subtract": Function(np.subtract, _NUMBERS, on_sizes=operator.sub),
    "multiply": Function(np.multiply, _NUMBERS, on_sizes=operator.mul),
    "divide": Function(np.divide, _INEXACT),
    "floor_divide": Function(_integer_division(np.floor_divide), "iu", on_sizes=sizes.floor_divide),
    "remainder": Function(_integer_division(np.remainder), _REALS, on_sizes=operator.mod),  # the divisor's sign
    "power": Function(_power, _NUMBERS),
    "maximum": Function(np.maximum, _ORDERED, on_sizes=sizes.maximum),  # NaN if either is
    "minimum": Function(np.minimum, _ORDERED, on_sizes=sizes.minimum),
    "atan2": Function(np.arctan2),
    "equal": Function(np.equal, _ALL, predicate=True, on_sizes=_flag(operator.eq)),
    "less": Function(np.less, _ORDERED, predicate=True, on_sizes=_flag(operator.lt)),
    "less_equal": Function(np.less_equal, _ORDERED, predicate=True, on_sizes=_flag(operator.le)),
    "and": Function(np.bitwise_and, _BITS),
    "or": Function(np.bitwise_or, _BITS),
    "xor": Function(np.bitwise_xor, _BITS),
    "not": Function(np.invert, _BITS),
    "where": Function(np.where, _ALL, on_sizes=lambda flag, a, b: sizes.choose(flag >= 1, a, b)),
    "negative": Function(np.negative, _NUMBERS, on_sizes=operator.neg),
    "abs": Function(np.abs, _REALS, on_sizes=lambda a: sizes.maximum(a, -a)),
    "floor": Function(np.floor),
    "round": Function(np.rint),  # halves go to the even neighbour
    "sqrt": Function(np.sqrt, _INEXACT),
    "exp": Function(np.exp, _INEXACT),
    "expm1": Function(np.expm1, _INEXACT),
    "log": Function(np.log, _INEXACT),
    "log1p": Function(np.log1p, _INEXACT),
    "sigmoid": Function(_sigmoid, _INEXACT),
    "tanh": Function(np.tanh, _INEXACT),
    "erf": Function(_erf),
    "sin": Function(np.sin, _INEXACT),
    "cos": Function(np.cos, _INEXACT),
    "tan": Function(np.tan, _INEXACT),
    "asin": Function(np.arcsin, _INEXACT),
    "acos": Function(np.arccos, _INEXACT),
    "atan": Function(np.arctan, _INEXACT),
    "sinh": Function(np.sinh, _INEXACT),
    "cosh": Function(np.cosh, _INEXACT),
    "asinh": Function(np.arcsinh, _INEXACT),
    "acosh": Function(np.arccosh, _INEXACT),
    "atanh": Function(np.arctanh, _INEXACT),
}


Gradient = Callable[..., Sequence[Value | None]]
"""Gives a cotangent for each operand, from the builder, the output's cotangent `dy`, the output and the operands."""


def _slopes(*slopes: Callable[..., Value]) -> Gradient:
    """The chain rule, from each operand's derivative as a function of the builder, the output and the operands.

    A zero cotangent stays zero on an infinite slope, so that the side which a `where` drops cannot spread NaN.
    """
    return lambda g, dy, *values: [g.where(g.equal(dy, 0), 0, dy * slope(g, *values)) for slope in slopes]


def _route(g: Builder, dy: Value, first: Value) -> list[Value]:
    return [g.where(first, dy, 0), g.where(first, 0, dy)]


def _to_winner(beats: Callable[[Value, Value], Value]) -> Gradient:
    """A tie goes to a constant, or else to the second operand. So, as in Paddle, relu is flat at 0."""
    return lambda g, dy, y, a, b: _route(g, dy, beats(a, b) if a.constant is None else ~beats(b, a))


_GRADIENTS: dict[str, Gradient] = {
    "add": lambda g, dy, y, a, b: [dy, dy],
    "subtract": lambda g, dy, y, a, b: [dy, -dy],
    "multiply": lambda g, dy, y, a, b: [dy * b, dy * a],
    "divide": _slopes(lambda g, y, a, b: 1 / b, lambda g, y, a, b: -y / b),
    "remainder": lambda g, dy, y, a, b: [dy, -dy * g.apply("round", (a - y) / b)],
    "power": _slopes(
        lambda g, y, a, b: g.where(g.equal(b, 0), 0, b * a ** (b - 1)),
        lambda g, y, a, b: g.where(g.equal(a, 0), 0, y * g.apply("log", a)),
    ),
    "maximum": _to_winner(operator.gt),
    "minimum": _to_winner(operator.lt),
    "atan2": _slopes(lambda g, y, a, b: b / (a * a + b * b), lambda g, y, a, b: -a / (a * a + b * b)),
    "where": lambda g, dy, y, flag, a, b: [None, *_route(g, dy, flag)],
    "negative": lambda g, dy, y, x: [-dy],
    "abs": lambda g, dy, y, x: [g.where(x > 0, dy, g.where(x < 0, -dy, 0))],
    "floor": lambda g, dy, y, x: [None],
    "round": lambda g, dy, y, x: [None],
    "sqrt": _slopes(lambda g, y, x: 0.5 / y),
    "exp": _slopes(lambda g, y, x: y),
    "expm1": _slopes(lambda g, y, x: y + 1),
    "log": _slopes(lambda g, y, x: 1 / x),
    "log1p": _slopes(lambda g, y, x: 1 / (1 + x)),
    "sigmoid": _slopes(lambda g, y, x: y * (1 - y)),
    "tanh": _slopes(lambda g, y, x: 1 - y * y),
    "erf": _slopes(lambda g, y, x: 2 / math.sqrt(math.pi) * g.apply("exp", -x * x)),
    "sin": _slopes(lambda g, y, x: g.apply("cos", x)),
    "cos": _slopes(lambda g, y, x: -g.apply("sin", x)),
    "tan": _slopes(lambda g, y, x: 1 + y * y),
    "asin": _slopes(lambda g, y, x: 1 / g.apply("sqrt", 1 - x * x)),
    "acos": _slopes(lambda g, y, x: -1 / g.apply("sqrt", 1 - x * x)),
    "atan": _slopes(lambda g, y, x: 1 / (1 + x * x)),
    "sinh": _slopes(lambda g, y, x: g.apply("cosh", x)),
    "cosh": _slopes(lambda g, y, x: g.apply("sinh", x)),
    "asinh": _slopes(lambda g, y, x: 1 / g.apply("sqrt", x * x + 1)),
    "acosh": _slopes(lambda g, y, x: 1 / g.apply("sqrt", x * x - 1)),
    "atanh": _slopes(lambda g, y, x: 1 / (1 - x * x)),
}


def broadcast_shape(require: Require, shapes: Sequence[Shape]) -> Shape:
    """The common shape of operands of one rank. Only a size that is 1 in every run broadcasts."""
    require(len({len(shape) for shape in shapes}) <= 1, "the shapes {} differ in rank", tuple(map(list, shapes)))
    result: list[Size] = []
    for column in zip(*shapes):
        wide = [size for size in column if not same(size, 1)] or [1]
        common = next((size for size in wide if isinstance(size, int)), wide[0])
        for size in wide:
            if size is not common:
                require(size == common, f"the shapes {' and '.join(['{}'] * len(shapes))} do not broadcast", *shapes)
        result.append(common)
    return tuple(result)


@dataclass(frozen=True)
class Elementwise(Op):
    """One of `FUNCTIONS`. Each operand is a scalar or has the rank of the output."""

    function: str = field(repr=False)

    @property
    def name(self) -> str:
        return self.function

    def infer(self, require: Require, *operands: Value) -> Type:
        function, dtype = FUNCTIONS[self.function], operands[-1].dtype
        wanted = [BOOL, dtype, dtype] if self.function == "where" else [dtype] * len(operands)
        found = [operand.dtype for operand in operands]
        if found != wanted:
            require(False, "{} cannot mix " + " and ".join(["{}"] * len(found)), self.function, *found)
        if dtype.kind == "c" and "c" not in function.kinds:
            raise UnsupportedError(f"{self.function} of complex numbers is not supported")
        require(dtype.kind in function.kinds, "{} does not take {}", self.function, dtype)
        shape = broadcast_shape(require, [operand.shape for operand in operands if operand.rank])
        return Type(BOOL if function.predicate else dtype, shape)

    def compute(self, *operands: Array) -> Array:
        return FUNCTIONS[self.function].compute(*operands)

    def gradient(self, g: Builder, node: Node, dy: Value) -> Sequence[Value | None]:
        # Equal sizes may be spelled differently, and the builder would then broadcast them at run time.
        operands = [g.reshape(x, [1 if same(n, 1) else m for n, m in zip(x.shape, dy.shape)]) for x in node.inputs]
        cotangents = _GRADIENTS[self.function](g, dy, node.output, *operands)
        return [None if dx is None else sum_to(g, dx, x.shape) for dx, x in zip(cotangents, operands, strict=True)]

    def fold_sizes(self, *operands: Array) -> Array | None:
        on_sizes = FUNCTIONS[self.function].on_sizes
        if on_sizes is None or any(operand.dtype.kind not in "Oib" for operand in operands):
            return None
        return np.frompyfunc(on_sizes, len(operands), 1)(*operands)

    def permuted(self, permutation: Permutation) -> Op:
        return self


@dataclass(frozen=True)
class Cast(Op):
    """Converts elements as C does: floats truncate towards zero, integers wrap, and anything but zero is true.

    It never drops an imaginary part, so that a lowering which was written for real numbers refuses complex ones.
    """

    dtype: DType

    def infer(self, require: Require, x: Value) -> Type:
        if x.dtype.kind == "c" and self.dtype.kind not in "cb":
            raise UnsupportedError("complex numbers are not supported here")
        return Type(self.dtype, x.shape)

    def compute(self, x: Array) -> Array:
        return x.astype(self.dtype)

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        return [g.cast(dy, node.inputs[0].dtype)]

    def fold_sizes(self, x: Array) -> Array | None:
        if self.dtype == BOOL:
            return np.frompyfunc(lambda size: sizes.choose(size != 0, 1, 0), 1, 1)(x)
        return x if self.dtype.itemsize >= 4 else None

    def permuted(self, permutation: Permutation) -> Op:
        return self


@dataclass(frozen=True)
class Ensure(Op):
    """Passes `x` on, unless an element of the boolean tensor `valid` is false: that is an InputError."""

    message: str

    def infer(self, require: Require, x: Value, valid: Value) -> Type:
        require(valid.dtype == BOOL, "the condition is {}, not bool", valid.dtype)
        return x.type

    def compute(self, x: Array, valid: Array) -> Array:
        if not valid.all():
            raise InputError(self.message)
        return x

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value | None]:
        return [g.emit(self, dy, node.inputs[1]), None]
