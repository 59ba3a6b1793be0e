"""What a graph takes for granted about its inputs, beyond their types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from upcreek.ir.graph import Array, Value
from upcreek.ir.op import Check
from upcreek.ir.sizes import Bindings, Condition, Symbol, bind, holds, negate


class FeedNeeded(Exception):
    """Lowering cannot go on without seeing real inputs."""


@dataclass
class Assumptions:
    """Guards and checks on a graph's inputs, in the order in which lowering met them.

    Where a guard fails the graph does not apply, and another is lowered. Where a check fails the inputs are wrong.
    """

    inputs: tuple[Value, ...]
    symbols: frozenset[Symbol]
    """The symbols that the inputs' shapes settle."""
    conditions: list[Condition | tuple[str, Check]] = field(default_factory=list)
    """Guards, and checks with the source operator that asked for each."""
    pinned: dict[int, Array] = field(default_factory=dict)
    """Inputs, by position, whose very elements the graph depends on: axes, for one."""

    @property
    def guards(self) -> list[Condition]:
        return [item for item in self.conditions if isinstance(item, Condition)]

    def refuse_unless(self, condition: Condition) -> None:
        """Record that a requirement failed, as a guard. The guards then describe inputs that would all fail alike."""
        opposite = negate(condition)
        assert isinstance(opposite, Condition)
        self.conditions.append(opposite)

    def bind(self, arrays: Sequence[Array]) -> Bindings:
        bindings: Bindings = {}
        for value, array in zip(self.inputs, arrays, strict=True):
            bind(value.shape, array.shape, bindings)
        return bindings

    def accept_elements(self, arrays: Sequence[Array]) -> bool:
        return all(np.array_equal(arrays[position], wanted) for position, wanted in self.pinned.items())

    def accept_sizes(self, bindings: Bindings) -> bool:
        """Whether the guards hold. Raises the error of a check that fails."""
        for item in self.conditions:
            if isinstance(item, Condition):
                if not holds(item, bindings):
                    return False
            else:
                origin, check = item
                if not holds(check.condition, bindings):
                    raise check.failure(bindings, origin)
        return True
