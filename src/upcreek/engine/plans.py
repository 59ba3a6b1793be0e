"""The choice among a model's plans: one that is loaded, one from the cache, or a new one."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

from upcreek.engine.feed import RUN_FAILURES, Input
from upcreek.engine.plan import CompiledPlan, Plan, signature_for
from upcreek.engine.plan_cache import DECLARED, PlanCache, name_of
from upcreek.errors import InputError, UpcreekError
from upcreek.frontends.source import ModelSource
from upcreek.ir import Array, Bindings
from upcreek.ir.assumptions import Assumptions, FeedNeeded
from upcreek.ir.signature import Declaration, InputType, Signature
from upcreek.runtime import Backend, deadline
from upcreek.runtime.constants import ConstantPool
from upcreek.runtime.forking import delaying_forks
from upcreek.runtime.memory import trim_heap

MAX_PLANS = 32
_MAX_GRADIENT_PLANS = 8

Selection = tuple[Plan, Bindings]
"""A plan, and the values of its symbols."""


class Plans:
    """Runs read the plans without a lock. Adding one takes this model's lock, and no other model's."""

    def __init__(self, source: ModelSource, backends: Sequence[Backend]) -> None:
        self.source, self.backends = source, backends
        self.plans: tuple[Plan, ...] = ()
        """Newest first, and replaced whole."""
        self._gradients: tuple[tuple[tuple[int, ...], Plan], ...] = ()
        """The same, each with the outputs whose cotangents it takes."""
        self._fixed: Mapping[str, Declaration | InputType] = source.summary.inputs
        """A declared size stays fixed until an input differs from it."""
        self._advised: tuple[Signature | None, Assumptions | None] = None, None
        """The signature of the last inputs that were refused, and the conditions on its sizes."""
        self._pool = ConstantPool()
        self._cache = PlanCache(source, backends, self._pool)
        self._lock, self._has_compiled = RLock(), False

    def declared(self) -> Plan | None:
        """Add the plan for what the file declares, if that is enough to go by."""
        # A tensor over the limit, too, is reported only once there are real inputs.
        with self._adding(), suppress(*RUN_FAILURES):
            try:
                compiled = self._cache[DECLARED]
            except KeyError:
                compiled = self._compile_declared()
            return compiled and self._add(compiled)
        return None

    def select(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> Selection:
        try:
            return _find(self.plans, feed, arrays) or deadline.wait_for(partial(self._add_for, feed, arrays), self)
        except InputError as error:
            if advice := deadline.wait_for(partial(self._advise, feed, arrays), self):
                raise InputError(f"{error}. {advice}") from error.__cause__
            raise

    def select_gradient(
        self, forward: Plan, cotangents: tuple[int, ...], feed: Mapping[str, Input], arrays: Sequence[Array]
    ) -> Selection:
        """The plan that gives gradients, from the cotangents of some outputs, for inputs that `forward` accepts."""

        def find() -> Selection | None:
            return _find([plan for taken, plan in self._gradients if taken == cotangents], feed, arrays)

        if not (found := find()):
            with self._adding():
                if not find():
                    plan = Plan(self._compile(forward.compiled.signature, arrays, cotangents), self.backends)
                    self._gradients = ((cotangents, plan), *self._gradients[: _MAX_GRADIENT_PLANS - 1])
                found = find()
        assert found, "a plan refuses the inputs that it was made for"
        return found

    @contextmanager
    def _adding(self) -> Iterator[None]:
        with delaying_forks(), self._lock:
            self._has_compiled = False
            yield
            if self._has_compiled:
                trim_heap()

    def _add_for(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> Selection:
        with self._adding():
            if not (found := _find(self.plans, feed, arrays)):
                self._add(self._stored_for(feed, arrays) or self._compile_for(feed, arrays))
                found = _find(self.plans, feed, arrays)
        assert found, "a plan refuses the inputs that it was made for"
        return found

    def _advise(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> str | None:
        """Lowering for refused inputs stops at the first fault, so only one without inputs shows all the conditions."""
        signature = signature_for(feed, self.source.summary.inputs)
        with delaying_forks(), self._lock, suppress(FeedNeeded, UpcreekError, RecursionError):
            from upcreek.engine.size_advice import advise_sizes

            if signature != self._advised[0]:
                self._advised = signature, None  # in case it cannot be lowered
                self._advised = signature, self.source.lower(signature).assumptions
            if assumptions := self._advised[1]:
                return advise_sizes(assumptions, arrays, self.source.summary.inputs)
        return None

    def _stored_for(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> CompiledPlan | None:
        fitting = (plan for plan in self._cache if plan.fits(feed, arrays))
        return next((plan for plan in fitting if plan.assumptions.accept_sizes(plan.assumptions.bind(arrays))), None)

    def _compile_declared(self) -> CompiledPlan | None:
        from upcreek.engine.compiling import compile_plan, lower_declared

        self._has_compiled = True
        compiled = (lowered := lower_declared(self.source)) and compile_plan(*lowered, self.backends, self._pool)
        return self._cache.store(DECLARED, compiled) or compiled

    def _compile_for(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> CompiledPlan:
        compiled = self._compile(signature_for(feed, self._fixed), arrays)
        # A model that needs a plan for each size must not fill the cache, which is searched for each new plan.
        has_room = len(self._cache) < MAX_PLANS
        return (has_room and self._cache.store(name_of(compiled), compiled)) or compiled

    def _compile(
        self, signature: Signature, arrays: Sequence[Array], cotangents: Sequence[int] | None = None
    ) -> CompiledPlan:
        from upcreek.engine.compiling import compile_plan

        self._has_compiled = True
        feed = [np.asarray(array) for array in arrays]
        return compile_plan(signature, self.source.lower(signature, feed), self.backends, self._pool, cotangents)

    def _add(self, compiled: CompiledPlan) -> Plan:
        plan = Plan(compiled, self.backends)
        self.plans, self._fixed = (plan, *self.plans[: MAX_PLANS - 1]), compiled.signature
        return plan


def _find(plans: Sequence[Plan], feed: Mapping[str, Input], arrays: Sequence[Array]) -> Selection | None:
    for plan in plans:
        if (bindings := plan.accept(feed, arrays)) is not None:
            return plan, bindings
    return None
