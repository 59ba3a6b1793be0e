"""From the ranges of symbols to an optimisation profile, which is a range for each input of a network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from upcreek.ir import Bindings, Symbol, Type
from upcreek.ir.sizes import evaluate


class Range(NamedTuple):
    low: int
    usual: int
    high: int

    def holds(self, size: int) -> bool:
        return self.low <= size <= self.high

    def including(self, size: int, *, growth: int = 1) -> Range:
        """If `high` has to rise, it does by at least the factor `growth`."""
        high = self.high if size <= self.high else max(size, growth * self.high)
        return Range(min(self.low, size), self.usual, high)


Ranges: TypeAlias = dict[Symbol, Range]
Profile: TypeAlias = dict[str, tuple[Range, ...]]
Shapes: TypeAlias = Mapping[str, Sequence[int]]


def given_ranges(shapes: Mapping[str, Sequence[Sequence[int]]] | None) -> dict[str, Range]:
    """The user's ranges by the names of symbols: that of axis 2 of the input x is "x.2" in every partition."""
    inputs = (shapes or {}).items()
    return {f"{name}.{axis}": Range(*sizes) for name, bounds in inputs for axis, sizes in enumerate(zip(*bounds))}


def shapes_at(inputs: Mapping[str, Type], bindings: Bindings) -> dict[str, tuple[int, ...]]:
    return {name: tuple(evaluate(size, bindings) for size in type_.shape) for name, type_ in inputs.items()}


def profile_for(inputs: Mapping[str, Type], ranges: Ranges, also: Sequence[Shapes] = ()) -> Profile:
    """A size need not rise with its symbols, so the profile is widened to cover the shapes in `also`."""
    low, usual, high = (shapes_at(inputs, {s: bounds[end] for s, bounds in ranges.items()}) for end in range(3))
    columns = {name: zip(*(shapes[name] for shapes in (usual, low, high, *also))) for name in inputs}
    return {name: tuple(Range(min(sizes), sizes[0], max(sizes)) for sizes in axes) for name, axes in columns.items()}


def covers(profile: Profile, shapes: Shapes) -> bool:
    return all(all(map(Range.holds, ranges, shapes[name])) for name, ranges in profile.items())
