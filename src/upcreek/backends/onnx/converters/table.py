"""The converters, by core operator. Each is a rule of `passes.rewrite`: it gives new outputs, or None to pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from upcreek.ir import Op
from upcreek.passes.rewrite import Rule

Converter = TypeVar("Converter", bound=Callable[..., Any])

COMPOUND: dict[type[Op], list[Rule]] = defaultdict(list)
"""Applied first, while they can still recognise the simple operators around them."""
SIMPLE: dict[type[Op], list[Rule]] = defaultdict(list)


def converts(table: dict[type[Op], list[Rule]], *kinds: type[Op]) -> Callable[[Converter], Converter]:
    """Register `converter(g, op, node)`. Those of one operator are tried in the order of their definitions."""

    def register(converter: Converter) -> Converter:
        for kind in kinds:
            table[kind].append(lambda g, node: converter(g, node.op, node))
        return converter

    return register
