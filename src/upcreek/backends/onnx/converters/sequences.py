"""Operators on packed rows. Those that go step by step lay the sequences side by side, and pack the results again."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek.backends.onnx.converters.table import rewrites
from upcreek.backends.onnx.operators import emit, fill_rows, history
from upcreek.ir import Node, Size, Type, Value
from upcreek.ir.sizes import maximum
from upcreek.ops import ArgReduce, Builder, MatMul, Recurrent, Scatter, SegmentReduce, Viterbi
from upcreek.ops.indexing import INT64
from upcreek.ops.recurrent import GATES, Activation
from upcreek.ops.reduction import extreme
from upcreek.ops.segments import sequence_numbers
from upcreek.passes.affine import ADD, with_constant
from upcreek.passes.rewrite import Rewriter

_GATE_ORDER = {"rnn": (0,), "gru": (0, 1, 2), "lstm": (1, 3, 2, 0)}
"""Where each of ONNX's gates is among ours."""


class _Grid:
    """Sequences as [steps, lanes, ...], at least one of each. What is computed past a sequence's end is never read."""

    def __init__(self, g: Builder, offsets: Value, rows: Size, reverse: bool = False) -> None:
        self._g, self._offsets, self._rows, self._reverse = g, offsets, rows, reverse
        self.lanes = maximum(offsets.size - 1, 1)
        self._starts, self._ends = (self.fill_lanes(g.part(offsets, 0, first, offsets.size - 1)) for first in (0, 1))
        self.lengths = self._ends - self._starts
        (self.steps,) = g.sizes_of(g.maximum(g.reduce("max", self.lengths), 1), low=1)

    def fill_lanes(self, x: Value) -> Value:
        """From a row for each sequence, one for each lane."""
        return fill_rows(self._g, x, self.lanes)

    def spread(self, x: Value) -> Value:
        g, step = self._g, self._g.iota(self.steps, rank=2)
        rows = self._ends - 1 - step if self._reverse else self._starts + step
        return g.gather(fill_rows(g, x, self._rows + 1), g.clip(rows, 0, self._rows))

    def pack(self, grid: Value) -> Value:
        g = self._g
        lane, row = sequence_numbers(g, self._offsets, self._rows), g.iota(self._rows)
        step = g.gather(self._ends, lane) - 1 - row if self._reverse else row - g.gather(self._starts, lane)
        return g.gather(g.reshape(grid, (self.steps * self.lanes, *grid.shape[2:])), step * self.lanes + lane)


@rewrites(SegmentReduce)
def segment_reduce(g: Rewriter, op: SegmentReduce, node: Node) -> Value:
    x, offsets = node.inputs
    owners = sequence_numbers(g, offsets, x.shape[0])
    combine, neutral = (Scatter("add"), 0) if op.kind == "sum" else (Scatter("maximum"), extreme("max", x.dtype))
    return g.emit(combine, g.full(node.output.shape, neutral, x.dtype), owners, x)


@rewrites(Recurrent)
def recurrent_layer(g: Rewriter, op: Recurrent, node: Node) -> Sequence[Value] | None:
    """ONNX's layers give no cell state but the last, and OpenVINO's have neither peepholes nor other activations."""
    x, offsets, weight, *rest = node.inputs
    size, gates = weight.shape[0], GATES[op.cell]
    usual = (op.gate, op.candidate, op.output) == ("sigmoid", "tanh", "tanh") and not op.peepholes
    if not (usual and x.dtype == np.float32 and isinstance(size, int)) or any(map(g.is_needed, node.outputs[1:])):
        return None

    def reordered(matrix: Value) -> Value:
        """From [inputs, gates * size], ONNX's [1, gates * size, inputs]."""
        blocks = [g.part(matrix, 1, gate * size, size) for gate in _GATE_ORDER[op.cell]]
        if op.cell == "gru" and not op.update_keeps:
            blocks[0] = -blocks[0]  # sigmoid(-u) is 1 - sigmoid(u)
        return g.unsqueeze(g.transpose(g.concat(blocks, 1), [1, 0]), 0)

    source, projection, bias = _before_projection(g, x, gates * size)
    inner_bias = g.pad(rest[-1], [(2 * size, 0)]) if op.reset_after else g.full([gates * size], 0, x.dtype)
    biases = g.concat([g.squeeze(reordered(bias), 2), g.unsqueeze(inner_bias, 0)], 1)
    grid = _Grid(g, offsets, x.shape[0], op.reverse)
    initial = [g.unsqueeze(g.reshape(grid.fill_lanes(state), (grid.lanes, size)), 0) for state in rest[: op.states]]
    operands = [grid.spread(source), reordered(projection), reordered(weight), biases, None, *initial]
    settings = {"hidden_size": size} | ({"linear_before_reset": 1} if op.reset_after else {})
    hidden = emit(g, op.cell.upper(), Type(x.dtype, (grid.steps, 1, grid.lanes, size)), *operands, **settings)
    return [grid.pack(g.squeeze(hidden, 1))] * op.states


def _before_projection(g: Rewriter, x: Value, width: int) -> tuple[Value, Value, Value]:
    """`x` as `source @ projection + bias`, since ONNX's layers always project their input."""
    bias = g.full((1, width), 0, x.dtype)
    if (shift := with_constant(g.only_producer(x), ADD)) and shift.elements.shape == (1, width):
        x, bias = shift.x, shift.constant
    if (product := g.only_producer(x)) and isinstance(product.op, MatMul) and product.inputs[1].constant is not None:
        return product.inputs[0], product.inputs[1], bias
    return x, g.constant(np.eye(width), x.dtype), bias


@rewrites(Recurrent)
def recurrent_loop(g: Rewriter, op: Recurrent, node: Node) -> Sequence[Value]:
    x, offsets, weight, *rest = node.inputs
    size, grid = weight.shape[0], _Grid(g, offsets, x.shape[0], op.reverse)
    inputs = grid.spread(x)

    def activate(name: Activation, total: Value) -> Value:
        return total if name == "identity" else g.maximum(total, 0) if name == "relu" else g.apply(name, total)

    def rnn(trip: Value, hidden: Value) -> list[Value]:
        return [activate(op.candidate, g.gather(inputs, trip) + g.matmul(hidden, weight))]

    def gru(trip: Value, hidden: Value) -> list[Value]:
        gates, direct = g.split(g.gather(inputs, trip), 1, [2 * size, size])
        gate_weight, mix = g.split(weight, 1, [2 * size, size])
        update, reset = g.split(activate(op.gate, gates + g.matmul(hidden, gate_weight)), 1, [size, size])
        recalled = reset * (g.matmul(hidden, mix) + rest[-1]) if op.reset_after else g.matmul(reset * hidden, mix)
        candidate = activate(op.candidate, direct + recalled)
        chosen, other = (hidden, candidate) if op.update_keeps else (candidate, hidden)
        return [update * chosen + (1 - update) * other]

    def gate(total: Value, peephole: int, seen: Value) -> Value:
        return activate(op.gate, total + g.part(rest[-1], 0, peephole, 1) * seen if op.peepholes else total)

    def lstm(trip: Value, hidden: Value, state: Value) -> list[Value]:
        candidate, admit, forget, show = g.split(g.gather(inputs, trip) + g.matmul(hidden, weight), 1, [size] * 4)
        state = gate(forget, 1, state) * state + gate(admit, 0, state) * activate(op.candidate, candidate)
        return [gate(show, 2, state) * activate(op.output, state), state]

    initial = [g.reshape(grid.fill_lanes(state), (grid.lanes, size)) for state in rest[: op.states]]
    step = lstm if op.cell == "lstm" else gru if op.cell == "gru" else rnn
    return [grid.pack(states) for states in history(g, grid.steps, initial, step)]


@rewrites(Viterbi)
def viterbi(g: Rewriter, op: Viterbi, node: Node) -> Sequence[Value]:
    emissions, offsets, transitions, start, stop = node.inputs
    tags, grid = emissions.shape[1], _Grid(g, offsets, emissions.shape[0])
    scores, lengths = grid.spread(emissions), g.unsqueeze(grid.lengths, 1)

    def forwards(trip: Value, best: Value) -> list[Value]:
        reached = g.where(trip > 0, g.reduce("max", g.unsqueeze(best, 2) + transitions, [1]), start)
        return [g.where(trip < lengths, reached + g.gather(scores, trip), best)]

    (bests,) = history(g, grid.steps, [g.full((grid.lanes, tags), 0, emissions.dtype)], forwards)
    arrivals = g.transpose(transitions, [1, 0])

    def backwards(trip: Value, following: Value) -> list[Value]:
        step = grid.steps - 1 - trip
        totals = g.gather(bests, step) + g.where(step + 1 < lengths, g.gather(arrivals, following), stop)
        return [g.squeeze(g.emit(ArgReduce(1, "max"), totals), 1)]

    (path,) = history(g, grid.steps, [g.full([grid.lanes], 0, INT64)], backwards)
    totals = g.reduce("max", g.gather(bests, g.sizes(grid.steps - 1)) + stop, [1])
    return [grid.pack(g.flip(path, 0)), g.part(g.where(grid.lengths > 0, totals, 0), 0, 0, offsets.size - 1)]
