"""Splits a graph into partitions, each for one back end, in an order in which they can run."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from upcreek.errors import UnsupportedError
from upcreek.ir import Graph, Node, Symbol, Value
from upcreek.ops import Opaque
from upcreek.ops.quantize import has_quantizers
from upcreek.runtime.contract import Backend, is_named


@dataclass
class Partition:
    """Nodes for one back end. With none, it is a `while` or an `if` that the runtime drives itself."""

    backend: Backend | None
    graph: Graph
    reasons: dict[Node, list[str]]
    """For each node, why the back ends earlier in the fallback order did not take it."""
    regions: dict[Node, list[list[Partition]]]
    """For each node that the runtime drives, the partitions of each of its regions."""

    @cached_property
    def precisions(self) -> list[tuple[str, str, str]]:
        """As from `Backend.explain_precisions`, where a reduced precision was asked for or saved with the model."""
        if self.backend and (self.backend.options.precision != "fp32" or has_quantizers(self.graph)):
            return list(self.backend.explain_precisions(self.graph.copy()))
        return []


@dataclass
class _Placement:
    """A node's position in the fallback order, and why each earlier back end did not take it."""

    position: int = 0
    reasons: list[str] = field(default_factory=list)

    def fall_back(self, backend: Backend, reason: str) -> None:
        self.reasons.append(f"{backend.name}: {reason}")
        self.position += 1

    def skip_declining(self, node: Node, backends: Sequence[Backend]) -> None:
        while self.position < len(backends) and (reason := _declines(backends[self.position], node)):
            self.fall_back(backends[self.position], reason)


def _declines(backend: Backend, node: Node) -> str | None:
    excluded, parts = backend.options.exclude, Graph((), [node], ()).walk()
    return "it is excluded" if excluded and any(is_named(part, excluded) for part in parts) else backend.declines(node)


def partition_graph(
    graph: Graph, backends: Sequence[Backend], *, fallback: bool = True, on_host: Collection[Value] = ()
) -> list[Partition]:
    """Give each node to the first back end that takes it. The graph does not change.

    Without `fallback`, only nodes that depend on nothing but sizes, constants and `on_host` may leave the first.
    """
    placements = {node: _Placement() for node in graph.nodes}
    while True:
        for node, placement in placements.items():
            placement.skip_declining(node, backends)
        groups = _group(graph.nodes, {node: placement.position for node, placement in placements.items()})
        owners = [(*backends, None)[placements[group[0]].position] for group in groups]
        small = [(g, b) for g, b in zip(groups, owners) if b and len(g) < b.smallest_segment and len(groups) > 1]
        if not (fallback and small):
            break
        for group, backend in small:
            for node in group:
                placements[node].fall_back(backend, f"a partition of {len(group)} is not worth its transfers")
    _require_placed(graph, backends, placements, fallback, on_host)
    partitions = []
    for chosen, part in zip(owners, _cut(graph, groups)):
        reasons = {node: placements[node].reasons for node in part.nodes}
        driven = [] if chosen else part.nodes
        regions = {node: [partition_graph(region, backends) for region in node.op.regions] for node in driven}
        partitions.append(Partition(chosen, part, reasons, regions))
    return partitions


def describe(partitions: Sequence[Partition]) -> Iterator[str]:
    """Lines that say what runs where, and why."""
    for number, partition in enumerate(partitions, 1):
        place = partition.backend.name if partition.backend else "the runtime"
        count = sum(1 for _ in partition.graph.walk())
        yield f"partition {number} on {place}: {count} node{'s' * (count != 1)}"
        yield from (f"  {origin} in {precision}: {reason}" for origin, precision, reason in partition.precisions)
        for node, reasons in partition.reasons.items():
            opaque = ", an opaque NumPy node" if isinstance(node.op, Opaque) else ""
            if reasons or opaque:
                yield f"  {node.origin}{opaque}" + "".join(f"; declined by {reason}" for reason in reasons)
            for region in partition.regions.get(node, ()):
                yield from ("    " + line for line in describe(region))


def _require_placed(
    graph: Graph,
    backends: Sequence[Backend],
    placements: dict[Node, _Placement],
    fallback: bool,
    on_host: Collection[Value],
) -> None:
    """Raise UnsupportedError for the nodes that no back end takes, or that leave the device although they may not."""
    host_values, problems = set(on_host), []
    for node, placement in placements.items():
        if not node.op.regions and all(value in host_values or value.constant is not None for value in node.inputs):
            host_values.update(node.outputs)
            allowed = placement.position < len(backends)
        else:
            allowed = placement.position == 0 or (
                fallback and (placement.position < len(backends) or bool(node.op.regions))
            )
        # Nodes without outputs only read or check sizes, which the host may always do.
        if not allowed and node.outputs:
            problems.append(f"{node.origin}, as {placement.reasons[0]}")
    if problems:
        advice = "" if fallback else ". Load with fallback=True to run them on the next back end"
        raise UnsupportedError(f"{backends[0].name} cannot run: {'; '.join(dict.fromkeys(problems))}{advice}")


def _group(nodes: Sequence[Node], positions: dict[Node, int]) -> list[list[Node]]:
    """Take all of one back end's nodes whose inputs are ready, then another's, and so on, which makes no cycle."""
    waiting: list[int] = []
    followers: dict[int, list[int]] = defaultdict(list)
    for index, needed in enumerate(_dependencies(nodes)):
        waiting.append(len(needed))
        for earlier in needed:
            followers[earlier].append(index)
    ready: dict[int, list[int]] = defaultdict(list)
    for index, node in enumerate(nodes):
        if not waiting[index]:
            ready[positions[node]].append(index)
    groups = []
    while candidates := [position for position, queue in ready.items() if queue]:
        # Fallbacks go first, so that the device then finds as much as possible ready.
        queue, group = ready[max(candidates)], []
        while queue:
            index = heapq.heappop(queue)
            group.append(nodes[index])
            for follower in followers[index]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready[positions[nodes[follower]]], follower)
        groups.append(group)
    return groups


def _dependencies(nodes: Sequence[Node]) -> list[set[int]]:
    """For each node, those that give its inputs and symbols, and the last check before it."""
    sources: dict[Value | Symbol, int] = {}
    last_check: set[int] = set()
    found = []
    for index, node in enumerate(nodes):
        needed: list[Value | Symbol] = [*node.inputs, *node.needs]
        found.append({sources[item] for item in needed if item in sources} | last_check)
        sources.update(dict.fromkeys([*node.outputs, *node.op.defines], index))
        if node.op.has_effect:
            last_check = {index}
    return found


def _cut(graph: Graph, groups: Sequence[list[Node]]) -> list[Graph]:
    """A graph for each group, which shares its values with the whole."""
    wanted: set[Value | Symbol] = {*graph.outputs, *graph.output_symbols}
    parts = []
    for group in reversed(groups):
        made = dict.fromkeys(value for node in group for value in node.outputs)
        used = (value for node in group for value in node.inputs)
        inputs = tuple(dict.fromkeys(value for value in used if value not in made and value.constant is None))
        exports = frozenset(symbol for node in group for symbol in node.op.defines if symbol in wanted)
        parts.append(Graph(inputs, group, tuple(value for value in made if value in wanted), exports=exports))
        wanted.update(inputs, *(node.needs for node in group))
    return parts[::-1]
