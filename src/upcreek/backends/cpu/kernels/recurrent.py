"""Recurrent layers. The sequences that are still running take each step together, as the rows of a GEMM.

The hidden columns are split into blocks of `nr`, and the weights are packed as [block, K, gate, nr], so all that one
block of the new state needs is contiguous. The GEMM's results stay in L1 for one loop that applies the gates, so the
activations are generated once, not for every size of tile.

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
from upcreek.backends.cpu.kernels.microkernel import Microkernel
from upcreek.backends.cpu.kernels.segments import Sequences
from upcreek.backends.cpu.native.values import FLOAT32, INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Size
from upcreek.ops import Recurrent
from upcreek.runtime.views import Address

SEQUENCE_WORDS = 4
"""The int64s that list a running sequence: its row, the rows it has left, and the addresses of its latest states."""
_MAX_BATCH = 96
_MAX_TAIL_MR = 5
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
    """The running sequences. `reset_hidden` has a row of r * h for each, between the two stages of a GRU's step."""

    running_list: Pointer
    count: Index
    reset_hidden: Pointer

    def row(self, index: Index) -> SimdValue:
        return self.running_list[index * SEQUENCE_WORDS]

    def state(self, index: Index, number: int) -> Pointer:
        return self.running_list.code.at(self.running_list[index * SEQUENCE_WORDS + (2 + number)], FLOAT32)


@dataclass(frozen=True, eq=False)
class Stage:
    """One GEMM of a step, which gives `gates` gates from `first` on. A GRU that resets first needs two."""

    first: int
    gates: int
    weights: Address


@dataclass(frozen=True, eq=False)
class Traversal:
    """How sequences move through their rows. The columns of every matrix are contiguous."""

    sequences: Sequences
    direction: Size
    """1, or -1 from the last row to the first."""
    initial: tuple[Matrix, ...]
    outputs: tuple[Matrix, ...]

    def begin(self, k: KernelCode, running_list: Pointer, first: Index, stop: Index) -> SimdValue:
        """List the sequences from `first` to `stop` that are not empty, and give their number."""
        listed = k.variable(0)
        for sequence in k.range(first, stop):
            start, end = self.sequences.bounds(k, sequence)
            states = [matrix.row(k, sequence) for matrix in self.initial]
            row = k.select(k.index(k.size(self.direction)) < 0, end - 1, start)
            listed.value = _append(running_list, listed.value, row, end - start, states)
        return listed.value

    def advance(self, k: KernelCode, running_list: Pointer, count: Index) -> SimdValue:
        """After a step, list the sequences that have rows left, and give their number."""
        listed = k.variable(0)
        for index in k.range(count):
            row, remaining = running_list[index * SEQUENCE_WORDS], running_list[index * SEQUENCE_WORDS + 1]
            states = [matrix.row(k, row) for matrix in self.outputs]
            listed.value = _append(running_list, listed.value, row + k.size(self.direction), remaining - 1, states)
        return listed.value


def _append(
    running_list: Pointer, count: SimdValue, row: SimdValue, remaining: SimdValue, states: list[Pointer]
) -> SimdValue:
    for word, value in enumerate([row, remaining, *(state.address() for state in states)]):
        running_list[count * SEQUENCE_WORDS + word] = value
    return count + (remaining > 0).to(INT64)


@dataclass(frozen=True, eq=False)
class Cell:
    """The arithmetic of a step. `extra` is the bias or the peepholes, and `direction` is that of the `Traversal`."""

    op: Recurrent
    size: Size
    microkernel: Microkernel
    x: Matrix
    outputs: tuple[Matrix, ...]
    extra: Address | None
    direction: Size

    def flops(self, stage: Stage) -> Size:
        """For each row."""
        return stage.gates * self.size * (2 * self.size + _FLOPS_PER_GATE)

    def advance(self, k: KernelCode, stage: Stage, batch: Batch, block: Index, sums: Pointer) -> None:
        """Do a stage for one block of columns. `sums` has room for [rows, gates, nr]."""
        size, width = k.size(self.size), self.microkernel.nr
        self._gemm(k, stage, batch, k.pointer(stage.weights) + block * size * (stage.gates * width), sums)
        columns = width if isinstance(size, int) and size % width == 0 else k.minimum(size - block * width, width)
        for index in k.range(batch.count):
            for offset, mask in k.vectors(columns):
                first = sums + index * (stage.gates * width) + offset
                products = [(first + gate * width).load(TailMask(mask.lanes)) for gate in range(stage.gates)]
                self._apply_gates(k, stage, batch, index, block * width + offset, mask, products)
                self._prefetch(k, stage, batch.row(index) + k.size(self.direction), block * width + offset)

    def _prefetch(self, k: KernelCode, stage: Stage, row: SimdValue, column: Index) -> None:
        """Prefetch what the next step reads and writes: the hardware prefetcher cannot follow so many sequences."""
        for gate in range(stage.first, stage.first + stage.gates):
            (self.x.row(k, row) + gate * k.size(self.size) + column).prefetch()
        for matrix in () if stage.first else self.outputs:
            (matrix.row(k, row) + column).prefetch()

    def _gemm(self, k: KernelCode, stage: Stage, batch: Batch, weights: Pointer, sums: Pointer) -> None:
        size, lanes, row_stride = k.size(self.size), k.target.lanes, stage.gates * self.microkernel.nr
        tail_mrs = range(min(self.microkernel.mr - 1, _MAX_TAIL_MR), 0, -1)
        for first, mr in self.microkernel.row_tiles(k, batch.count, tail_mrs):
            rows = [
                batch.reset_hidden + (first + i) * size if stage.first else batch.state(first + i, 0) for i in range(mr)
            ]
            # One row alone takes all the gates at once, to have enough independent accumulators.
            width = row_stride if mr == 1 else self.microkernel.nr
            for column in k.range(0, row_stride, width):
                accumulators = self.microkernel.emit(
                    k,
                    a_rows=rows,
                    k_loops=[(size, 1)],
                    b_panel=weights + column,
                    b_row_stride=row_stride,
                    b_masks=[TailMask(lanes)] * (width // lanes),
                )
                c_tile = sums + first * row_stride + column
                for i, vectors in enumerate(accumulators):
                    for j, vector in enumerate(vectors):
                        (c_tile + (i * row_stride + j * lanes)).store(vector)

    def _apply_gates(
        self,
        k: KernelCode,
        stage: Stage,
        batch: Batch,
        index: Index,
        column: Index,
        mask: TailMask,
        products: list[SimdValue],
    ) -> None:
        op, size, row = self.op, k.size(self.size), batch.row(index)
        gate, candidate = _ACTIVATIONS[op.gate], _ACTIVATIONS[op.candidate]
        outputs = [matrix.row(k, row) + column for matrix in self.outputs]
        x = [(self.x.row(k, row) + (stage.first + n) * size + column).load(mask) for n in range(stage.gates)]
        totals = [a + b for a, b in zip(x, products)]
        before = (batch.state(index, op.states - 1) + column).load(mask)

        def extra(number: int) -> SimdValue:
            assert self.extra
            return (k.pointer(self.extra) + number * size + column).load(mask)

        def peephole_gate(number: int, state: SimdValue) -> SimdValue:
            return gate(totals[1 + number] + extra(number) * state if op.peepholes else totals[1 + number])

        def blend(update: SimdValue, new: SimdValue) -> SimdValue:
            chosen, other = (before, new) if op.update_keeps else (new, before)
            return update * chosen + (1 - update) * other

        if op.cell == "rnn":
            hidden = candidate(totals[0])
        elif op.cell == "lstm":
            state = peephole_gate(1, before) * before + peephole_gate(0, before) * candidate(totals[0])
            outputs[1].store(state, mask)
            hidden = peephole_gate(2, state) * _ACTIVATIONS[op.output](state)
        elif op.reset_after:
            hidden = blend(gate(totals[0]), candidate(x[2] + gate(totals[1]) * (products[2] + extra(0))))
        elif stage.first == 0:
            (batch.reset_hidden + index * size + column).store(gate(totals[1]) * before, mask)
            hidden = gate(totals[0])  # the output holds the update gate until the second stage
        else:
            hidden = blend(outputs[0].load(mask), candidate(totals[0]))
        outputs[0].store(hidden, mask)


@dataclass(frozen=True, eq=False)
class RunSequences(Kernel):
    """Runs sequences from start to end.

    The rows are split into `items` equal shares. A work item is the sequences whose middles lie in one share.
    """

    cell: Cell
    stages: tuple[Stage, ...]
    traversal: Traversal
    items: Size

    @property
    def title(self) -> str:
        return f"{self.cell.op.cell} {self.cell.size}"

    @property
    def _sums(self) -> int:
        return _MAX_BATCH * self.stages[0].gates * self.cell.microkernel.nr

    @property
    def work(self) -> Work:
        rows, size, gates = self.traversal.sequences.rows, self.cell.size, sum(stage.gates for stage in self.stages)
        scratch = 4 * self._sums + _MAX_BATCH * (8 * SEQUENCE_WORDS + 4 * size)
        moved = 4 * size * (gates * (rows + size) + rows * len(self.cell.outputs))
        return Work(self.items, rows * sum(map(self.cell.flops, self.stages)), moved, scratch)

    def generate(self, k: KernelCode) -> None:
        running_list, width = (k.scratch + self._sums).to(INT64), self.cell.microkernel.nr
        reset_hidden = (running_list + _MAX_BATCH * SEQUENCE_WORDS).to(FLOAT32)
        stop = self._first_of(k, k.stop)
        for first in k.range(self._first_of(k, k.start), stop, _MAX_BATCH):
            running = k.variable(self.traversal.begin(k, running_list, first, k.minimum(first + _MAX_BATCH, stop)))
            with k.loop() as steps:
                steps.leave_if(running.value.equals(0))
                for stage in self.stages:
                    for block in k.range((k.size(self.cell.size) + (width - 1)) // width):
                        self.cell.advance(k, stage, Batch(running_list, running.value, reset_hidden), block, k.scratch)
                running.value = self.traversal.advance(k, running_list, running.value)

    def _first_of(self, k: KernelCode, item: SimdValue) -> SimdValue:
        sequences = self.traversal.sequences
        border = item * k.size(sequences.rows) // k.maximum(k.size(self.items), 1)
        count = k.size(sequences.count)
        first = k.variable(bisect(k, k.pointer(sequences.offsets) + 1, count, lambda end: end <= border))
        with k.when(first.value < count):
            start, end = sequences.bounds(k, first.value)
            first.value += (start + end < 2 * border).to(INT64)
        return first.value


@dataclass(frozen=True, eq=False)
class ListRunning(Kernel):
    """Lists the sequences for the first step, or for the one after a step of `count`, and writes how many they are."""

    traversal: Traversal
    running_list: Address
    count: Size | None
    total: Address

    title = "list running sequences"

    @property
    def work(self) -> Work:
        return Work(1, 0, 8 * SEQUENCE_WORDS * (self.traversal.sequences.count if self.count is None else self.count))

    def generate(self, k: KernelCode) -> None:
        if self.count is None:
            total = self.traversal.begin(k, k.pointer(self.running_list), 0, k.size(self.traversal.sequences.count))
        else:
            total = self.traversal.advance(k, k.pointer(self.running_list), k.size(self.count))
        k.pointer(self.total)[0] = total


@dataclass(frozen=True, eq=False)
class StepBlocks(Kernel):
    """One stage of one step of `count` running sequences. A work item is a block of columns."""

    cell: Cell
    stage: Stage
    running_list: Address
    count: Size
    reset_hidden: Address

    @property
    def title(self) -> str:
        return f"{self.cell.op.cell} {self.cell.size}, a step"

    @property
    def work(self) -> Work:
        size, width, gates = self.cell.size, self.cell.microkernel.nr, self.stage.gates
        flops, moved = self.count * self.cell.flops(self.stage), 4 * gates * size * (size + self.count)
        return Work((size + (width - 1)) // width, flops, moved, 4 * self.count * gates * width)

    def generate(self, k: KernelCode) -> None:
        batch = Batch(k.pointer(self.running_list), k.size(self.count), k.pointer(self.reset_hidden))
        for block in k.range(k.start, k.stop):
            self.cell.advance(k, self.stage, batch, block, k.scratch)
