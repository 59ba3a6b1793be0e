"""From a lowered graph to a compiled plan. A start from the cache imports none of this."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from upcreek.engine.feed import show_shape
from upcreek.engine.plan import CompiledPlan, declared_signature
from upcreek.errors import InputError, ModelError, UnsupportedError, UpcreekError
from upcreek.frontends.source import ModelSource
from upcreek.ir import Array, Graph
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
    """Lower for the signature that the file declares. None if that needs real inputs.

    Declared shapes are only a guess, so an operator's refusal of a shape counts only once there are real inputs.
    What no input would help with raises UnsupportedError.
    """
    if (signature := declared_signature(source.summary.inputs)) is None:
        return None
    with suppress(InputError, RecursionError):
        try:
            return signature, source.lower(signature)
        except FeedNeeded:
            _look_for_unsupported(source, signature)
    return None


def _look_for_unsupported(source: ModelSource, signature: Signature) -> None:
    """Lower for made-up inputs, to reach the operators that come after the first one that needs real inputs.

    A refusal counts only if other sizes and values meet it too, and the smallest inputs do not lower either: an
    attribute may be computed from an input that is small enough to pin.
    """
    first = _refusal_of_made_up(source, signature, batch=1, side=64)
    if (
        isinstance(first, UnsupportedError)
        and str(first) == str(_refusal_of_made_up(source, signature, batch=2, side=96))
        and _refusal_of_made_up(source, signature, batch=1, side=1)
    ):
        raise UnsupportedError(str(first))


def _refusal_of_made_up(source: ModelSource, signature: Signature, *, batch: int, side: int) -> UpcreekError | None:
    """A dynamic first axis gets the size `batch`, and the others `side`. Every element is `batch`."""
    feed: list[Array] = []
    for dtype, declared, levels in signature.values():
        shape = [(side if axis else batch) if size is None else size for axis, size in enumerate(declared)]
        if math.prod(max(size, 1) for size in shape) * dtype.itemsize > TENSOR_BYTES.read().most or (
            levels and not shape
        ):
            return None
        feed.append(np.broadcast_to(np.array(batch, dtype), shape))
        feed += [np.array([0, 1 if level < levels - 1 else shape[0]], np.int64) for level in range(levels)]
    try:
        source.lower(signature, feed)
    except (InputError, ModelError, UnsupportedError) as error:
        return error.with_traceback(None)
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
        f"{name}: {type_.dtype}{show_shape(type_.shape)}"
        + f" with {type_.levels} level{'s' * (type_.levels > 1)} of offsets" * bool(type_.levels)
        for name, type_ in signature.items()
    )
    return [f"for {', '.join(types) or 'no inputs'}", *("  " + line for line in describe(partitions))]
