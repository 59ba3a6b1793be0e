"""Operators on packed rows, as loops whose trips depend on the offsets but whose sizes do not.

Each sequence is a lane. There is a spare row for each lane, which it reads and writes once its sequence has ended.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from upcreek.backends.tensorrt.converters.table import rewrites
from upcreek.ir import Graph, Node, Size, Value
from upcreek.ops import ArgReduce, Builder, Recurrent, Scatter, SegmentReduce, Viterbi
from upcreek.ops.indexing import INT64
from upcreek.ops.reduction import extreme
from upcreek.ops.regions import emit_while
from upcreek.ops.segments import sequence_numbers
from upcreek.passes.rewrite import Rewriter


def _repeat(
    g: Builder,
    counters: tuple[int, Callable[[Value], Value], Value],
    starts: Sequence[Value],
    step: Callable[..., Sequence[Value]],
) -> Sequence[Value]:
    """Carry values through `step(counter, *carried)`. The counter has a start, a successor and a limit."""
    start, advance, limit = counters
    counter, *carried = inputs = (Value(INT64, ()), *(Value(*value.type) for value in starts))
    with g.nested() as nodes:
        following = advance(counter)
        results = [g.reshape(result, value.shape) for result, value in zip(step(counter, *carried), starts)]
        body = Graph(inputs, nodes, (following < limit, following, *results))
    first = g.constant(start, INT64)
    return emit_while(g, [first < limit, first, *starts], body, [value.shape for value in inputs], ())[1:]


class _Lanes:
    def __init__(self, g: Builder, offsets: Value, rows: Size) -> None:
        self._g, self._rows, self.count = g, rows, offsets.size - 1
        self.starts, self.ends = (g.part(offsets, 0, first, self.count) for first in (0, 1))
        self.lengths = self.ends - self.starts
        self.longest = g.reduce("max", self.lengths)

    def with_spares(self, x: Value, value: float = 0) -> Value:
        return self._g.pad(x, [(0, self.count), *[(0, 0)] * (x.rank - 1)], value)

    def without_spares(self, x: Value) -> Value:
        return self._g.part(x, 0, 0, self._rows)

    def rows_at(self, step: Value | int, *, reverse: bool = False) -> Value:
        rows = self.ends - 1 - step if reverse else self.starts + step
        return self._g.where(self.lengths > step, rows, self._g.iota(self.count) + self._rows)

    def each_step(self, starts: Sequence[Value], step: Callable[..., Sequence[Value]]) -> Sequence[Value]:
        return _repeat(self._g, (0, lambda trip: trip + 1, self.longest), starts, step)


@rewrites(SegmentReduce)
def segment_reduce(g: Rewriter, op: SegmentReduce, node: Node) -> Value:
    """Each row takes in the one `reach` further on in its sequence, and the reach doubles, so few trips are needed."""
    (x, offsets), rows = node.inputs, node.inputs[0].shape[0]
    lanes, neutral = _Lanes(g, offsets, rows), 0 if op.kind == "sum" else extreme("max", x.dtype)
    ends = g.gather(lanes.ends, sequence_numbers(g, offsets, rows))

    def pick(totals: Value, places: Value, valid: Value) -> Value:
        padded = g.pad(totals, [(0, 1), *[(0, 0)] * (x.rank - 1)], neutral)
        return g.gather(padded, g.where(valid, places, rows))

    def step(reach: Value, totals: Value) -> list[Value]:
        places = g.iota(rows) + reach
        return [g.apply("add" if op.kind == "sum" else "maximum", totals, pick(totals, places, places < ends))]

    (totals,) = _repeat(g, (1, lambda reach: reach * 2, lanes.longest), [x], step)
    return pick(totals, lanes.starts, lanes.lengths > 0)


@rewrites(Recurrent)
def recurrent(g: Rewriter, op: Recurrent, node: Node) -> Sequence[Value]:
    x, offsets, weight, *rest = node.inputs
    lanes, size = _Lanes(g, offsets, x.shape[0]), weight.shape[0]
    inputs, parameters = lanes.with_spares(x), rest[op.states :]

    def step(trip: Value, *carried: Value) -> list[Value]:
        rows = lanes.rows_at(trip, reverse=op.reverse)
        states = op.step(g, g.gather(inputs, rows), weight, *carried[: op.states], *parameters)
        return [*states, *(g.emit(Scatter(), kept, rows, new) for kept, new in zip(carried[op.states :], states))]

    initial = [g.reshape(state, (lanes.count, size)) for state in rest[: op.states]]
    wanted = op.states if g.is_needed(node.outputs[-1]) else 1
    histories = lanes.each_step([*initial, *[g.full((inputs.shape[0], size), 0, x.dtype)] * wanted], step)
    return [lanes.without_spares(histories[position]) for position in (op.states, -1)][: op.states]


@rewrites(Viterbi)
def viterbi(g: Rewriter, op: Viterbi, node: Node) -> Sequence[Value]:
    emissions, offsets, transitions, start, stop = node.inputs
    lanes, arrivals = _Lanes(g, offsets, emissions.shape[0]), g.transpose(transitions, [1, 0])
    scores = lanes.with_spares(emissions)

    def forwards(trip: Value, best: Value, bests: Value) -> list[Value]:
        rows = lanes.rows_at(trip)
        reached = g.where(trip > 0, g.reduce("max", g.unsqueeze(best, 2) + transitions, [1]), start)
        best = reached + g.gather(scores, rows)
        return [best, g.emit(Scatter(), bests, rows, best)]

    _, bests = lanes.each_step([g.full((lanes.count, scores.shape[1]), 0, scores.dtype), scores], forwards)

    def backwards(trip: Value, following: Value, path: Value) -> list[Value]:
        rows = lanes.rows_at(trip, reverse=True)
        totals = g.gather(bests, rows) + g.where(trip > 0, g.gather(arrivals, following), stop)
        tags = g.squeeze(g.emit(ArgReduce(1, "max"), totals), 1)
        return [tags, g.emit(Scatter(), path, rows, tags)]

    _, path = lanes.each_step([g.full([size], 0, INT64) for size in (lanes.count, scores.shape[0])], backwards)
    totals = g.reduce("max", g.gather(bests, lanes.rows_at(0, reverse=True)) + stop, [1])
    return [lanes.without_spares(path), g.where(lanes.lengths > 0, totals, 0)]
