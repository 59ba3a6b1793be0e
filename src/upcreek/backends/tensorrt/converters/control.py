"""Branches, loops and checks. An engine cannot raise an error, so it outputs the number of the check that failed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek.backends.tensorrt.converters.table import converts, write
from upcreek.backends.tensorrt.network import Network, Tensor
from upcreek.ir import Graph, Node, same, same_shape
from upcreek.ir.sizes import margin
from upcreek.ops import Check, Control, Ensure, If, Sort, While


@converts(Ensure)
def ensure(n: Network, op: Ensure, node: Node) -> Tensor:
    x, valid = node.inputs
    misses = n.cast(n.unary("NOT", n[valid]), np.int32)
    worst = n.reduce("MAX", misses, range(valid.rank), keep=False) if valid.rank else misses
    _note_fault(n, node, n.binary("GREATER", worst, n.constant(0, np.int32)))
    return n[x]


@converts(Check)
def check(n: Network, op: Check, node: Node) -> list[Tensor]:
    fails = n.binary("LESS", n.scalar(margin(op.condition)), n.scalar(0))
    if n.in_region:  # an assertion would hold for a branch that is not taken too
        _note_fault(n, node, fails)
    else:
        n.layer("assertion", n.unary("NOT", fails), f"{node.origin}: {op.failure({})}")
    return []


def _note_fault(n: Network, node: Node, fails: Tensor) -> None:
    n.checks.append(node)
    zero = n.constant(0, np.int32)
    number = n.add("select", fails, n.constant(len(n.checks), np.int32), zero)
    n.fault = number if n.fault is None else n.add("select", n.binary("EQUAL", n.fault, zero), number, n.fault)


def _changes_sizes(node: Node) -> str | None:
    op = node.op
    assert isinstance(op, Control)
    inner = (part.op.defines for region in op.regions for part in region.nodes)
    results = (zip(reversed(region.outputs), reversed(node.outputs)) for region in op.regions)
    keeps_shapes = all(same_shape(a.shape, b.shape) for pairs in results for a, b in pairs)
    if op.fresh or any(inner) or any(region.defines for region in op.regions) or not keeps_shapes:
        return "TensorRT's loops and branches take no sizes that change in them"
    return None


def _breaks_builder(node: Node) -> str | None:
    """Branches on which the builder of TensorRT-RTX 1.7 fails, or ends the process with a segmentation fault.

    TensorRT 10 and 11 decline them too. Neither has been tried on them, a crash cannot be caught, and a declined
    branch still gives the right result: the host tests its condition, and its bodies run in TensorRT.
    """
    parts = [part for region in node.op.regions for part in region.walk()]
    if any(isinstance(part.op, Sort) for part in parts):
        return "TensorRT's builder may fail on a sort inside a branch"
    given = [size for value in node.inputs for size in value.shape]
    sizes = (size for part in parts for value in part.outputs for size in value.shape if not isinstance(size, int))
    if not all(any(same(size, other) for other in given) for size in sizes):
        return "TensorRT's builder may crash on a branch that computes new sizes"
    return None


def _faults(n: Network, op: Control) -> list[Tensor]:
    """The fault so far, to pass through the regions as one more value if they can add to it."""
    if not any(isinstance(node.op, Check | Ensure) for region in op.regions for node in region.walk()):
        return []
    return [n.constant(0, np.int32) if n.fault is None else n.fault]


def _write_region(n: Network, region: Graph, inputs: Sequence[Tensor], faults: Sequence[Tensor]) -> list[Tensor]:
    with n.region():
        if faults:
            (n.fault,) = faults
        results = [*write(n, region, inputs), *[n.fault] * len(faults)]
        return [n.add("identity", result) for result in results]


def _without_fault(n: Network, results: list[Tensor], faults: Sequence[Tensor]) -> list[Tensor]:
    if faults:
        n.fault = results.pop()
    return results


@converts(If, unless=[_changes_sizes, _breaks_builder])
def branch(n: Network, op: If, node: Node) -> list[Tensor]:
    (condition, *captures), scope, faults = node.inputs, n.scope("if_conditional"), _faults(n, op)
    n.layer("condition", n[condition], within=scope)
    inputs, inner = ([n.add("input", x, within=scope) for x in xs] for xs in ([n[x] for x in captures], faults))
    branches = [_write_region(n, region, inputs, inner) for region in op.regions]
    return _without_fault(n, [n.add("output", *pair, within=scope) for pair in zip(*branches)], faults)


@converts(While, unless=[_changes_sizes])
def loop(n: Network, op: While, node: Node) -> list[Tensor]:
    scope, faults, count = n.scope("loop"), _faults(n, op), 1 + len(node.outputs)
    starts, captures = ([n[x] for x in values] for values in (node.inputs[:count], node.inputs[count:]))
    recurrences = [n.layer("recurrence", start, within=scope) for start in (*starts, *faults)]
    again, *carried = (recurrence.get_output(0) for recurrence in recurrences)
    if faults:  # what follows a fault is of no use, and might never end
        again = n.binary("AND", again, n.binary("EQUAL", carried[-1], n.constant(0, np.int32)))
    n.layer("trip_limit", again, n.trt.TripLimit.WHILE, within=scope)
    results = _write_region(n, op.body, [*carried[: count - 1], *captures], carried[count - 1 :])
    for recurrence, result in zip(recurrences, results, strict=True):
        n.connect(recurrence, 1, result)
    lasts = [n.add("loop_output", x, n.trt.LoopOutput.LAST_VALUE, 0, within=scope) for x in carried]
    return _without_fault(n, lasts, faults)
