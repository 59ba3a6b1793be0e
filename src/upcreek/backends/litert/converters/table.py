"""The converters, by core operator. Each is a rule of `passes.rewrite`: it gives new outputs, or None to pass."""

from __future__ import annotations

from collections import defaultdict

from upcreek.errors import UnsupportedError
from upcreek.ir import Op, Value
from upcreek.passes.rewrite import Rule, converts

__all__ = ["LAYERS", "SIMPLE", "Declined", "converts", "needs", "needs_rank"]

LAYERS: dict[type[Op], list[Rule]] = defaultdict(list)
"""Applied first, while the simple operators around a layer can still be recognised, merged and cancelled."""
SIMPLE: dict[type[Op], list[Rule]] = defaultdict(list)


class Declined(UnsupportedError):
    """LiteRT cannot do what a node asks."""


def needs(condition: bool, reason: str) -> None:
    if not condition:
        raise Declined(reason)


def needs_rank(op: Op, x: Value, most: int) -> None:
    needs(x.rank <= most, f"its {op.name} takes up to {most} axes, not {x.rank}")
