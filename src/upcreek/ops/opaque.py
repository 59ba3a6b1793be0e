"""A node that calls NumPy, for operators that are too rare to be written in core operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from upcreek.ir import Array, Op, Require, Symbol, Type, Value


@dataclass(frozen=True)
class Opaque(Op):
    """A NumPy function, `function(*inputs, *arguments)`. Only `reference` runs it, and nothing exports it."""

    function: Callable[..., Array | Sequence[Array]]
    types: tuple[Type, ...] = field(repr=False)
    arguments: tuple[Any, ...] = ()
    """Hashable constants. Symbolic sizes among them arrive as numbers."""
    fresh: tuple[Symbol, ...] = ()
    """Sizes in `types` that depend on data."""

    @property
    def defines(self) -> tuple[Symbol, ...]:
        return self.fresh

    def infer(self, require: Require, *inputs: Value) -> list[Type]:
        return [Type(*type_) for type_ in self.types]

    def compute(self, *inputs: Array) -> Array | Sequence[Array]:
        return self.function(*inputs, *self.arguments)
