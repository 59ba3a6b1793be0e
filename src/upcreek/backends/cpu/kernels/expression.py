"""Generates scalar expressions on SIMD values, for an elementwise kernel or as the epilogue of another."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels import exponentials, functions, trigonometry
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType
from upcreek.passes.fusion import ScalarExpression

_ANY_TYPE: dict[str, Callable[..., SimdValue]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": SimdValue.equals,
    "where": lambda condition, a, b: condition.code.select(condition, a, b),
    "sqrt": functions.square_root,
    "maximum": functions.maximum,
    "minimum": functions.minimum,
    "abs": functions.absolute,
    "round": functions.nearest,
    "floor": functions.floor,
}
_INTEGER: dict[str, Callable[..., SimdValue]] = {
    "floor_divide": functions.floor_divide,
    "remainder": functions.remainder,
    "power": functions.integer_power,
}
_FLOAT: dict[str, Callable[..., SimdValue]] = {
    name: getattr(exponentials, name) for name in ("exp", "expm1", "log", "log1p", "sigmoid", "tanh")
}
_FLOAT32: dict[str, Callable[..., SimdValue]] = {
    "remainder": functions.float_remainder,
    **{name: getattr(exponentials, name) for name in ("erf", "power", "sinh", "cosh", "asinh", "acosh", "atanh")},
    **{name: getattr(trigonometry, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
}


def _table(dtype: DType) -> dict[str, Callable[..., SimdValue]]:
    return _ANY_TYPE | (_FLOAT if dtype.kind == "f" else _INTEGER) | (_FLOAT32 if dtype == FLOAT32 else {})


def supports(function: str, dtype: DType) -> bool:
    return function in _table(dtype)


def evaluate(k: KernelCode, expression: ScalarExpression, operands: Sequence[SimdValue], mask: TailMask) -> SimdValue:
    results: list[SimdValue] = []
    for function, dtype, positions, number, contractible in expression.operations:
        # Inside an approximation, such as that of exp, an FMA only gains accuracy.
        k.contracting = contractible or function not in _ANY_TYPE
        arguments = [results[position] for position in positions]
        if function == "operand":
            results.append(operands[int(number)].splat(mask.lanes))
        elif function == "literal":
            results.append(k.constant(number, dtype, mask.lanes))
        elif function == "cast":
            results.append(arguments[0].to(dtype))
        else:
            if function in ("floor_divide", "remainder") and dtype.kind != "f":
                k.fail((arguments[1].equals(0) & mask.predicate(k)).reduce_lanes(operator.or_))
            results.append(_table(arguments[-1].dtype)[function](*arguments))
    k.contracting = True
    return results[-1]


@dataclass(frozen=True, eq=False)
class Epilogue:
    """An expression whose operand 0 is a kernel's result. The others are matrices of the result's shape."""

    expression: ScalarExpression
    operands: tuple[Matrix, ...] = ()

    def rows(self, k: KernelCode, first: Index, count: int) -> list[list[Pointer]]:
        """For each of some consecutive rows, where it starts in each operand."""
        columns = [operand.consecutive_rows(k, first, count) for operand in self.operands]
        return [[starts[i] for starts in columns] for i in range(count)]

    def for_column(
        self, k: KernelCode, column: Index, mask: TailMask
    ) -> Callable[[SimdValue, Sequence[Pointer]], SimdValue]:
        """A function that applies the post-ops to one row's vector of these columns.

        Operands that are the same for all rows, such as a bias, are loaded once, here.
        """
        shared = {o: o.load(k, k.pointer(o.address), column, mask) for o in self.operands if not o.rows}

        def apply(result: SimdValue, rows: Sequence[Pointer]) -> SimdValue:
            loaded = (o.load(k, row, column, mask) if o.rows else shared[o] for o, row in zip(self.operands, rows))
            return evaluate(k, self.expression, [result, *loaded], mask)

        return apply

    @property
    def flops(self) -> int:
        """For each element, roughly."""
        return flops(self.expression)


def flops(expression: ScalarExpression) -> int:
    return sum(1 if function in _ANY_TYPE else 24 for function in expression.functions)
