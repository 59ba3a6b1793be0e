"""Passes over graphs.

Portable passes (`optimize`) keep a graph in core operators and in Paddle's layout. Machine passes (`layout`,
`fusion`, `buffers`) are for a back end to call on its own segment.
"""

from __future__ import annotations

from upcreek.ir import Graph
from upcreek.passes.rewrite import rewrite


def optimize(graph: Graph) -> Graph:
    """Run the portable passes, in place."""
    return rewrite(graph, {})
