"""The symbol by which a run's random numbers differ from those of every other run."""

from __future__ import annotations

from typing import Any

from upcreek.ir.sizes import Symbol


class _RandomKey(Symbol):
    def __reduce__(self) -> Any:
        """By name, so that a plan from the cache has this very symbol."""
        return "RANDOM_KEY"


RANDOM_KEY = _RandomKey("random_key")
"""No graph defines it: the engine binds it for each run, so neither a plan nor its name in the cache holds a seed."""
