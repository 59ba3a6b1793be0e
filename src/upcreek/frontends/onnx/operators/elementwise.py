"""Arithmetic, logic, casts and activations."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from upcreek.errors import UnsupportedError
from upcreek.formats.onnx.tensors import dtype_of
from upcreek.frontends.common import formulas
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering, choice
from upcreek.frontends.onnx.registry import operator
from upcreek.ir import DType
from upcreek.ops import Cast

_UNARY = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Floor Log Log1p Round Sigmoid Sin Sinh Sqrt Tan Tanh"
)
_FUNCTIONS = {name: name.lower() for name in _UNARY.split()} | {
    "Neg": "negative",
    "BitwiseNot": "not",
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Max": "maximum",
    "Min": "minimum",
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Xor": "xor",
    "BitwiseAnd": "and",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
}


@operator(*_FUNCTIONS)
def scalar_function(g: Lowering, x: Tensor, *others: Tensor) -> Tensor:
    function = _FUNCTIONS[g.node.type]
    if g.node.type not in ("Sum", "Max", "Min") and not others:
        return g.apply(function, x)
    return reduce(lambda a, b: g.apply(function, _simplest(g, a, b), _simplest(g, b, a)), others, x)


def _simplest(g: Lowering, x: Tensor, other: Tensor) -> Tensor:
    """Exporters write a number as a vector of one, where rewrites and kernels look for a scalar."""
    is_number = x.constant is not None and x.constant.size == 1 and other.constant is None
    return g.scalar(x) if is_number and x.rank <= other.rank else x


@operator("Greater", "GreaterOrEqual")
def greater(g: Lowering, a: Tensor, b: Tensor) -> Tensor:
    return a > b if g.node.type == "Greater" else a >= b


@operator("And", "Or")
def both_or_either(g: Lowering, a: Tensor, b: Tensor) -> Tensor:
    """Conditions on sizes stay symbolic under a minimum or a maximum, so that a guard can settle a branch."""
    functions = ("and", "or") if a.known is None or b.known is None else ("minimum", "maximum")
    return g.apply(functions[g.node.type == "Or"], a, b)


@operator("Not")
def not_(g: Lowering, x: Tensor) -> Tensor:
    return ~x if x.known is None else g.equal(x, False)


@operator("Div")
def divide(g: Lowering, a: Tensor, b: Tensor) -> Tensor:
    return a / _simplest(g, b, a) if a.dtype.kind == "f" else formulas.truncated_quotient(g, a, b)


@operator("Mod")
def remainder(g: Lowering, a: Tensor, b: Tensor, *, fmod: int) -> Tensor:
    if not fmod or a.dtype.kind == "u":
        return a % b
    if a.dtype.kind == "f":
        return formulas.truncated_remainder(g, a, b)
    rest = a % b
    return g.where(g.equal(rest, 0) | g.equal(a < 0, b < 0), rest, rest - b)


@operator("Pow")
def power(g: Lowering, base: Tensor, exponent: Tensor) -> Tensor:
    dtype = np.dtype(np.float64) if base.dtype.kind != "f" and exponent.dtype.kind == "f" else base.dtype
    return g.cast(g.cast(base, dtype) ** _simplest(g, g.cast(exponent, dtype), base), base.dtype)


@operator("Mean")
def mean(g: Lowering, *terms: Tensor) -> Tensor:
    return reduce(Tensor.__add__, terms) / len(terms)


@operator("Reciprocal")
def reciprocal(g: Lowering, x: Tensor) -> Tensor:
    return 1 / x


@operator("Ceil")
def ceil(g: Lowering, x: Tensor) -> Tensor:
    return formulas.ceil(g, x)


@operator("Sign")
def sign(g: Lowering, x: Tensor) -> Tensor:
    return g.where(x > 0, 1, g.where(x < 0, g.tensor(-1, x.dtype), x))


@operator("IsNaN")
def is_nan(g: Lowering, x: Tensor) -> Tensor:
    return formulas.is_nan(g, x)


@operator("IsInf")
def is_infinite(g: Lowering, x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    return (g.equal(x, -math.inf) & bool(detect_negative)) | (g.equal(x, math.inf) & bool(detect_positive))


@operator("Where")
def where(g: Lowering, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return g.where(condition, a, b)


@operator("Cast", ignores="saturate round_mode")
def cast(g: Lowering, x: Tensor, *, to: int) -> Tensor:
    return _convert(g, x, dtype_of(to))


@operator("CastLike", ignores="saturate round_mode")
def cast_like(g: Lowering, x: Tensor, like: Tensor) -> Tensor:
    return _convert(g, x, g.type_in_model(like))


def _convert(g: Lowering, x: Tensor, dtype: DType) -> Tensor:
    """A Cast from float32 to itself is optimised away later. Until then it tells a widened tensor from its result."""
    return x if g.type_in_model(x) == dtype else g.emit(Cast(dtype), x)


# Activations, in the forms that Paddle's have


@operator("Relu")
def relu(g: Lowering, x: Tensor) -> Tensor:
    return g.maximum(x, 0)


@operator("Clip")
def clip(g: Lowering, x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    raised = x if min is None else g.maximum(x, g.scalar(g.cast(min, x.dtype)))
    return raised if max is None else g.minimum(raised, g.scalar(g.cast(max, x.dtype)))


@operator("LeakyRelu")
def leaky_relu(g: Lowering, x: Tensor, *, alpha: float) -> Tensor:
    return formulas.leaky_relu(g, x, alpha)


@operator("PRelu")
def prelu(g: Lowering, x: Tensor, slope: Tensor) -> Tensor:
    return g.where(x < 0, x * slope, x)


@operator("HardSigmoid")
def hard_sigmoid(g: Lowering, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return g.clip(x * alpha + beta, 0, 1)


@operator("HardSwish")
def hard_swish(g: Lowering, x: Tensor) -> Tensor:
    return x * hard_sigmoid(g, x, alpha=1 / 6, beta=0.5)


@operator("Gelu")
def gelu(g: Lowering, x: Tensor, *, approximate: str) -> Tensor:
    return formulas.gelu(g, x, approximate=choice("approximate", approximate, {"none": False, "tanh": True}))


@operator("Softplus")
def softplus(g: Lowering, x: Tensor) -> Tensor:
    """ONNX's own definition overflows. Above 40, the result is `x` to the last bit."""
    return g.where(x > 40, x, g.apply("log1p", g.apply("exp", g.minimum(x, 40))))


@operator("Dropout", ignores="seed")
def dropout(g: Lowering, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None) -> list[Tensor]:
    if training is not None and g.number(training) and (ratio is None or g.number(ratio)):
        raise UnsupportedError("it is in training mode; export the model for inference")
    return [x, g.full(x.shape, 1, x.dtype if g.is_before(10) else bool)] if g.wants(1) else [x]
