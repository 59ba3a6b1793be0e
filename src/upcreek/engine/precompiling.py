"""Fills the cache with every plan that a model's sizes can call for, without running anything.

Guards divide the sizes into classes, with a plan for each. This finds them by trying sizes, since guards on floor
divisions cannot be solved in general: each size that no plan takes, and that no operator refuses, gets a new plan.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from upcreek.engine.compiling import compile_plan, lower_declared
from upcreek.engine.feed import Input, flatten
from upcreek.engine.plan import CompiledPlan, signature_for
from upcreek.engine.plan_cache import DECLARED, PlanCache, name_of
from upcreek.engine.plans import MAX_PLANS
from upcreek.errors import InputError, UnsupportedError, UpcreekError
from upcreek.frontends.source import ModelSource
from upcreek.ir import Array, Bindings, Symbol
from upcreek.ir.assumptions import Assumptions, FeedNeeded
from upcreek.ir.signature import Lowered, Signature
from upcreek.ir.sizes import Condition, as_symbol, evaluate, symbols_of
from upcreek.runtime import Backend, cache
from upcreek.runtime.constants import ConstantPool

_SIZES = (640, 224, 128, 64, 100, 48, 33, 32, 24, 17, 16, 12, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
"""What each dynamic axis is tried with, the likeliest first."""
_MAX_TRIALS = 11_000
_MAX_LOWERINGS = 300


class Coverage(NamedTuple):
    plans: int
    is_complete: bool
    """False where each size, or each value of an input, needs a plan of its own."""


def precompile(source: ModelSource, backends: Sequence[Backend], sample: Mapping[str, Input] | None) -> Coverage:
    """Compile for the declared sizes, for those of the `sample`, and for any sizes that differ from them."""
    search, inputs = _Search(source, backends), source.summary.inputs
    search.add_declared()
    if sample is not None:
        signature = signature_for(sample, inputs)
        search.add(signature, source.lower(signature, flatten(sample)))
    if not search.plans:
        raise InputError(f"{source.path} says too little of {list(inputs)} to compile for: give samples with --input")
    for plan in list(search.plans):
        search.add_variants(plan)
    with suppress(FeedNeeded, UpcreekError):  # the model may work at no other sizes
        search.add_general(search.plans[-1].signature)
    return Coverage(len(search.plans), search.is_complete)


class _Search:
    def __init__(self, source: ModelSource, backends: Sequence[Backend]) -> None:
        self._source, self._backends, self._pool = source, backends, ConstantPool()
        self._cache = PlanCache(source, backends, self._pool)
        self.plans: list[CompiledPlan] = []
        self.is_complete = True

    def add_declared(self) -> None:
        if lowered := lower_declared(self._source):
            self.add(*lowered, DECLARED)
        else:
            self._cache.store(DECLARED, None)

    def add(self, signature: Signature, lowered: Lowered, name: str | None = None) -> None:
        compiled = compile_plan(signature, lowered, self._backends, self._pool)
        if not (stored := self._cache.store(name or name_of(compiled), compiled)):
            raise OSError(
                f"a plan of {self._source.path} could not be stored in {cache.root()}, whose disk may be full"
            )
        self.plans.append(stored)

    def add_general(self, signature: Signature) -> None:
        """Plans in which every declared size is dynamic, except those that an operator requires, such as channels."""
        free = {name: type_._replace(shape=(None,) * len(type_.shape)) for name, type_ in signature.items()}
        assumptions = self._source.lower(free).assumptions
        required, values = _required_symbols(assumptions), {value.name: value for value in assumptions.inputs}
        general = {}
        for name, type_ in signature.items():
            sizes = zip(type_.shape, map(as_symbol, values[name].shape))
            general[name] = type_._replace(shape=tuple(n if symbol in required else None for n, symbol in sizes))
        if general != signature:
            self.add(general, self._source.lower(general))
            self.add_variants(self.plans[-1])

    def add_variants(self, first: CompiledPlan) -> None:
        """Plans of the same signature, for the sizes at which the guards of `first` fail."""
        if first.assumptions.pinned:
            self.is_complete = False
        if first.assumptions.pinned or not first.assumptions.guards:
            return
        known, plans = [first.assumptions], 1
        for arrays in _trials(first.assumptions):
            if any(_is_decided(assumptions, arrays) for assumptions in known):
                continue
            if plans == MAX_PLANS or len(known) == _MAX_LOWERINGS:
                self.is_complete = False
                return
            with suppress(InputError, UnsupportedError):
                self.add(first.signature, self._source.lower(first.signature, arrays, trace=known))
                plans += 1


def _trials(assumptions: Assumptions) -> Iterator[list[Array]]:
    """Inputs that take no memory: with every choice of sizes, or where those are too many, with a seeded sample."""
    symbols = sorted(assumptions.symbols, key=lambda symbol: symbol.name)
    choices, draw = [[size for size in _SIZES if size >= symbol.low] for symbol in symbols], random.Random(0)
    combinations: Iterator[Sequence[int]] = itertools.product(*choices)
    if len(_SIZES) ** len(symbols) > _MAX_TRIALS:
        # Few distinct sizes at a time, since most models need some of their axes to be equal.
        subsets = (draw.sample(_SIZES, draw.randint(1, 3)) for _ in range(_MAX_TRIALS))
        combinations = ([max(draw.choice(sizes), int(symbol.low)) for symbol in symbols] for sizes in subsets)
    for sizes in combinations:
        bindings: Bindings = dict(zip(symbols, sizes))
        with suppress(ValueError):  # more elements than NumPy can count
            yield [
                np.broadcast_to(np.zeros((), value.dtype), [evaluate(size, bindings) for size in value.shape])
                for value in assumptions.inputs
            ]


def _is_decided(assumptions: Assumptions, arrays: Sequence[Array]) -> bool:
    """Whether an earlier lowering has shown what becomes of these sizes: its plan, or a refusal."""
    try:
        return assumptions.accept_sizes(assumptions.bind(arrays))
    except UpcreekError:
        return True


def _required_symbols(assumptions: Assumptions) -> set[Symbol]:
    """Those that a check holds to one number."""
    conditions = [item[1].condition for item in assumptions.conditions if not isinstance(item, Condition)]
    equations = [item.expression for item in conditions if isinstance(item, Condition) and item.relation == "=="]
    return {symbol for size in equations for symbol in symbols_of([size]) if isinstance(size - symbol.size, int)}
