"""Recurrent layers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.table import not_float32
from upcreek.backends.cpu.converters.segments import checked_sequences
from upcreek.backends.cpu.converters.sorting import contiguous_rows
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.microkernel import Microkernel
from upcreek.backends.cpu.kernels.recurrent import (
    SEQUENCE_WORDS,
    Cell,
    ListRunning,
    RunSequences,
    Stage,
    StepBlocks,
    Traversal,
)
from upcreek.backends.cpu.native.values import FLOAT32, INT64
from upcreek.ir import Node, Symbol, Value
from upcreek.ir.sizes import ceil_divide, margin, minimum
from upcreek.ops import Recurrent
from upcreek.ops.recurrent import GATES
from upcreek.runtime.views import View, is_contiguous

_CACHED_WEIGHT_BYTES = 512 << 10
"""Weights up to this size stay in each core's own cache from step to step."""
_SEQUENCES_PER_ITEM = 48


@converts(Recurrent, unless=[not_float32])
def recurrent(e: Emitter, op: Recurrent, node: Node) -> list[View]:
    x, _, weight, *rest = node.inputs
    sequences, size = checked_sequences(e, node), weight.shape[0]
    microkernel = Microkernel.choose(e.target, size)
    outputs = [_output(e, value) for value in node.outputs]
    parts = [(0, 2), (2, 1)] if op.cell == "gru" and not op.reset_after else [(0, GATES[op.cell])]
    stages = tuple(
        Stage(first, gates, _pack(e, weight, first, gates, microkernel.nr).address) for first, gates in parts
    )
    results = tuple(map(Matrix.of, outputs))
    extra = e.dense(rest[-1]).address if rest[op.states :] else None
    # The direction is an argument, so that both directions of a layer share their code.
    direction = e.program.known(-1 if op.reverse else 1)
    cell = Cell(replace(op, reverse=False), size, microkernel, contiguous_rows(e, x), results, extra, direction)
    initial = tuple(contiguous_rows(e, state) for state in rest[: op.states])
    traversal = Traversal(sequences, direction, initial, results)
    if (4 * weight.size > _CACHED_WEIGHT_BYTES) is True:
        _run_with_large_weights(e, cell, stages, traversal)
    else:
        _run_sequences(e, cell, stages, traversal)
    return outputs


def _output(e: Emitter, value: Value) -> View:
    destination = e.destination(value)
    return e.output(value, strided=bool(destination and is_contiguous(destination.axes[-1])))


def _pack(e: Emitter, weight: Value, first: int, gates: int, nr: int) -> View:
    """The weights of some gates as [block, K, gate, nr], with zeros after the last column."""
    size = weight.shape[0]
    blocks = ceil_divide(size, nr)
    if weight.constant is not None:
        assert isinstance(size, int) and isinstance(blocks, int)
        chosen = weight.constant[:, first * size : (first + gates) * size].reshape(size, gates, size)
        filled = np.pad(chosen, [(0, 0), (0, 0), (0, -size % nr)])
        return e.constant(filled.reshape(size, gates, blocks, nr).transpose(2, 0, 1, 3))
    source = e.strided(weight)
    padded = e.fill(e.temporary(FLOAT32, (size, gates * blocks * nr)), 0)
    for gate in range(gates):
        e.copy(source.part(1, (first + gate) * size, size), padded.part(1, gate * blocks * nr, size))
    return e.dense(View.dense(padded.address, (size, gates, blocks, nr), padded.buffer).transposed([2, 0, 1, 3]))


def _run_sequences(e: Emitter, cell: Cell, stages: tuple[Stage, ...], traversal: Traversal) -> None:
    items = ceil_divide(traversal.sequences.count, _SEQUENCES_PER_ITEM * e.threads) * e.threads
    e.call(RunSequences(cell, stages, traversal, minimum(items, traversal.sequences.count)))


def _run_with_large_weights(e: Emitter, cell: Cell, stages: tuple[Stage, ...], traversal: Traversal) -> None:
    """Several threads share the columns of each step. The thread count is not known until run time."""
    # Allocated outside the branches, because they are released after this node whichever branch ran.
    running_list = e.temporary(INT64, (traversal.sequences.count, SEQUENCE_WORDS)).address
    total = e.temporary(INT64, ()).address
    reset_hidden = e.temporary(FLOAT32, (traversal.sequences.count, cell.size)).address
    running = Symbol()
    with e.program.skipped_if_negative(margin(e.threads <= 1)):
        _run_sequences(e, cell, stages, traversal)
    with e.program.skipped_if_negative(margin(e.threads > 1)):
        e.call(ListRunning(traversal, running_list, None, total))
        e.program.read(running, total.byte)
        with e.program.repeated_while(running):
            for stage in stages:
                e.call(StepBlocks(cell, stage, running_list, running.size, reset_hidden))
            e.call(ListRunning(traversal, running_list, running.size, total))
            e.program.read(running, total.byte)
