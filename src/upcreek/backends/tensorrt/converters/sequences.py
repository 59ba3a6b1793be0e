"""Operators on ragged sequences, as loops whose trip counts depend on the offsets but whose sizes do not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from upcreek.backends.tensorrt.converters.table import rewrites
from upcreek.ir import Graph, Node, Value
from upcreek.ops import Builder, Recurrent, Scatter, SegmentReduce, Viterbi
from upcreek.ops.captures import emit_while
from upcreek.ops.indexing import INT64
from upcreek.ops.reduction import extreme
from upcreek.ops.segments import sequence_numbers
from upcreek.passes.decompositions.sequences import SequenceLoop, Step, pad_rows, recurrent, viterbi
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


class _PackedLoop(SequenceLoop):
    """Each trip gathers a row of every sequence, and scatters its results.

    Every sequence has a spare row after the packed ones, which it reads and writes once it has ended.
    """

    def scan(self, x: Value, initial: Sequence[Value], step: Step, *, reverse: bool, kept: int = 1) -> list[Value]:
        g, with_spares, count = self.g, self.rows + self.batch_size, len(initial)
        inputs = pad_rows(g, x, with_spares)

        def body(trip: Value, *carried: Value) -> list[Value]:
            rows = self.ends - 1 - trip if reverse else self.starts + trip
            rows = g.where(self.lengths > trip, rows, g.iota(self.batch_size) + self.rows)
            states = step(trip, g.gather(inputs, rows), *carried[:count])
            return [*states, *(g.emit(Scatter(), output, rows, new) for output, new in zip(carried[count:], states))]

        outputs = [g.full((with_spares, *state.shape[1:]), 0, state.dtype) for state in initial[:kept]]
        results = _repeat(g, (0, lambda trip: trip + 1, g.reduce("max", self.lengths)), [*initial, *outputs], body)
        return [g.part(output, 0, 0, self.rows) for output in results[count:]]


rewrites(Recurrent)(partial(recurrent, make_loop=_PackedLoop))
rewrites(Viterbi)(partial(viterbi, make_loop=_PackedLoop))


@rewrites(SegmentReduce)
def segment_reduce(g: Rewriter, op: SegmentReduce, node: Node) -> Value:
    """A parallel suffix scan: each row adds the one `reach` after it in its sequence, and `reach` doubles each trip."""
    (x, offsets), rows = node.inputs, node.inputs[0].shape[0]
    batch, neutral = SequenceLoop(g, offsets, rows), 0 if op.kind == "sum" else extreme("max", x.dtype)
    ends = g.gather(batch.ends, sequence_numbers(g, offsets, rows))

    def pick(totals: Value, places: Value, valid: Value) -> Value:
        padded = g.pad(totals, [(0, 1), *[(0, 0)] * (x.rank - 1)], neutral)
        return g.gather(padded, g.where(valid, places, rows))

    def step(reach: Value, totals: Value) -> list[Value]:
        places = g.iota(rows) + reach
        return [g.apply("add" if op.kind == "sum" else "maximum", totals, pick(totals, places, places < ends))]

    (totals,) = _repeat(g, (1, lambda reach: reach * 2, g.reduce("max", batch.lengths)), [x], step)
    return pick(totals, batch.starts, batch.lengths > 0)
