"""Passes over graphs.

Portable passes (`optimize`, `gradient`) keep a graph in core operators and in Paddle's layout. Machine passes
(such as `layout` and `fusion`) are for a back end to call on its own partition.
"""

from __future__ import annotations

from upcreek.ir import Graph
from upcreek.passes import affine, idioms, loops, simplify
from upcreek.passes.rewrite import Rules, rewrite

_TABLES = (simplify.RULES, idioms.RULES, affine.RULES, loops.RULES)
_RULES: Rules = {op: [rule for table in _TABLES for rule in table.get(op, ())] for ops in _TABLES for op in ops}


def optimize(graph: Graph) -> Graph:
    """Fold constants, merge common subexpressions, apply every portable rule and drop dead nodes, in place."""
    return rewrite(graph, _RULES)
