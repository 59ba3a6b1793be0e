"""Operators on ragged sequences. Those that loop pad the sequences to one length, and pack the results again."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from upcreek.backends.onnx.converters.table import rewrites
from upcreek.backends.onnx.operators import emit, history
from upcreek.ir import Node, Size, Type, Value
from upcreek.ir.sizes import maximum
from upcreek.ops import Builder, MatMul, Recurrent, SegmentReduce, Viterbi
from upcreek.ops.recurrent import GATES
from upcreek.ops.segments import sequence_numbers
from upcreek.passes.affine import ADD, with_constant
from upcreek.passes.decompositions.sequences import SequenceLoop, Step, pad_rows, recurrent, scatter_segments, viterbi
from upcreek.passes.rewrite import Rewriter

_GATE_ORDER = {"rnn": (0,), "gru": (0, 1, 2), "lstm": (1, 3, 2, 0)}
"""Where each of ONNX's gates is among ours."""


class _PaddedLoop(SequenceLoop):
    """Sequences as [steps, batch, ...]. Both sizes are at least 1, as runtimes refuse many empty tensors."""

    def __init__(self, g: Builder, offsets: Value, rows: Size) -> None:
        super().__init__(g, offsets, rows, maximum(offsets.size - 1, 1))
        (self.steps,) = g.sizes_of(g.maximum(g.reduce("max", self.lengths), 1), low=1)

    def unpack(self, x: Value, reverse: bool) -> Value:
        g, step = self.g, self.g.iota(self.steps, rank=2)
        rows = self.ends - 1 - step if reverse else self.starts + step
        return g.gather(pad_rows(g, x, self.rows + 1), g.clip(rows, 0, self.rows))

    def pack(self, padded: Value, reverse: bool) -> Value:
        g = self.g
        sequence, row = sequence_numbers(g, self.offsets, self.rows), g.iota(self.rows)
        step = g.gather(self.ends, sequence) - 1 - row if reverse else row - g.gather(self.starts, sequence)
        flat = g.reshape(padded, (self.steps * self.batch_size, *padded.shape[2:]))
        return g.gather(flat, step * self.batch_size + sequence)

    def scan(self, x: Value, initial: Sequence[Value], step: Step, *, reverse: bool, kept: int = 1) -> list[Value]:
        padded = self.unpack(x, reverse)

        def body(trip: Value, *states: Value) -> Sequence[Value]:
            return step(trip, self.g.gather(padded, trip), *states)

        return [self.pack(states, reverse) for states in history(self.g, self.steps, initial, body)[:kept]]


rewrites(SegmentReduce)(scatter_segments)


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
    loop = _PaddedLoop(g, offsets, x.shape[0])
    initial = [g.unsqueeze(g.reshape(loop.pad_batch(state), (loop.batch_size, size)), 0) for state in rest[: op.states]]
    operands = [loop.unpack(source, op.reverse), reordered(projection), reordered(weight), biases, None, *initial]
    settings = {"hidden_size": size} | ({"linear_before_reset": 1} if op.reset_after else {})
    hidden = emit(g, op.cell.upper(), Type(x.dtype, (loop.steps, 1, loop.batch_size, size)), *operands, **settings)
    return [loop.pack(g.squeeze(hidden, 1), op.reverse)] * op.states


def _before_projection(g: Rewriter, x: Value, width: int) -> tuple[Value, Value, Value]:
    """`x` as `source @ projection + bias`, since ONNX's layers always project their input."""
    bias = g.full((1, width), 0, x.dtype)
    if (shift := with_constant(g.only_producer(x), ADD)) and shift.elements.shape == (1, width):
        x, bias = shift.x, shift.constant
    if (product := g.only_producer(x)) and isinstance(product.op, MatMul) and product.inputs[1].constant is not None:
        return product.inputs[0], product.inputs[1], bias
    return x, g.constant(np.eye(width), x.dtype), bias


rewrites(Recurrent)(partial(recurrent, make_loop=_PaddedLoop))
rewrites(Viterbi)(partial(viterbi, make_loop=_PaddedLoop))
