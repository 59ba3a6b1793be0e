"""Recurrent layers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from upcreek.backends.codegen.table import not_float32
from upcreek.backends.cpu.converters.segments import checked_sequences
from upcreek.backends.cpu.converters.sorting import adjacent_columns
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.microkernel import Microkernel
from upcreek.backends.cpu.kernels.recurrent import (
    CURSOR_WORDS,
    Cell,
    ListRunning,
    RunSequences,
    Stage,
    StepBlocks,
    Walk,
)
from upcreek.backends.cpu.native.values import FLOAT32, INT64
from upcreek.ir import Node, Symbol, Value
from upcreek.ir.sizes import ceil_divide, margin, minimum
from upcreek.ops import Recurrent
from upcreek.ops.recurrent import GATES
from upcreek.runtime.views import View, is_contiguous

_CACHED_WEIGHT_BYTES = 512 << 10
"""Weights up to this size stay in each core's own cache from step to step."""
_SEQUENCES_PER_UNIT = 48


@converts(Recurrent, unless=[not_float32])
def recurrent(e: Emitter, op: Recurrent, node: Node) -> list[View]:
    x, _, weight, *rest = node.inputs
    sequences, size = checked_sequences(e, node), weight.shape[0]
    tile, outputs = Microkernel.choose(e.target, size), [_output(e, value) for value in node.outputs]
    parts = [(0, 2), (2, 1)] if op.cell == "gru" and not op.reset_after else [(0, GATES[op.cell])]
    stages = tuple(Stage(first, gates, _pack(e, weight, first, gates, tile.width).address) for first, gates in parts)
    results, extra = tuple(map(Matrix.of, outputs)), e.dense(rest[-1]).address if rest[op.states :] else None
    # The direction is an argument, so that both directions of a layer share their code.
    direction = e.program.known(-1 if op.reverse else 1)
    cell = Cell(replace(op, reverse=False), size, tile, adjacent_columns(e, x), results, extra, direction)
    walk = Walk(
        sequences,
        direction,
        tuple(adjacent_columns(e, v) for v in rest[: op.states]),
        results,
    )
    if (4 * weight.size > _CACHED_WEIGHT_BYTES) is True:
        _run_with_large_weights(e, cell, stages, walk)
    else:
        _run_sequences(e, cell, stages, walk)
    return outputs


def _output(e: Emitter, value: Value) -> View:
    destination = e.destination(value)
    return e.output(value, strided=bool(destination and is_contiguous(destination.axes[-1])))


def _pack(e: Emitter, weight: Value, first: int, gates: int, width: int) -> View:
    """The weights of some gates as [block, depth, gate, width], with zeros after the last column."""
    size = weight.shape[0]
    blocks = ceil_divide(size, width)
    if weight.constant is not None:
        assert isinstance(size, int) and isinstance(blocks, int)
        chosen = weight.constant[:, first * size : (first + gates) * size].reshape(size, gates, size)
        filled = np.pad(chosen, [(0, 0), (0, 0), (0, -size % width)])
        return e.constant(filled.reshape(size, gates, blocks, width).transpose(2, 0, 1, 3))
    source, padded = e.strided(weight), e.fill(e.temporary(FLOAT32, (size, gates * blocks * width)), 0)
    for gate in range(gates):
        e.copy(source.part(1, (first + gate) * size, size), padded.part(1, gate * blocks * width, size))
    return e.dense(View.dense(padded.address, (size, gates, blocks, width), padded.buffer).transposed([2, 0, 1, 3]))


def _run_sequences(e: Emitter, cell: Cell, stages: tuple[Stage, ...], walk: Walk) -> None:
    units = ceil_divide(walk.sequences.count, _SEQUENCES_PER_UNIT * e.threads) * e.threads
    e.call(RunSequences(cell, stages, walk, minimum(units, walk.sequences.count)))


def _run_with_large_weights(e: Emitter, cell: Cell, stages: tuple[Stage, ...], walk: Walk) -> None:
    """Several threads share the columns of each step. The thread count is not known until run time."""
    # Allocated outside the branches, because they are released after this node whichever branch ran.
    cursors, total = e.temporary(INT64, (walk.sequences.count, CURSOR_WORDS)).address, e.temporary(INT64, ()).address
    recalled, running = e.temporary(FLOAT32, (walk.sequences.count, cell.size)).address, Symbol()
    with e.program.skipped_if_negative(margin(e.threads <= 1)):
        _run_sequences(e, cell, stages, walk)
    with e.program.skipped_if_negative(margin(e.threads > 1)):
        e.call(ListRunning(walk, cursors, None, total))
        e.program.read(running, total.byte)
        with e.program.repeated_while(running):
            for stage in stages:
                e.call(StepBlocks(cell, stage, cursors, running.size, recalled))
            e.call(ListRunning(walk, cursors, running.size, total))
            e.program.read(running, total.byte)
