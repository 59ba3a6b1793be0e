"""Rules that simplify loops and branches: constant conditions, unused results and captures, and loop invariants.

A rule opens the regions, so that their nodes use outer values directly, changes them, and encloses them again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from upcreek import ops
from upcreek.ir import Graph, Node, Symbol, Value, same_shape
from upcreek.ir.graph import lone_symbols
from upcreek.ir.op import sizes_in
from upcreek.ir.sizes import as_symbol, symbols_of
from upcreek.ops import Control, If, While
from upcreek.ops.captures import emit_if, emit_while, substitute
from upcreek.ops.regions import equal_values
from upcreek.passes.rewrite import Rewriter, Rules, remove_dead

# Whatever their inputs hold, these raise no error, so they may run for a loop that then has no iterations.
_NEVER_FAIL = (
    *(ops.Sizes, ops.Iota, ops.Cast, ops.Reshape, ops.Transpose, ops.Expand, ops.Slice, ops.UpdateSlice, ops.Concat),
    *(ops.Pad, ops.MatMul, ops.Conv, ops.ConvTranspose, ops.Pool, ops.AdaptivePool, ops.Resize, ops.Reduce),
    *(ops.ArgReduce, ops.Cumsum, ops.Normalize, ops.Softmax, ops.Sort, ops.SearchSorted),
)


def fold_constant_condition(g: Rewriter, node: Node) -> Sequence[Value] | None:
    """A branch on a constant becomes one of its regions, and a loop that never starts is removed."""
    op, condition = node.op, node.inputs[0].constant
    assert isinstance(op, Control)
    if condition is None or (isinstance(op, While) and condition):
        return None
    results = node.inputs[1 : 1 + len(node.outputs)]
    if isinstance(op, If):
        taken = _open(node)[0 if condition else 1]
        g.nodes += taken.nodes
        results = taken.outputs
    # Later nodes still refer to the sizes that the operator would have defined.
    sizes = {as_symbol(old): new for shape, value in zip(op.shapes, results) for old, new in zip(shape, value.shape)}
    if op.fresh:
        g.emit_all(ops.ReadSizes(op.fresh), g.sizes([sizes[symbol] for symbol in op.fresh]))
    return [g.reshape(value, shape) for value, shape in zip(results, op.shapes)]


def trim_captures(g: Rewriter, node: Node) -> Sequence[Value] | None:
    """Capture nothing twice, nothing unused, and no constant or size: those go inside, where they can fold."""
    captures = _captures(node)
    used = {value for region in node.op.regions for value in region.uses()}
    inner = zip(*(region.inputs[len(region.inputs) - len(captures) :] for region in node.op.regions))
    wanted = {value for value, names in zip(captures, inner) if value.known is None and not used.isdisjoint(names)}
    if len(wanted) == len(captures):
        return None
    return _emit(g, node, _open(node), range(len(node.outputs)))


def drop_unused_results(g: Rewriter, node: Node) -> Sequence[Value] | None:
    """Remove the results, and the loop-carried values, that nothing needs."""
    op = node.op
    assert isinstance(op, Control)
    kept = {index for index, value in enumerate(node.outputs) if g.is_needed(value)}
    if not kept and node.outputs and op.has_effect:
        kept.add(0)
    _keep_definers(kept, node.outputs, [symbol for symbol in op.fresh if g.is_needed(symbol)])
    if isinstance(op, While):
        _keep_what_iterations_need(kept, op.body, len(node.outputs))
    return None if len(kept) == len(node.outputs) else _emit(g, node, _open(node), sorted(kept))


def _keep_what_iterations_need(kept: set[int], body: Graph, count: int) -> None:
    while True:
        before = len(kept)
        iteration = remove_dead(Graph((), body.nodes, (body.outputs[0], *(body.outputs[1 + index] for index in kept))))
        used = iteration.uses()
        kept.update(index for index in range(count) if body.inputs[index] in used)
        _keep_definers(
            kept, body.inputs[:count], [symbol for symbol in body.defines if symbol in iteration.free_symbols]
        )
        if len(kept) == before:
            return


def _keep_definers(kept: set[int], values: Sequence[Value], symbols: Sequence[Symbol]) -> None:
    """Keep, for each symbol, one of the values from whose shapes it is read."""
    for symbol in symbols:
        definers = [index for index, value in enumerate(values) if symbol in lone_symbols(value)]
        if kept.isdisjoint(definers):
            kept.add(definers[0])


def stop_carrying_constants(g: Rewriter, node: Node) -> Sequence[Value] | None:
    """A loop-carried value that no iteration changes becomes a capture."""
    assert isinstance(node.op, While)
    body, starts = node.op.body, node.inputs[1:]
    outer = dict(zip(body.inputs[len(node.outputs) :], _captures(node)))
    unchanged = {
        entering: start
        for entering, leaving, start in zip(body.inputs, body.outputs[1:], starts)
        if (leaving is entering or equal_values(outer.get(leaving, leaving), start))
        and set(lone_symbols(entering)).isdisjoint(body.defines)
    }
    if not unchanged:
        return None
    kept = [index for index in range(len(node.outputs)) if body.inputs[index] not in unchanged]
    _open(node)
    substitute(body, unchanged)
    return _emit(g, node, [body], kept)


def carry_duplicates_once(g: Rewriter, node: Node) -> Sequence[Value] | None:
    """Loop-carried values that start alike and leave each iteration alike are one. A second costs a copy each time."""
    assert isinstance(node.op, While)
    body = node.op.body
    firsts: dict[tuple[Value, Value], int] = {}
    duplicates = {}
    for index, ends in enumerate(zip(node.inputs[1:], body.outputs[1:])):
        first = firsts.setdefault(ends, index)
        if first != index and all(same_shape(x[first].shape, x[index].shape) for x in (body.inputs, node.outputs)):
            duplicates[index] = first
    if not duplicates:
        return None
    _open(node)
    substitute(body, {body.inputs[index]: body.inputs[first] for index, first in duplicates.items()})
    results = _emit(g, node, [body], [index for index in range(len(node.outputs)) if index not in duplicates])
    return [results[duplicates.get(index, index)] for index in range(len(results))]


def hoist_invariants(g: Rewriter, node: Node) -> Sequence[Value] | None:
    """Compute once, before the loop, what is the same in every iteration."""
    assert isinstance(node.op, While)
    body, is_sure_to_run = node.op.body, node.inputs[0].constant is not None
    varying: set[Value | Symbol] = {*body.inputs[: len(node.outputs)], *body.defines}
    unchecked: set[Symbol] = set()
    hoisted, staying = [], []
    for inner in body.nodes:
        is_invariant = varying.isdisjoint(inner.inputs) and varying.isdisjoint(inner.needs)
        if is_invariant and unchecked.isdisjoint(inner.needs) and (is_sure_to_run or _never_fails(inner)):
            hoisted.append(inner)
            continue
        staying.append(inner)
        varying.update(inner.outputs, inner.op.defines)
        # Later nodes take for granted what a check says of outer sizes, even if its message names sizes that vary.
        if isinstance(inner.op, ops.Check):
            tested = symbols_of(sizes_in(inner.op.condition))
            unchecked.update(tested if varying.isdisjoint(tested) else ())
        elif is_invariant and inner.op.has_effect:
            unchecked |= inner.needs
    if all(isinstance(inner.op, ops.Sizes) for inner in hoisted):
        return None
    _open(node)
    g.nodes += hoisted
    body.nodes = staying
    return _emit(g, node, [body], range(len(node.outputs)))


def _never_fails(node: Node) -> bool:
    if isinstance(node.op, ops.Elementwise):
        return node.op.function not in ("floor_divide", "remainder") or node.output.dtype.kind == "f"
    return isinstance(node.op, _NEVER_FAIL)


def _captures(node: Node) -> Sequence[Value]:
    return node.inputs[1 + len(node.outputs) if isinstance(node.op, While) else 1 :]


def _open(node: Node) -> Sequence[Graph]:
    """Make the node's regions use outer values directly. The node is of no use afterwards."""
    captures = _captures(node)
    for region in node.op.regions:
        own = len(region.inputs) - len(captures)
        substitute(region, dict(zip(region.inputs[own:], captures)))
        region.inputs = region.inputs[:own]
    return node.op.regions


def _emit(g: Rewriter, node: Node, regions: Sequence[Graph], kept: Sequence[int]) -> list[Value]:
    """The node again, from open regions, with only some of its results. A loop's others stay as they began."""
    op, (condition, *operands) = node.op, node.inputs
    assert isinstance(op, Control)
    shapes = [op.shapes[index] for index in kept]
    fresh = [symbol for symbol in lone_symbols(*(node.outputs[index] for index in kept)) if symbol in op.fresh]
    if isinstance(op, If):
        then, otherwise = (
            replace(branch, outputs=tuple(branch.outputs[index] for index in kept)) for branch in regions
        )
        outputs = emit_if(g, condition, remove_dead(then), remove_dead(otherwise), shapes, fresh)
        operands = [condition] * len(node.outputs)  # for results that nothing uses
    else:
        (body,) = regions
        inputs = tuple(body.inputs[index] for index in kept)
        results = (body.outputs[0], *(body.outputs[1 + index] for index in kept))
        defines = tuple(symbol for symbol in body.defines if symbol in lone_symbols(*inputs))
        starts = [condition, *(operands[index] for index in kept)]
        outputs = emit_while(g, starts, remove_dead(Graph(inputs, body.nodes, results, defines)), shapes, fresh)
    replaced = dict(zip(kept, outputs))
    return [replaced.get(index, operands[index]) for index in range(len(node.outputs))]


RULES: Rules = {
    If: [fold_constant_condition, drop_unused_results, trim_captures],
    While: [
        fold_constant_condition,
        drop_unused_results,
        stop_carrying_constants,
        carry_duplicates_once,
        trim_captures,
        hoist_invariants,
    ],
}
