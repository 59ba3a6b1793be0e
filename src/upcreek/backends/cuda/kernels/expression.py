"""Scalar expressions as Triton code, alone or as the epilogue of a kernel. Floats are always computed in fp32."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from upcreek.backends.cuda.kernel import Index, Kernel, KernelCode, TileRange, all_of, full, triton_type
from upcreek.ir import DType
from upcreek.passes.fusion import ScalarExpression
from upcreek.runtime.views import View

Operand: TypeAlias = View | float

_EXPRESSIONS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "maximum": "tl.where({0} > {1}, {0}, {1})",
    "minimum": "tl.where({0} < {1}, {0}, {1})",
    "equal": "{0} == {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "where": "tl.where({0}, {1}, {2})",
    "negative": "-{0}",
    "abs": "tl.where({0} < 0, -{0}, {0})",
}
_LIBRARY = "atan2 floor expm1 log log1p tanh erf sin cos tan asin acos atan sinh cosh asinh acosh atanh"
_BY_KIND = {
    "f": {
        **{name: f"libdevice.{name}({'{0}, {1}' if name == 'atan2' else '{0}'})" for name in _LIBRARY.split()},
        "divide": "tl.div_rn({0}, {1})",
        "power": "libdevice.pow({0}, {1})",
        "maximum": "tl.maximum({0}, {1}, tl.PropagateNan.ALL)",
        "minimum": "tl.minimum({0}, {1}, tl.PropagateNan.ALL)",
        "negative": "{0} * -1.0",
        "abs": "tl.abs({0})",
        "round": "libdevice.rint({0})",
        "sqrt": "tl.sqrt_rn({0})",
        "exp": "tl.exp({0})",
        "sigmoid": "1.0 / (1.0 + tl.exp(-{0}))",
    },
    "b": {
        "maximum": "{0} | {1}",
        "minimum": "{0} & {1}",
        "less": "({0} == 0) & {1}",
        "less_equal": "({0} == 0) | {1}",
        "not": "{0} == 0",
    },
    "u": {"not": "255 - {0}"},
}
_DIVISIONS = ("floor_divide", "remainder")


def supports(function: str, dtype: DType) -> bool:
    return function in (*_DIVISIONS, *_EXPRESSIONS, *_BY_KIND.get(dtype.kind, ()))


def apply(function: str, dtype: DType, *arguments: str) -> str:
    return (_EXPRESSIONS | _BY_KIND.get(dtype.kind, {}))[function].format(*arguments)


def evaluate(k: KernelCode, expression: ScalarExpression, operands: Sequence[str], indices: Sequence[Index]) -> str:
    names: list[str] = []
    for function, dtype, places, number, contractible in expression.operations:
        if function in ("add", "subtract") and dtype.kind == "f" and not contractible:
            # Triton has one switch for the whole kernel.
            k.allows_fma &= not any(_is_product(expression, place) for place in places)
        arguments = [names[place] for place in places]
        taken = expression.operations[places[-1]].dtype if places else dtype
        if function == "operand":
            names.append(operands[int(number)])
        elif function == "literal":
            names.append(k.value(full((), number, dtype)))
        elif function == "cast":
            names.append(k.value(_cast(arguments[0], taken, dtype)))
        elif function in _DIVISIONS:
            names.append(k.value(_divide(k, function, dtype, arguments[0], arguments[1], indices)))
        else:
            names.append(k.value(apply(function, taken, *arguments)))
    return names[-1]


def _is_product(expression: ScalarExpression, place: int) -> bool:
    function, _, arguments, *_ = expression.operations[place]
    return _is_product(expression, arguments[0]) if function == "negative" else function == "multiply"


def _cast(x: str, source: DType, target: DType) -> str:
    if target.kind == "b":
        return f"{x} != 0"
    # Through int32, so that a float which a narrow integer cannot hold wraps as it does on the host.
    wraps = source.kind == "f" and target.itemsize < 4
    return f"{x}{'.to(tl.int32)' * wraps}.to({triton_type(target)})"


def _divide(k: KernelCode, function: str, dtype: DType, a: str, b: str, indices: Sequence[Index]) -> str:
    """The GPU rounds quotients towards zero, and these round down."""
    if dtype.kind == "f":
        rest = k.value(f"libdevice.fmod({a}, {b})")
    else:
        k.fail(all_of(f"({b} == 0)", *(index.mask for index in indices)))
        b = k.value(f"{b} + ({b} == 0).to({triton_type(dtype)})")
        rest = k.value(f"{a} % {b}")
    crossed = k.value(f"({rest} != 0) & (({rest} < 0) ^ ({b} < 0))")
    if function == "remainder":
        return f"tl.where({crossed}, {rest} + {b}, {rest})"
    return f"{a} // {b} - {crossed}.to({triton_type(dtype)})"


@dataclass(frozen=True, eq=False)
class Epilogue:
    """An expression of a kernel's result and of operands, whose views have the result's shape."""

    expression: ScalarExpression
    operands: tuple[Operand, ...] = ()

    def changed(self, change: Callable[[View], View]) -> Epilogue:
        return Epilogue(self.expression, tuple(change(x) if isinstance(x, View) else x for x in self.operands))

    def load(self, k: KernelCode, *indices: Index) -> list[str]:
        return [k.load(x, *indices) if isinstance(x, View) else k.number(x) for x in self.operands]

    def apply(self, k: KernelCode, result: str, *indices: Index, loaded: Sequence[str] | None = None) -> str:
        """`loaded` is what `load` gave, for a kernel that loads the operands early to hide their latency."""
        return evaluate(k, self.expression, [result, *(self.load(k, *indices) if loaded is None else loaded)], indices)


@dataclass(frozen=True, eq=False)
class Map(Kernel):
    """An expression of operands alone. A thread takes eight consecutive elements, which in fp16 are one load."""

    epilogue: Epilogue
    output: View

    def generate(self, k: KernelCode) -> None:
        (places,) = k.grid(places=TileRange(self.output.size, 1024, len(self.output.axes)))
        k.store(self.output, evaluate(k, self.epilogue.expression, self.epilogue.load(k, places), [places]), places)
