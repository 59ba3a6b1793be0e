"""From a lowered graph to a compiled plan. A start from the cache imports none of this."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from upcreek.engine.plan import CompiledPlan, declared_signature
from upcreek.errors import InputError
from upcreek.frontends.source import ModelSource
from upcreek.ir import Graph
from upcreek.ir.assumptions import FeedNeeded
from upcreek.ir.random_key import RANDOM_KEY
from upcreek.ir.signature import Lowered, Signature
from upcreek.limits import TENSOR_BYTES
from upcreek.passes import optimize
from upcreek.passes.gradient import differentiate
from upcreek.runtime import Backend
from upcreek.runtime.compiling import compile_graph
from upcreek.runtime.constants import ConstantPool
from upcreek.runtime.partition import Partition, describe, partition_graph
from upcreek.runtime.size_check import SizeCheck


def lower_declared(source: ModelSource) -> tuple[Signature, Lowered] | None:
    """None unless what the file declares is enough to go by.

    Declarations are only a guess, so an operator's refusal counts only once there are real inputs.
    """
    with suppress(FeedNeeded, InputError, RecursionError):
        if (signature := declared_signature(source.summary.inputs)) is not None:
            return signature, source.lower(signature)
    return None


def compile_plan(
    signature: Signature,
    lowered: Lowered,
    backends: Sequence[Backend],
    pool: ConstantPool,
    cotangents: Sequence[int] | None = None,
) -> CompiledPlan:
    """With `cotangents`, it takes one for each of those outputs after its inputs, and gives the inputs' gradients."""
    graph, levels = optimize(lowered.graph), lowered.output_levels
    size_check = SizeCheck(graph.nodes, lowered.assumptions.symbols)
    size_check.check_fixed(TENSOR_BYTES.read())
    if cotangents is not None:
        graph = optimize(differentiate(graph, [index + sum(levels[:index]) for index in cotangents]))
    partitions = partition_plan(graph, signature, backends)
    description = describe_plan(signature, partitions)
    compiled = compile_graph(graph, partitions, backends, pool)
    is_random = any(RANDOM_KEY in node.needs for node in graph.nodes)
    return CompiledPlan(
        signature, lowered.assumptions, size_check, levels, lowered.output_choices, compiled, description, is_random
    )


def partition_plan(graph: Graph, signature: Signature, backends: Sequence[Backend]) -> list[Partition]:
    """The graph's first inputs are those of the signature."""
    is_offsets = [position > 0 for type_ in signature.values() for position in range(1 + type_.levels)]
    offsets = [value for value, flag in zip(graph.inputs, is_offsets) if flag]
    return partition_graph(graph, backends, fallback=backends[0].options.fallback, on_host=offsets)


def describe_plan(signature: Signature, partitions: Sequence[Partition]) -> list[str]:
    types = (
        f"{name}: {type_.dtype}[{', '.join('?' if size is None else str(size) for size in type_.shape)}]"
        + f" with {type_.levels} level{'s' * (type_.levels > 1)} of offsets" * bool(type_.levels)
        for name, type_ in signature.items()
    )
    return [f"for {', '.join(types) or 'no inputs'}", *("  " + line for line in describe(partitions))]
