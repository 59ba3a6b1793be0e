"""Finds input sizes that would work, by trying nearby ones against the conditions of a lowered graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from upcreek.ir import Array, Bindings, Symbol
from upcreek.ir.assumptions import Assumptions
from upcreek.ir.signature import Declaration
from upcreek.ir.sizes import Condition, as_symbol, holds, symbols_of

_MOST_DISTANCE = 1024
"""How far from a given size to look, and the largest step whose multiples are tried."""
_MULTIPLES_TRIED = 16


def advise_sizes(assumptions: Assumptions, arrays: Sequence[Array], declared: Mapping[str, Declaration]) -> str | None:
    """None unless some sizes are wrong in themselves, and changing those alone meets every guard and check."""
    given = assumptions.bind(arrays)
    stated = (item if isinstance(item, Condition) else item[1].condition for item in assumptions.conditions)
    conditions = [(item, symbols_of([item.expression])) for item in stated if isinstance(item, Condition)]
    wrong = {next(iter(used)) for item, used in conditions if len(used) == 1 and not holds(item, dict(given))}
    axes = [(value, axis, as_symbol(size)) for value in assumptions.inputs for axis, size in enumerate(value.shape)]
    repaired, parts = dict(given), []
    for value, axis, symbol in axes:
        if symbol is None or symbol not in wrong:
            continue
        own = [item for item, used in conditions if used & wrong == {symbol}]
        works = partial(_hold_at, own, given, symbol)
        step, nearest = _working_sizes(works, given[symbol])
        shape = declared[value.name].shape if value.name in declared else None
        if step == 1 and shape and len(shape) == value.rank and (usual := shape[axis]) and works(usual):
            repaired[symbol] = usual  # the error names the declared size already, and it is the better advice
            continue
        if not nearest:
            return None
        repaired[symbol], examples = nearest[-1], " or ".join(map(str, nearest))
        sizes = f"a multiple of {step}, such as {examples}" if step > 1 else examples
        parts.append(f"axis {axis} of {value.name!r} were {sizes}")
    if not parts or not all(holds(item, repaired) for item, _ in conditions):
        return None
    return f"The sizes would fit if {', and '.join(parts)}"


def _hold_at(conditions: Iterable[Condition], given: Bindings, symbol: Symbol, size: int) -> bool:
    bindings = {**given, symbol: size}
    return all(holds(condition, bindings) for condition in conditions)


def _working_sizes(works: Callable[[int], bool], size: int) -> tuple[int, list[int]]:
    """The smallest step whose multiples work, or else 1, and the nearest such sizes below and above `size`."""

    def has_working_multiples(step: int) -> bool:
        factors = itertools.chain(range(1, _MULTIPLES_TRIED), range(size // step + 1, size // step + _MULTIPLES_TRIED))
        return all(works(factor * step) for factor in factors)

    below, above = range(size - 1, max(size - _MOST_DISTANCE, 0), -1), range(size + 1, size + _MOST_DISTANCE + 1)
    # Where only a smallest size is required, all large steps would pass.
    has_gaps = not all(map(works, above[-_MOST_DISTANCE // 2 :]))
    step = next(filter(has_working_multiples, range(2, _MOST_DISTANCE + 1)), 1) if has_gaps else 1
    nearest = (next((n for n in side if n % step == 0 and works(n)), None) for side in (below, above))
    return step, [n for n in nearest if n is not None]
