"""Reverse-mode differentiation: builds the backward graph from each operator's `gradient`."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.errors import UnsupportedError
from upcreek.ir import Graph, Node, Value
from upcreek.ir.graph import lone_symbols
from upcreek.ir.sizes import maximum, symbol
from upcreek.ops import Builder, Check, If, Recurrent
from upcreek.ops.pull_back import Cotangents, pull_back
from upcreek.ops.regions import State, loop
from upcreek.ops.segments import sequence_numbers
from upcreek.passes.rewrite import remove_dead


def differentiate(graph: Graph, chosen: Sequence[int]) -> Graph:
    """A new graph that gives the gradient of each float input. `graph` does not change.

    It takes the inputs of `graph`, then a cotangent for each output whose position is `chosen`. An output's size may
    depend on data, so the graph itself checks the cotangents' sizes.
    """
    forward = graph.copy()
    outputs = [forward.outputs[position] for position in chosen]
    cotangents = [Value(output.dtype, tuple(symbol() for _ in output.shape), name="cotangent") for output in outputs]
    with Builder() as g:
        g.origins = ("cotangents",)
        for output, cotangent in zip(outputs, cotangents):
            for have, want in zip(cotangent.shape, output.shape):
                complaint = "one has the shape {}, but its output has {}"
                g.emit_all(Check(have == want, complaint, (cotangent.shape, output.shape)))
        sources = [value for value in forward.inputs if value.dtype.kind == "f"]
        gradients = pull_back(g, forward.nodes, sources, zip(outputs, cotangents), _through_node)
    inputs = (*forward.inputs, *cotangents)
    return remove_dead(Graph(inputs, [*forward.nodes, *g.nodes], tuple(gradients), lone_symbols(*inputs)))


def _through_node(g: Builder, node: Node, cotangents: Cotangents, active: set[Value]) -> Cotangents:
    if isinstance(node.op, If):
        return _through_branches(g, node, node.op, cotangents, active)
    if isinstance(node.op, Recurrent):
        return _through_time(g, node, node.op, cotangents, active)
    return _through_operator(g, node, cotangents)


def _through_operator(g: Builder, node: Node, cotangents: Cotangents) -> Cotangents:
    try:
        if any(value.dtype.kind == "c" for value in node.outputs):
            raise UnsupportedError(f"{node.origin} has no gradient for complex numbers")
        return node.op.gradient(g, node, *cotangents)
    except UnsupportedError as error:
        raise UnsupportedError(f"{error}. Give None as the cotangent of each output that depends on it") from None


def _through_branches(g: Builder, node: Node, op: If, cotangents: Cotangents, active: set[Value]) -> Cotangents:
    """Another `If` on the same condition, whose branches compute their own values again and then go backwards."""
    condition, *captures = node.inputs
    wanted = [position for position, capture in enumerate(captures) if capture in active]
    given = {position: cotangent for position, cotangent in enumerate(cotangents) if cotangent is not None}

    def backwards(region: Graph) -> Graph:
        branch = region.copy()
        seeds = [Value(*cotangent.type) for cotangent in given.values()]
        with Builder() as inner:
            inner.origins = g.origins
            sources = [branch.inputs[position] for position in wanted]
            arriving = zip((branch.outputs[i] for i in given), seeds)
            results = pull_back(inner, branch.nodes, sources, arriving, _through_node)
        nodes = [*branch.nodes, *inner.nodes]
        return remove_dead(Graph((*branch.inputs, *seeds), nodes, tuple(results), branch.defines))

    shapes = tuple(captures[position].shape for position in wanted)
    backward = If(shapes, (), backwards(op.then), backwards(op.otherwise))
    results = dict(zip(wanted, g.emit_all(backward, condition, *captures, *given.values())))
    return [None, *map(results.get, range(len(captures)))]


def _through_time(g: Builder, node: Node, op: Recurrent, cotangents: Cotangents, active: set[Value]) -> Cotangents:
    """A loop from the last step to the first, which takes each step again from the states that the layer gave.

    A sequence that has ended reads a spare row of zeros, so that nothing flows through it.
    """
    x, offsets, weight, *rest = node.inputs
    initial, parameters = rest[: op.states], rest[op.states :]
    count, origins = offsets.shape[0] - 1, g.origins
    starts, ends = g.part(offsets, 0, 0, count), g.part(offsets, 0, 1, count)
    steps = maximum(g.sizes_of(g.reduce("max", ends - starts))[0], 0)
    firsts, direction = (ends - 1, -1) if op.reverse else (starts, 1)
    spare = [(0, 1), (0, 0)]
    inputs, seeds = g.pad(x, spare), [cotangent and g.pad(cotangent, spare) for cotangent in cotangents]
    histories = [g.concat(pair, 0) for pair in zip(initial, node.outputs)]
    shared = [value for value in (weight, *parameters) if value in active]

    def step_back(state: State) -> tuple[Value, State]:
        (time,) = g.sizes_of(state["time"])
        running = ends - starts > time
        rows = g.where(running, firsts + direction * time, x.shape[0])
        earlier = g.where(running & (state["time"] > 0), rows - direction + count, g.iota(count))
        own = [g.gather(inputs, rows), *(g.gather(history, earlier) for history in histories)]
        arriving = [state[i] + g.gather(seed, rows) if seed else state[i] for i, seed in enumerate(seeds)]
        g.origins = node.origins
        with g.nested() as nodes:
            advanced = op.step(g, own[0], weight, *own[1:], *parameters)
        g.nodes += nodes
        of_x, *others = pull_back(g, nodes, [*own, *shared], zip(advanced, arriving), _through_node)
        g.origins = origins
        return state["time"] > 0, {
            "time": state["time"] - 1,
            "x": g.update(state["x"], g.unsqueeze(of_x, 0), 0, time),
            **dict(enumerate(others[: op.states])),
            **{value: state[value] + share for value, share in zip(shared, others[op.states :])},
        }

    totals = {key: g.full(value.shape, 0, x.dtype) for key, value in (*enumerate(initial), *zip(shared, shared))}
    start = {"time": g.sizes(steps - 1), "x": g.full((steps, count, x.shape[1]), 0, x.dtype), **totals}
    last = loop(g, start["time"] >= 0, start, step_back)
    owners = sequence_numbers(g, offsets, x.shape[0])
    times = (g.iota(x.shape[0]) - g.gather(firsts, owners)) * direction
    states = (last[i] for i in range(op.states))
    return [g.gather_nd(last["x"], [times, owners]), None, last.get(weight), *states, *map(last.get, parameters)]
