"""Runs a graph as a row of steps: the partitions of a partition, or the single nodes of `reference`."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from upcreek.ir import Array, Bindings, Graph, Node, Value
from upcreek.ir.sizes import bind
from upcreek.ops import Control, Opaque
from upcreek.runtime.contract import Backend, Declined, Executable
from upcreek.runtime.forking import planning
from upcreek.runtime.partition import Partition, partition_graph


@dataclass(frozen=True)
class Step:
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    run: Executable


class Steps:
    """An executable that runs steps in order, and lets go of each array after its last use."""

    def __init__(self, graph: Graph, steps: Sequence[Step]) -> None:
        self.graph, self.steps = graph, steps
        last = {value: index for index, step in enumerate(steps) for value in (*step.outputs, *step.inputs)}
        self._spent: list[list[Value]] = [[] for _ in steps]
        for value, index in last.items():
            if value.constant is None and value not in graph.outputs:
                self._spent[index].append(value)

    def __call__(self, inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        arrays = dict(zip(self.graph.inputs, inputs, strict=True))
        if self.graph.defines:
            for value, array in arrays.items():
                bind(value.shape, array.shape, bindings)

        def fetch(values: Sequence[Value]) -> list[Array]:
            return [arrays[value] if value.constant is None else value.constant for value in values]

        for step, spent in zip(self.steps, self._spent):
            arrays.update(zip(step.outputs, step.run(fetch(step.inputs), bindings), strict=True))
            for value in spent:
                del arrays[value]
        return fetch(self.graph.outputs)


class Executor(Steps):
    """A graph, partitioned along back ends in their fallback order and compiled."""

    def __init__(
        self, graph: Graph, backends: Sequence[Backend], *, fallback: bool = True, on_host: Collection[Value] = ()
    ) -> None:
        self.partitions = partition_graph(graph, backends, fallback=fallback, on_host=on_host)
        self.regions: dict[Node, list[Executor]] = {}

        def step(partition: Partition, part: Graph | Node, run: Executable) -> Step:
            downloads = backends[0].keeps_arrays and partition.backend is not backends[0]
            return Step(part.inputs, part.outputs, _from_host(run) if downloads else run)

        steps = []
        for partition in self.partitions:
            part = partition.graph
            if partition.backend:
                run = partition.backend.compile(part.copy())
                if fallback and partition.backend.declines_runs:
                    run = _with_stand_by(run, part, backends[backends.index(partition.backend) + 1 :])
                steps.append(step(partition, part, run))
                continue
            for node in part.nodes:
                self.regions[node] = [Executor(region, backends) for region in node.op.regions]
                steps.append(step(partition, node, _drive(node, self.regions[node])))
        super().__init__(graph, steps)

    def explain(self) -> Iterator[str]:
        """Lines that say what runs where, and why."""
        for number, partition in enumerate(self.partitions, 1):
            place = partition.backend.name if partition.backend else "the runtime"
            count = sum(1 for _ in partition.graph.walk())
            yield f"partition {number} on {place}: {count} node{'s' * (count != 1)}"
            yield from ("  " + line for line in self._remarks(partition))

    def _remarks(self, partition: Partition) -> Iterator[str]:
        for node, reasons in partition.reasons.items():
            opaque = ", an opaque NumPy node" if isinstance(node.op, Opaque) else ""
            if reasons or opaque:
                yield f"{node.origin}{opaque}" + "".join(f"; declined by {reason}" for reason in reasons)
            for region in self.regions.get(node, ()):
                yield from ("  " + line for line in region.explain())


def _with_stand_by(run: Executable, graph: Graph, backends: Sequence[Backend]) -> Executable:
    """Hand the runs that a device declines to the rest of the back ends, which compile the graph when they first must."""

    @cache
    def stand_by(reason: str) -> Executable:
        warnings.warn(f"{reason}, so such runs go to {backends[0].name}", RuntimeWarning, stacklevel=1)
        with planning:
            return Executor(graph, backends)

    def attempt(inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        try:
            return run(inputs, bindings)
        except Declined as refusal:
            return stand_by(str(refusal))(inputs, bindings)

    return attempt if backends else run


def _from_host(run: Executable) -> Executable:
    return lambda inputs, bindings: run([np.asarray(array) for array in inputs], bindings)


def _drive(node: Node, regions: Sequence[Executable]) -> Executable:
    control = node.op
    assert isinstance(control, Control)

    def run(inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        outputs = list(control.execute(regions, inputs, bindings))
        for value, array in zip(node.outputs, outputs):
            bind(value.shape, array.shape, bindings)
        return outputs

    return run
