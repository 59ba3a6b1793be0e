"""Recurrent layers. The sequences that are still running take each step together, as the rows of a product.

The hidden columns are cut into blocks as wide as a tile, and the weights are packed as [block, depth, gate, width]:
all that one block of the new state needs is one stream. Its sums wait in the first-level cache for one loop that
applies the gates, which keeps the code of the activations out of every shape of tile.

Small weights fit each core's cache, so threads share the sequences (`RunSequences`). Large ones do not, so threads
share the blocks of each step (`StepBlocks`), which also speeds up a single sequence. The sums are the same both ways.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import exponentials, functions
from upcreek.backends.cpu.kernels.indexing import bisect
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.microkernel import Microkernel, multiply
from upcreek.backends.cpu.kernels.segments import Sequences
from upcreek.backends.cpu.native.values import FLOAT32, INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Size
from upcreek.ops import Recurrent
from upcreek.runtime.views import Address

CURSOR_WORDS = 4
"""A running sequence's row, the rows that it has left, and the addresses of its latest states."""
_MOST_TOGETHER = 96
_HIGHEST_TAIL = 5
"""Each tile reads all the weights, so the rows that are left over go in as few tiles as can be."""
_FLOPS_PER_GATE = 48

_ACTIVATIONS: dict[str, Callable[[SimdValue], SimdValue]] = {
    "identity": lambda x: x,
    "relu": lambda x: functions.maximum(x, x.code.constant(0, FLOAT32, x.lanes)),
    "sigmoid": exponentials.sigmoid,
    "tanh": exponentials.tanh,
}


@dataclass(frozen=True)
class Batch:
    """The running sequences. `recalled` has a row of r * h for each, between the two stages of a GRU's step."""

    cursors: Pointer
    count: Index
    recalled: Pointer

    def row(self, index: Index) -> SimdValue:
        return self.cursors[index * CURSOR_WORDS]

    def state(self, index: Index, number: int) -> Pointer:
        return self.cursors.code.at(self.cursors[index * CURSOR_WORDS + (2 + number)], FLOAT32)


@dataclass(frozen=True, eq=False)
class Stage:
    """One product of a step, which gives `gates` gates from `first` on. A GRU that resets first needs two."""

    first: int
    gates: int
    weights: Address


@dataclass(frozen=True, eq=False)
class Walk:
    """How sequences move through their rows. The columns of every matrix are next to each other."""

    sequences: Sequences
    direction: Size
    """1, or -1 from the last row to the first."""
    initial: tuple[Matrix, ...]
    outputs: tuple[Matrix, ...]

    def begin(self, k: KernelCode, cursors: Pointer, first: Index, stop: Index) -> SimdValue:
        """List those of some sequences that have any rows, and give their number."""
        listed = k.variable(0)
        for sequence in k.range(first, stop):
            start, end = self.sequences.bounds(k, sequence)
            states = [matrix.row(k, sequence) for matrix in self.initial]
            row = k.select(k.index(k.size(self.direction)) < 0, end - 1, start)
            listed.value = _append(cursors, listed.value, row, end - start, states)
        return listed.value

    def move_on(self, k: KernelCode, cursors: Pointer, count: Index) -> SimdValue:
        """After a step, list those that go on, and give their number."""
        listed = k.variable(0)
        for index in k.range(count):
            row, left = cursors[index * CURSOR_WORDS], cursors[index * CURSOR_WORDS + 1]
            states = [matrix.row(k, row) for matrix in self.outputs]
            listed.value = _append(cursors, listed.value, row + k.size(self.direction), left - 1, states)
        return listed.value


def _append(cursors: Pointer, count: SimdValue, row: SimdValue, left: SimdValue, states: list[Pointer]) -> SimdValue:
    for word, term in enumerate([row, left, *(state.address() for state in states)]):
        cursors[count * CURSOR_WORDS + word] = term
    return count + (left > 0).to(INT64)


@dataclass(frozen=True, eq=False)
class Cell:
    """The arithmetic of a step. `extra` is the bias or the peepholes, and `direction` is that of the `Walk`."""

    op: Recurrent
    size: Size
    tile: Microkernel
    x: Matrix
    outputs: tuple[Matrix, ...]
    extra: Address | None
    direction: Size

    def flops(self, stage: Stage) -> Size:
        """For each row."""
        return stage.gates * self.size * (2 * self.size + _FLOPS_PER_GATE)

    def advance(self, k: KernelCode, stage: Stage, batch: Batch, block: Index, sums: Pointer) -> None:
        """Do a stage for one block of columns. `sums` has room for [rows, gates, width]."""
        size, width = k.size(self.size), self.tile.width
        self._multiply(k, stage, batch, k.pointer(stage.weights) + block * size * (stage.gates * width), sums)
        columns = width if isinstance(size, int) and size % width == 0 else k.minimum(size - block * width, width)
        for index in k.range(batch.count):
            for offset, span in k.vectors(columns):
                first = sums + index * (stage.gates * width) + offset
                products = [(first + gate * width).load(TailMask(span.lanes)) for gate in range(stage.gates)]
                self._apply_gates(k, stage, batch, index, block * width + offset, span, products)
                self._prefetch(k, stage, batch.row(index) + k.size(self.direction), block * width + offset)

    def _prefetch(self, k: KernelCode, stage: Stage, row: SimdValue, column: Index) -> None:
        """Ask for what the next step reads and writes: there are more sequences than the processor can follow."""
        for gate in range(stage.first, stage.first + stage.gates):
            (self.x.row(k, row) + gate * k.size(self.size) + column).prefetch()
        for matrix in () if stage.first else self.outputs:
            (matrix.row(k, row) + column).prefetch()

    def _multiply(self, k: KernelCode, stage: Stage, batch: Batch, weights: Pointer, sums: Pointer) -> None:
        size, lanes, across = k.size(self.size), k.target.lanes, stage.gates * self.tile.width
        for first, height in self.tile.rows(k, batch.count, range(min(self.tile.height - 1, _HIGHEST_TAIL), 0, -1)):
            rows = [
                batch.recalled + (first + i) * size if stage.first else batch.state(first + i, 0) for i in range(height)
            ]
            # One row alone takes all the gates at once, to have enough sums in flight.
            width = across if height == 1 else self.tile.width
            for column in k.range(0, across, width):
                tile = multiply(k, rows, 1, weights + column, across, [TailMask(lanes)] * (width // lanes), size)
                corner = sums + first * across + column
                for i, vectors in enumerate(tile):
                    for j, vector in enumerate(vectors):
                        (corner + (i * across + j * lanes)).store(vector)

    def _apply_gates(
        self,
        k: KernelCode,
        stage: Stage,
        batch: Batch,
        index: Index,
        column: Index,
        span: TailMask,
        products: list[SimdValue],
    ) -> None:
        op, size, row = self.op, k.size(self.size), batch.row(index)
        gate, candidate = _ACTIVATIONS[op.gate], _ACTIVATIONS[op.candidate]
        outputs = [matrix.row(k, row) + column for matrix in self.outputs]
        x = [(self.x.row(k, row) + (stage.first + n) * size + column).load(span) for n in range(stage.gates)]
        totals = [a + b for a, b in zip(x, products)]
        before = (batch.state(index, op.states - 1) + column).load(span)

        def extra(number: int) -> SimdValue:
            assert self.extra
            return (k.pointer(self.extra) + number * size + column).load(span)

        def peeping(number: int, state: SimdValue) -> SimdValue:
            return gate(totals[1 + number] + extra(number) * state if op.peepholes else totals[1 + number])

        def blend(update: SimdValue, new: SimdValue) -> SimdValue:
            chosen, other = (before, new) if op.update_keeps else (new, before)
            return update * chosen + (1 - update) * other

        if op.cell == "rnn":
            hidden = candidate(totals[0])
        elif op.cell == "lstm":
            state = peeping(1, before) * before + peeping(0, before) * candidate(totals[0])
            outputs[1].store(state, span)
            hidden = peeping(2, state) * _ACTIVATIONS[op.output](state)
        elif op.reset_after:
            hidden = blend(gate(totals[0]), candidate(x[2] + gate(totals[1]) * (products[2] + extra(0))))
        elif stage.first == 0:
            (batch.recalled + index * size + column).store(gate(totals[1]) * before, span)
            hidden = gate(totals[0])  # the update gate waits in the place of the result
        else:
            hidden = blend(outputs[0].load(span), candidate(totals[0]))
        outputs[0].store(hidden, span)


@dataclass(frozen=True, eq=False)
class RunSequences(Kernel):
    """Runs sequences from end to end. A unit is those whose middles lie in one of `units` equal shares of the rows."""

    cell: Cell
    stages: tuple[Stage, ...]
    walk: Walk
    units: Size

    @property
    def title(self) -> str:
        return f"{self.cell.op.cell} {self.cell.size}"

    @property
    def _sums(self) -> int:
        return _MOST_TOGETHER * self.stages[0].gates * self.cell.tile.width

    @property
    def work(self) -> Work:
        rows, size, gates = self.walk.sequences.rows, self.cell.size, sum(stage.gates for stage in self.stages)
        scratch = 4 * self._sums + _MOST_TOGETHER * (8 * CURSOR_WORDS + 4 * size)
        moved = 4 * size * (gates * (rows + size) + rows * len(self.cell.outputs))
        return Work(self.units, rows * sum(map(self.cell.flops, self.stages)), moved, scratch)

    def generate(self, k: KernelCode) -> None:
        cursors, width = (k.scratch + self._sums).to(INT64), self.cell.tile.width
        recalled = (cursors + _MOST_TOGETHER * CURSOR_WORDS).to(FLOAT32)
        stop = self._first_of(k, k.stop)
        for first in k.range(self._first_of(k, k.start), stop, _MOST_TOGETHER):
            running = k.variable(self.walk.begin(k, cursors, first, k.minimum(first + _MOST_TOGETHER, stop)))
            with k.loop() as steps:
                steps.leave_if(running.value.equals(0))
                for stage in self.stages:
                    for block in k.range((k.size(self.cell.size) + (width - 1)) // width):
                        self.cell.advance(k, stage, Batch(cursors, running.value, recalled), block, k.scratch)
                running.value = self.walk.move_on(k, cursors, running.value)

    def _first_of(self, k: KernelCode, unit: SimdValue) -> SimdValue:
        sequences = self.walk.sequences
        border = unit * k.size(sequences.rows) // k.maximum(k.size(self.units), 1)
        count = k.size(sequences.count)
        first = k.variable(bisect(k, k.pointer(sequences.offsets) + 1, count, lambda end: end <= border))
        with k.when(first.value < count):
            start, end = sequences.bounds(k, first.value)
            first.value += (start + end < 2 * border).to(INT64)
        return first.value


@dataclass(frozen=True, eq=False)
class ListRunning(Kernel):
    """Lists the sequences for the first step, or for the one after a step of `count`, and writes how many they are."""

    walk: Walk
    cursors: Address
    count: Size | None
    total: Address

    title = "list running sequences"

    @property
    def work(self) -> Work:
        return Work(1, 0, 8 * CURSOR_WORDS * (self.walk.sequences.count if self.count is None else self.count))

    def generate(self, k: KernelCode) -> None:
        if self.count is None:
            total = self.walk.begin(k, k.pointer(self.cursors), 0, k.size(self.walk.sequences.count))
        else:
            total = self.walk.move_on(k, k.pointer(self.cursors), k.size(self.count))
        k.pointer(self.total)[0] = total


@dataclass(frozen=True, eq=False)
class StepBlocks(Kernel):
    """One stage of one step of `count` running sequences. A unit is a block of columns."""

    cell: Cell
    stage: Stage
    cursors: Address
    count: Size
    recalled: Address

    @property
    def title(self) -> str:
        return f"{self.cell.op.cell} {self.cell.size}, a step"

    @property
    def work(self) -> Work:
        size, width, gates = self.cell.size, self.cell.tile.width, self.stage.gates
        flops, moved = self.count * self.cell.flops(self.stage), 4 * gates * size * (size + self.count)
        return Work((size + (width - 1)) // width, flops, moved, 4 * self.count * gates * width)

    def generate(self, k: KernelCode) -> None:
        batch = Batch(k.pointer(self.cursors), k.size(self.count), k.pointer(self.recalled))
        for block in k.range(k.start, k.stop):
            self.cell.advance(k, self.stage, batch, block, k.scratch)
