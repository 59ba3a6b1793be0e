"""Branches and loops. Their regions see outer symbols directly, and outer values through captures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from upcreek.ir import Array, Bindings, Graph, Op, Require, Shape, Symbol, Type, Value
from upcreek.limits import LOOP_TRIPS

Region = Callable[[Sequence[Array], Bindings], list[Array]]
"""A compiled region. It binds its own symbols in the bindings that it is given."""


def _require_condition(require: Require, condition: Value) -> None:
    require(condition.dtype == bool and condition.rank == 0, "the condition must be one bool, not {}", condition)


@dataclass(frozen=True)
class Control(Op):
    """The base of `If` and `While`, whose outputs have `shapes`. Sizes that only the run knows are the `fresh` ones."""

    shapes: tuple[Shape, ...]
    fresh: tuple[Symbol, ...]

    @property
    def defines(self) -> tuple[Symbol, ...]:
        return self.fresh

    def execute(self, regions: Sequence[Region], inputs: Sequence[Array], bindings: Bindings) -> Sequence[Array]:
        """The meaning, given a way to run each region."""
        raise NotImplementedError


@dataclass(frozen=True)
class If(Control):
    """Inputs: a scalar condition, then the captures. Both regions take all the captures."""

    then: Graph
    otherwise: Graph

    def infer(self, require: Require, condition: Value, *captures: Value) -> list[Type]:
        _require_condition(require, condition)
        for a, b in zip(self.then.outputs, self.otherwise.outputs, strict=True):
            require(a.dtype == b.dtype and a.rank == b.rank, "one branch gives {} and the other {}", a, b)
        return [Type(output.dtype, shape) for output, shape in zip(self.then.outputs, self.shapes, strict=True)]

    def execute(self, regions: Sequence[Region], inputs: Sequence[Array], bindings: Bindings) -> Sequence[Array]:
        return regions[0 if inputs[0] else 1](inputs[1:], dict(bindings))


@dataclass(frozen=True)
class While(Control):
    """Inputs: a scalar condition, the carried values, then the captures. Outputs: the last carried values.

    The body takes the carried values and the captures, and gives the next condition and carried values. A carried
    size that may change is a symbol that the body defines.
    """

    body: Graph

    def infer(self, require: Require, condition: Value, *operands: Value) -> list[Type]:
        again, *results = self.body.outputs
        for flag in (condition, again):
            _require_condition(require, flag)
        for a, b in zip(operands, results):
            require(a.dtype == b.dtype and a.rank == b.rank, "a value enters the loop as {} and becomes {}", a, b)
        return [Type(result.dtype, shape) for result, shape in zip(results, self.shapes, strict=True)]

    def execute(self, regions: Sequence[Region], inputs: Sequence[Array], bindings: Bindings) -> Sequence[Array]:
        again, *carried = inputs[: 1 + len(self.shapes)]
        captures = inputs[1 + len(self.shapes) :]
        bound, trips = LOOP_TRIPS.read(), 0
        while again:
            bound.check(trips := trips + 1, "while")
            again, *carried = regions[0]([*carried, *captures], dict(bindings))
        return carried
