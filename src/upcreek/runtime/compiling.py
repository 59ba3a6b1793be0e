"""Compiles each partition of a graph with its back end."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.ir import Graph
from upcreek.ops import Control
from upcreek.runtime.constants import ConstantPool
from upcreek.runtime.contract import Backend
from upcreek.runtime.executor import CompiledControl, CompiledGraph, CompiledPartition, Executor
from upcreek.runtime.partition import Partition, partition_graph


def compile_graph(
    graph: Graph, partitions: Sequence[Partition], backends: Sequence[Backend], pool: ConstantPool
) -> CompiledGraph:
    parts: list[CompiledPartition | CompiledControl] = []
    for partition in partitions:
        part = partition.graph
        if backend := partition.backend:
            artifact = backend.compile(part.copy(), pool)
            parts.append(CompiledPartition(part.inputs, part.outputs, backends.index(backend), artifact))
        for node, inner in partition.regions.items():
            assert isinstance(node.op, Control)
            regions = [compile_graph(*region, backends, pool) for region in zip(node.op.regions, inner)]
            pool.share_values(node.inputs)
            parts.append(CompiledControl(node.inputs, node.outputs, node.op.map_regions(_border), regions))
    pool.share_values(graph.outputs)
    return CompiledGraph(_border(graph), parts)


def build_executor(graph: Graph, backends: Sequence[Backend], *, fallback: bool = True) -> Executor:
    """Partition, compile and load a graph that shares its constants with no other."""
    partitions = partition_graph(graph, backends, fallback=fallback)
    return Executor.load(compile_graph(graph, partitions, backends, ConstantPool()), backends)


def _border(graph: Graph) -> Graph:
    return Graph(graph.inputs, [], graph.outputs, graph.defines)
