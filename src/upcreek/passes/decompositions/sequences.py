"""Operators on ragged sequences, whose rows are packed end to end and delimited by offsets.

Recurrent layers and Viterbi decoding step through all sequences at once. Runtimes differ in which loops they can
express, so each back end supplies its own `SequenceLoop`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from upcreek.ir import Node, Size, Value
from upcreek.ops import (
    ArgReduce,
    Builder,
    Recurrent,
    Scatter,
    SegmentReduce,
    Viterbi,
)
from upcreek.ops.indexing import INT64
from upcreek.ops.reduction import extreme
from upcreek.ops.segments import sequence_numbers
from upcreek.passes.rewrite import Rewriter

Step = Callable[..., Sequence[Value]]
"""`step(trip, x, *states)` gives the next states. `x` and each state have a row for each sequence."""


class SequenceLoop:
    """Loops over a batch of sequences. The batch may be padded with empty sequences, up to `batch_size`."""

    def __init__(self, g: Builder, offsets: Value, rows: Size, batch_size: Size | None = None) -> None:
        self.g, self.offsets, self.rows, self.sequences = g, offsets, rows, offsets.size - 1
        self.batch_size = self.sequences if batch_size is None else batch_size
        self.starts = self.pad_batch(g.part(offsets, 0, 0, self.sequences))
        self.ends = self.pad_batch(g.part(offsets, 0, 1, self.sequences))
        self.lengths = self.ends - self.starts

    def pad_batch(self, x: Value) -> Value:
        """From a row for each sequence, `batch_size` rows."""
        return pad_rows(self.g, x, self.batch_size)

    def scan(self, x: Value, initial: Sequence[Value], step: Step, *, reverse: bool, kept: int = 1) -> list[Value]:
        """Carry states along the packed rows `x`. Gives, packed likewise, the first `kept` states after each row.

        A sequence that has ended may go on being stepped, but those states are never read.
        """
        raise NotImplementedError


def pad_rows(g: Builder, x: Value, count: Size) -> Value:
    """`x` with rows of zeros after it, up to `count` rows."""
    return g.reshape(g.pad(x, [(0, count - x.shape[0]), *[(0, 0)] * (x.rank - 1)]), (count, *x.shape[1:]))


LoopMaker = Callable[[Builder, Value, Size], SequenceLoop]
"""Takes the builder, the offsets and the number of rows."""


def recurrent(g: Rewriter, op: Recurrent, node: Node, make_loop: LoopMaker) -> Sequence[Value]:
    x, offsets, weight, *rest = node.inputs
    loop, parameters = make_loop(g, offsets, x.shape[0]), rest[op.states :]
    initial = [g.reshape(loop.pad_batch(state), (loop.batch_size, weight.shape[0])) for state in rest[: op.states]]

    def step(trip: Value, row: Value, *states: Value) -> list[Value]:
        return op.step(g, row, weight, *states, *parameters)

    kept = op.states if g.is_needed(node.outputs[-1]) else 1
    outputs = loop.scan(x, initial, step, reverse=op.reverse, kept=kept)
    return outputs if kept == op.states else outputs * op.states  # a copy fills the place of an unused cell state


def viterbi(g: Rewriter, op: Viterbi, node: Node, make_loop: LoopMaker) -> Sequence[Value]:
    """A forward scan finds the best score of a path to each row and tag. A backward scan then picks the tags."""
    emissions, offsets, transitions, start, stop = node.inputs
    rows, tags = emissions.shape
    loop, arrivals = make_loop(g, offsets, rows), g.transpose(transitions, [1, 0])

    def forward(trip: Value, emission: Value, best: Value) -> list[Value]:
        reached = g.where(trip > 0, g.reduce("max", g.unsqueeze(best, 2) + transitions, [1]), start)
        return [reached + emission]

    def backward(trip: Value, best: Value, next_tag: Value) -> list[Value]:
        totals = best + g.where(trip > 0, g.gather(arrivals, next_tag), stop)
        return [g.squeeze(g.emit(ArgReduce(1, "max"), totals), 1)]

    (bests,) = loop.scan(emissions, [g.full((loop.batch_size, tags), 0, emissions.dtype)], forward, reverse=False)
    (path,) = loop.scan(bests, [g.full([loop.batch_size], 0, INT64)], backward, reverse=True)
    # An empty sequence has no last row, so it reads an added one.
    last = g.gather(pad_rows(g, bests, rows + 1), g.where(loop.lengths > 0, loop.ends - 1, rows))
    scores = g.where(loop.lengths > 0, g.reduce("max", last + stop, [1]), 0)
    return [path, g.part(scores, 0, 0, loop.sequences)]


def scatter_segments(g: Rewriter, op: SegmentReduce, node: Node) -> Value:
    """Scatter each row into its sequence's result. The offsets are not checked."""
    x, offsets = node.inputs
    scatter, neutral = (Scatter("add"), 0) if op.kind == "sum" else (Scatter("maximum"), extreme("max", x.dtype))
    return g.emit(scatter, g.full(node.output.shape, neutral, x.dtype), sequence_numbers(g, offsets, x.shape[0]), x)
