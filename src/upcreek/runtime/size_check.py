"""Checks a graph's tensors against the limit on their size, before any memory is allocated for them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from upcreek.ir import Bindings, Node, Symbol
from upcreek.ir.sizes import Expression, evaluate, symbols_of
from upcreek.limits import Bound


class _Tensor(NamedTuple):
    fixed_bytes: int
    free_sizes: list[Expression]
    origin: str


class SizeCheck:
    """The outputs of nodes, as far as the `known` symbols determine their shapes.

    An empty axis counts as 1, since loops over the other axes would still take their time.
    """

    def __init__(self, nodes: Iterable[Node], known: Collection[Symbol]) -> None:
        # Of tensors with the same free sizes only the largest counts, which leaves a few to check for each new shape.
        largest: dict[Any, _Tensor] = {}
        for node in nodes:
            for value in node.outputs:
                free = [n for n in value.shape if isinstance(n, Expression) and symbols_of([n]).issubset(known)]
                fixed = value.dtype.itemsize * math.prod(max(n, 1) for n in value.shape if isinstance(n, int))
                key = tuple(size.terms for size in free)
                if key not in largest or largest[key].fixed_bytes < fixed:
                    largest[key] = _Tensor(fixed, free, node.origin)
        self._tensors = list(largest.values())

    def check_fixed(self, bound: Bound) -> None:
        """Refuse what is too large whatever the symbols are."""
        for tensor in self._tensors:
            bound.check(tensor.fixed_bytes, tensor.origin)

    def check(self, bindings: Bindings, bound: Bound) -> None:
        for count, sizes, origin in self._tensors:
            for size in sizes:
                count *= max(evaluate(size, bindings), 1)
            bound.check(count, origin)
