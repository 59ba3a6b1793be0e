"""Runs a compiled graph as a sequence of steps: its partitions, or the single nodes of `reference`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upcreek.ir import Array, Bindings, Graph, Value
from upcreek.ir.sizes import bind
from upcreek.runtime import deadline
from upcreek.runtime.contract import Backend, Executable

if TYPE_CHECKING:
    from upcreek.ops import Control


class CompiledPartition(NamedTuple):
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    backend: int
    """Its position in the fallback order."""
    artifact: Any


class CompiledControl(NamedTuple):
    """A `while` or an `if` that no back end takes whole, and so the executor drives."""

    inputs: Sequence[Value]
    outputs: Sequence[Value]
    op: Control
    regions: Sequence[CompiledGraph]


class CompiledGraph(NamedTuple):
    border: Graph
    """The graph without its nodes."""
    parts: Sequence[CompiledPartition | CompiledControl]


class Step(NamedTuple):
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    run: Executable


class Executor:
    """An executable that runs steps in order, and releases each array after its last use."""

    def __init__(self, graph: Graph, steps: Sequence[Step]) -> None:
        self._graph, self.steps = graph, steps
        last = {value: index for index, step in enumerate(steps) for value in (*step.outputs, *step.inputs)}
        self._last_used: list[list[Value]] = [[] for _ in steps]
        outputs = set(graph.outputs)
        for value, index in last.items():
            if value.constant is None and value not in outputs:
                self._last_used[index].append(value)

    @staticmethod
    def load(compiled: CompiledGraph, backends: Sequence[Backend]) -> Executor:
        return Executor(compiled.border, [_load_step(part, backends) for part in compiled.parts])

    def __call__(self, inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        arrays = dict(zip(self._graph.inputs, inputs, strict=True))
        if self._graph.defines:
            for value, array in arrays.items():
                bind(value.shape, array.shape, bindings)

        def fetch(values: Sequence[Value]) -> list[Array]:
            return [arrays[value] if value.constant is None else value.constant for value in values]

        deadline.check()
        for step, last_used in zip(self.steps, self._last_used):
            arrays.update(zip(step.outputs, step.run(fetch(step.inputs), bindings), strict=True))
            for value in last_used:
                del arrays[value]
            deadline.check()
        return fetch(self._graph.outputs)


def _load_step(part: CompiledPartition | CompiledControl, backends: Sequence[Backend]) -> Step:
    if isinstance(part, CompiledPartition):
        run, on_device = backends[part.backend].load(part.artifact), part.backend == 0
    else:
        run, on_device = _drive(part.op, part.outputs, [Executor.load(r, backends) for r in part.regions]), False
    return Step(part.inputs, part.outputs, _from_host(run) if backends[0].keeps_arrays and not on_device else run)


def _from_host(run: Executable) -> Executable:
    return lambda inputs, bindings: run([np.asarray(array) for array in inputs], bindings)


def _drive(control: Control, values: Sequence[Value], regions: Sequence[Executable]) -> Executable:
    def run(inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        outputs = list(control.execute(regions, inputs, bindings))
        for value, array in zip(values, outputs):
            bind(value.shape, array.shape, bindings)
        return outputs

    return run
