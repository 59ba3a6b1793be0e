"""Python's operators on values, so that a lowering or a gradient reads like its formula: `x * (1 - y)`."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from upcreek.ir.graph import Value

applier: ContextVar[Callable[..., Value]] = ContextVar("applier")
"""Adds an elementwise function to the graph that is being built. A builder sets it while it is entered."""


def _method(function: str, *, reflected: bool = False) -> Callable[[Arithmetic, Any], Value]:
    def apply(self: Arithmetic, other: Any) -> Value:
        return applier.get()(function, *((other, self) if reflected else (self, other)))

    return apply


class Arithmetic:
    """`==` stays identity, as values are dictionary keys; `Builder.equal` compares elements."""

    __slots__ = ()
    __array_ufunc__ = None  # so that `numpy_scalar * value` comes here too

    __add__, __radd__ = _method("add"), _method("add", reflected=True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", reflected=True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", reflected=True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", reflected=True)
    __floordiv__, __rfloordiv__ = _method("floor_divide"), _method("floor_divide", reflected=True)
    __mod__, __rmod__ = _method("remainder"), _method("remainder", reflected=True)
    __pow__, __rpow__ = _method("power"), _method("power", reflected=True)
    __and__, __or__, __xor__ = _method("and"), _method("or"), _method("xor")
    __lt__, __gt__ = _method("less"), _method("less", reflected=True)
    __le__, __ge__ = _method("less_equal"), _method("less_equal", reflected=True)

    def __neg__(self) -> Value:
        return applier.get()("negative", self)

    def __invert__(self) -> Value:
        return applier.get()("not", self)
