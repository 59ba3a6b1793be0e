"""A program compiled for one signature, and the choice among several such plans."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from upcreek.engine.feed import RUN_FAILURES, Input, group
from upcreek.formats.paddle.program import Program
from upcreek.frontends.paddle.lowering import lower
from upcreek.ir import Array, Bindings, Graph, Value
from upcreek.ir.assumptions import FeedNeeded
from upcreek.ir.signature import InputType, Lowered, Signature
from upcreek.ir.sizes import bind
from upcreek.passes import optimize
from upcreek.passes.gradient import differentiate
from upcreek.runtime import Backend, Executor
from upcreek.runtime.forking import planning
from upcreek.runtime.size_check import SizeCheck

_MOST_PLANS = 32
_MOST_SHAPES = 256
_MOST_BACKWARD_GRAPHS = 8


@dataclass(frozen=True)
class DeviceConfig:
    """Where graphs run."""

    backends: Sequence[Backend]
    fallback: bool

    def compile(self, graph: Graph, signature: Signature) -> Executor:
        """The graph's first inputs are those of the signature."""
        is_offsets = [position > 0 for type_ in signature.values() for position in range(1 + type_.levels)]
        offsets = [value for value, flag in zip(graph.inputs, is_offsets) if flag]
        return Executor(graph, self.backends, fallback=self.fallback, on_host=offsets)


class Plan:
    def __init__(self, signature: Signature, lowered: Lowered, config: DeviceConfig) -> None:
        self.signature, self.assumptions, self.output_levels = signature, lowered.assumptions, lowered.output_levels
        self.graph = optimize(lowered.graph)
        size_check = SizeCheck(self.graph.nodes, self.assumptions.symbols)
        self.executor = config.compile(self.graph, signature)
        assumptions, graph = self.assumptions, self.graph

        @lru_cache(_MOST_SHAPES)
        def settle(*shapes: tuple[int, ...]) -> Bindings | None:
            bindings: Bindings = {}
            for value, shape in zip(assumptions.inputs, shapes):
                bind(value.shape, shape, bindings)
            if not assumptions.accept_sizes(bindings):
                return None
            size_check.check(bindings)
            return bindings

        @lru_cache(_MOST_BACKWARD_GRAPHS)
        def backward(*chosen: int) -> Executor:
            with planning:
                return config.compile(optimize(differentiate(graph, chosen)), signature)

        self._settle, self._backward = settle, backward

    @property
    def outputs(self) -> list[Value]:
        """The outputs' tensors, without their offsets."""
        return [data for data, *_ in group(self.graph.outputs, self.output_levels)]

    def backward(self, chosen: Iterable[int]) -> Executor:
        """Gives the float inputs' gradients, from the inputs and then a cotangent for each of the `chosen` outputs."""
        return self._backward(*(index + sum(self.output_levels[:index]) for index in chosen))

    def describe(self) -> list[str]:
        """Lines that give the signature, and what runs where."""
        types = (
            f"{name}: {type_.dtype}[{', '.join('?' if size is None else str(size) for size in type_.shape)}]"
            + f" with {type_.levels} level{'s' * (type_.levels > 1)} of offsets" * bool(type_.levels)
            for name, type_ in self.signature.items()
        )
        return [f"for {', '.join(types) or 'no inputs'}", *("  " + line for line in self.executor.explain())]

    def accept(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> Bindings | None:
        """The values of the symbols, if this plan is for such inputs. Raises if it is, and they are wrong."""
        if not all(_fits(feed[name], type_) for name, type_ in self.signature.items()):
            return None
        if not self.assumptions.accept_elements(arrays):
            return None
        bindings = self._settle(*(array.shape for array in arrays))
        return None if bindings is None else dict(bindings)


class Plans:
    """The plans of one program, made as inputs call for them."""

    def __init__(self, program: Program, config: DeviceConfig) -> None:
        self.program, self.config = program, config
        self.plans: tuple[Plan, ...] = ()
        """Newest first. Replaced whole, so that runs need no lock."""
        self._shapes = {name: variable.shape for name, variable in program.inputs.items()}

    def declared(self) -> Plan | None:
        """Compile what the file declares, if that is enough to go by."""
        if (signature := declared_signature(self.program)) is None:
            return None
        # Declarations are only a guess, so an operator's refusal counts only once there are real inputs.
        with planning, suppress(FeedNeeded, *RUN_FAILURES):
            return self._add(signature, None)
        return None

    def select(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> tuple[Plan, Bindings]:
        """The plan for these inputs, compiled now if need be, and the values of its symbols."""
        if found := self._find(feed, arrays):
            return found
        with planning:
            if not (found := self._find(feed, arrays)):
                self._add(self.signature_for(feed), [np.asarray(array) for array in arrays])
                found = self._find(feed, arrays)
        assert found, "a plan refuses the inputs that it was made for"
        return found

    def signature_for(self, feed: Mapping[str, Input]) -> Signature:
        """Sizes stay fixed for as long as every input has had the declared ones."""
        return {name: input_type(self._shapes[name], item) for name, item in feed.items()}

    def _find(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> tuple[Plan, Bindings] | None:
        for plan in self.plans:
            if (bindings := plan.accept(feed, arrays)) is not None:
                return plan, bindings
        return None

    def _add(self, signature: Signature, arrays: Sequence[Array] | None) -> Plan:
        plan = Plan(signature, lower(self.program, signature, arrays), self.config)
        self.plans = (plan, *self.plans[: _MOST_PLANS - 1])
        self._shapes = {name: type_.shape for name, type_ in signature.items()}
        return plan


def declared_signature(program: Program) -> Signature | None:
    """What the file declares, unless it leaves a type or a rank open."""
    signature = {}
    for name, variable in program.inputs.items():
        if variable.dtype is None or variable.shape is None:
            return None
        signature[name] = InputType(variable.dtype, variable.shape, variable.levels)
    return signature


def input_type(fixed: Sequence[int | None] | None, item: Input) -> InputType:
    """The type of an input, with those of the `fixed` sizes that it has."""
    actual = item.data.shape
    if fixed is None or len(fixed) != len(actual):
        fixed = (None,) * len(actual)
    shape = tuple(size if size == real else None for size, real in zip(fixed, actual))
    return InputType(item.data.dtype, shape, len(item.offsets))


def _fits(item: Input, type_: InputType) -> bool:
    shape = item.data.shape
    if (item.data.dtype, len(shape), len(item.offsets)) != (type_.dtype, len(type_.shape), type_.levels):
        return False
    return all(fixed is None or fixed == size for fixed, size in zip(type_.shape, shape))
