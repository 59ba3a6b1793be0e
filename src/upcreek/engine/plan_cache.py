"""The compiled plans of one model on one device, in the disk cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from upcreek.engine.plan import CompiledPlan
from upcreek.frontends.source import ModelSource
from upcreek.runtime import Backend, cache
from upcreek.runtime.constants import ConstantPool
from upcreek.runtime.release import cache_key

DECLARED = "declared"
"""The name of the plan that is compiled with no inputs to go by, or of None if there is no such plan."""


def stores_plans(backends: Sequence[Backend]) -> bool:
    """`reference` alone has nothing to compile."""
    return len(backends) > 1 and all(backend.artifact_key() for backend in backends)


def name_of(plan: CompiledPlan) -> str:
    """The count of its dynamic axes comes first, so that the most specialised plans sort first."""
    dynamic = sum(type_.shape.count(None) for type_ in plan.signature.values())
    pinned = {position: array.tolist() for position, array in plan.assumptions.pinned.items()}
    return f"{dynamic:03}-{cache_key(plan.signature, plan.assumptions.guards, pinned)}"


class PlanCache:
    """It stays empty for a model that has no digest."""

    def __init__(self, source: ModelSource, backends: Sequence[Backend], pool: ConstantPool) -> None:
        options, self._pool = backends[0].options, pool
        settings = options.precision, options.fallback, options.smallest_segment, options.exclude, options.keep_fp32
        keys = [backend.artifact_key(is_quantized=source.summary.is_quantized) for backend in backends]
        self._prefix = source.digest and f"plan-{cache_key(source.digest, keys, settings)}-"

    def __getitem__(self, name: str) -> CompiledPlan | None:
        if not self._prefix:
            raise KeyError(name)
        return self._pool.restore(self._prefix + name)

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Iterator[CompiledPlan]:
        """Those of its plans that can still be read."""
        for entry in self._entries():
            with suppress(KeyError):
                if plan := self._pool.restore(entry):
                    yield plan

    def store(self, name: str, plan: CompiledPlan | None) -> CompiledPlan | None:
        """The plan as it comes back from the cache, with its weights mapped, or None if it could not be stored."""
        with suppress(KeyError):
            return self[name] if self._prefix and self._pool.store(self._prefix + name, plan) else None
        return None

    def _entries(self) -> list[str]:
        return cache.names(self._prefix) if self._prefix else []
