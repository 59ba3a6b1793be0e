"""The converters, by core operator. Each is a rule of `passes.rewrite`: it gives new outputs, or None to pass."""

from __future__ import annotations

from collections import defaultdict

from upcreek.ir import Op
from upcreek.passes.rewrite import Rule, converts

__all__ = ["COMPOUND", "SIMPLE", "converts"]

COMPOUND: dict[type[Op], list[Rule]] = defaultdict(list)
"""Applied first, while they can still recognise the simple operators around them."""
SIMPLE: dict[type[Op], list[Rule]] = defaultdict(list)
