"""A plan: a model compiled for one signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from upcreek.engine.feed import Input, group
from upcreek.ir import Array, Bindings, Value
from upcreek.ir.assumptions import Assumptions
from upcreek.ir.signature import Declaration, InputType, OutputChoice, Signature
from upcreek.ir.sizes import bind
from upcreek.limits import TENSOR_BYTES, Bound
from upcreek.runtime import Backend
from upcreek.runtime.executor import CompiledGraph, Executor
from upcreek.runtime.size_check import SizeCheck

_MAX_SHAPES = 256


class CompiledPlan(NamedTuple):
    """A plan as data, which is what the cache holds."""

    signature: Signature
    assumptions: Assumptions
    size_check: SizeCheck
    output_levels: tuple[int, ...]
    output_choices: tuple[OutputChoice, ...]
    graph: CompiledGraph
    description: list[str]
    """Lines that give the signature, and what runs where."""
    is_random: bool
    """Whether a run must bind `RANDOM_KEY`."""

    def fits(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> bool:
        """Whether inputs have its signature and the elements that it relies on. Its guards may still fail."""
        has_types = all(_fits(feed[name], type_) for name, type_ in self.signature.items())
        return has_types and self.assumptions.accept_elements(arrays)


class Plan:
    """A compiled plan, loaded."""

    def __init__(self, compiled: CompiledPlan, backends: Sequence[Backend]) -> None:
        self.executor = Executor.load(compiled.graph, backends)
        # The executables have what they need of the artifacts, and an accelerator's are its weights over again.
        self.compiled = compiled._replace(graph=compiled.graph._replace(parts=()))
        self.output_levels, self.output_choices = compiled.output_levels, compiled.output_choices
        self.is_random = compiled.is_random
        bind_sizes = partial(_bind_sizes, compiled.assumptions, compiled.size_check, TENSOR_BYTES.read())
        self._bind_sizes = lru_cache(_MAX_SHAPES)(bind_sizes)

    @property
    def outputs(self) -> list[Value]:
        """The outputs' tensors, without their offsets."""
        return [data for data, *_ in group(self.compiled.graph.border.outputs, self.output_levels)]

    def returned(self, results: Sequence[Array]) -> list[list[Array]]:
        """From what the executor gives, each output of the model together with its offsets."""
        outputs = group(results, self.output_levels)
        if not self.output_choices:
            return outputs
        for position, tag_position, alternatives in self.output_choices:
            outputs[position] = outputs[alternatives[np.asarray(outputs[tag_position][0]).item()]]
        return outputs[: -sum(len(choice.alternatives) for choice in self.output_choices)]

    def accept(self, feed: Mapping[str, Input], arrays: Sequence[Array]) -> Bindings | None:
        """The values of the symbols, if this plan is for such inputs. Raises if it is, and they are wrong."""
        if not self.compiled.fits(feed, arrays):
            return None
        bindings = self._bind_sizes(*(array.shape for array in arrays))
        return None if bindings is None else dict(bindings)


def declared_signature(inputs: Mapping[str, Declaration]) -> Signature | None:
    """What the file declares, unless it leaves a type or a rank open."""
    signature = {}
    for name, (dtype, shape, levels) in inputs.items():
        if dtype is None or shape is None:
            return None
        signature[name] = InputType(dtype, shape, levels)
    return signature


def signature_for(feed: Mapping[str, Input], fixed: Mapping[str, Declaration | InputType]) -> Signature:
    """The types of the inputs, with those of the `fixed` sizes that they have. The others are dynamic."""
    signature = {}
    for name, item in feed.items():
        actual, sizes = item.data.shape, fixed[name].shape
        if sizes is None or len(sizes) != len(actual):
            sizes = (None,) * len(actual)
        shape = tuple(size if size == real else None for size, real in zip(sizes, actual))
        signature[name] = InputType(item.data.dtype, shape, len(item.offsets))
    return signature


def _bind_sizes(
    assumptions: Assumptions, size_check: SizeCheck, bound: Bound, *shapes: tuple[int, ...]
) -> Bindings | None:
    """The symbols' values for inputs of these shapes, or None if a guard fails."""
    bindings: Bindings = {}
    for value, shape in zip(assumptions.inputs, shapes):
        bind(value.shape, shape, bindings)
    if not assumptions.accept_sizes(bindings):
        return None
    size_check.check(bindings, bound)
    return bindings


def _fits(item: Input, type_: InputType) -> bool:
    shape = item.data.shape
    if (item.data.dtype, len(shape), len(item.offsets)) != (type_.dtype, len(type_.shape), type_.levels):
        return False
    return all(fixed is None or fixed == size for fixed, size in zip(type_.shape, shape))
