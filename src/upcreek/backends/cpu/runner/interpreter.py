"""The native loop that follows a program. Its state is in memory, so it can return at any step and resume."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from upcreek.backends.cpu.native.code import Code
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.native.values import BOOL, INT64, UINT8, Index, Pointer, SimdValue
from upcreek.backends.cpu.runner.clock import PauseTimer, ticks
from upcreek.backends.cpu.runner.layout import Opcode, State, Status, Tally
from upcreek.backends.cpu.runner.parallel_for import CYCLES_PER_CHUNK, parallel_for, run_items, threads_for
from upcreek.backends.cpu.runner.worker import assign_workers, counted_as_busy

ALIGNMENT = 64

_CYCLES_PER_STEP, _CYCLES_PER_CALL = 8, 200
_FLOPS_PER_CYCLE, _BYTES_PER_CYCLE = 32, 16


def generate_interpreter(target: Target, name: str) -> Code:
    """`interpret(state, program, registers)` returns a `Status`. No worker is inside a kernel of the run by then."""
    k = Code(target, name, {"state": "ptr", "program": "ptr", "registers": "ptr"})
    _Interpreter(k).generate()
    return k


class _Interpreter:
    def __init__(self, k: Code) -> None:
        self.k = k
        self.state, self.program, self.registers = (
            Pointer(k, INT64, f"%{n}") for n in ("state", "program", "registers")
        )
        self.position = k.variable(self.state[State.POSITION])
        self.status = k.variable(0)
        self.timer = PauseTimer(k, self.state[State.PAUSE_AFTER])

    def generate(self) -> None:
        k = self.k
        with counted_as_busy(k, self.state), k.loop() as self.steps:
            for opcode in k.switch(self.word(0), list(Opcode)):
                self.position.value += getattr(self, Opcode(opcode).name.lower())()
            self.timer.charge(_CYCLES_PER_STEP)
            with self.timer.when_expired():
                self.stop_if(True, Status.PAUSED)
        self.state[State.POSITION] = self.position.value
        k.leave(self.status.value)

    def word(self, offset: Index) -> SimdValue:
        return self.program[self.position.value + offset]

    def operand(self, offset: Index) -> SimdValue:
        return self.registers[self.word(offset)]

    def give(self, result: Index) -> None:
        self.registers[self.word(1)] = self.k.index(result)

    def stop_if(self, condition: SimdValue | bool, status: Status, needed: SimdValue | None = None) -> None:
        with self.k.when(condition):
            if needed is not None:
                self.state[State.NEEDED] = needed
            self.status.value = int(status)
            self.steps.leave_if(self.k.constant(True, BOOL))

    def checked(self, operation: str, a: SimdValue, b: Index) -> SimdValue:
        """Sizes can come from data, and one that wrapped round would pass for small."""
        k = self.k
        pair = k.call(f"{operation}.with.overflow", "{i64, i1}", [a, k.index(b)], a)
        self.stop_if(k.value(BOOL, 1, f"extractvalue {{i64, i1}} {pair}, 1"), Status.OVERFLOWED)
        return a.like(f"extractvalue {{i64, i1}} {pair}, 0")

    # Each instruction returns how far to move on.

    def multiply_add(self) -> Index:
        self.give(self.checked("sadd", self.checked("smul", self.operand(2), self.operand(3)), self.operand(4)))
        return 5

    def floor_divide(self) -> Index:
        k, a, b = self.k, self.operand(2), self.operand(3)
        self.stop_if(a.equals(-(1 << 63)), Status.OVERFLOWED)
        quotient = a / k.select(b.equals(0), 1, b)
        rounded_up = (quotient * b).differs(a) & ((a ^ b) < 0)
        self.give(k.select(b.equals(0), 0, quotient - rounded_up.to(INT64)))
        return 4

    def minimum(self) -> Index:
        self.give(self.k.minimum(self.operand(2), self.operand(3)))
        return 4

    def maximum(self) -> Index:
        self.give(self.k.maximum(self.operand(2), self.operand(3)))
        return 4

    def choose(self) -> Index:
        self.give(self.k.select(self.operand(2) >= 0, self.operand(3), self.operand(4)))
        return 5

    def read_flag(self) -> Index:
        self.give(self.k.at(self.operand(2), UINT8)[0].differs(0).to(INT64))
        return 3

    def read(self) -> Index:
        self.give(self.k.at(self.operand(2), INT64)[0])
        return 3

    def write(self) -> Index:
        self.k.at(self.operand(1), INT64)[0] = self.operand(2)
        return 3

    def jump_if_negative(self) -> Index:
        return self.k.select(self.operand(1) < 0, self.word(2) - self.position.value, 3)

    def require(self) -> Index:
        self.stop_if(self.operand(1) < 0, Status.FAILED)
        return 2

    def allocate(self) -> Index:
        """Take the lowest gap that is large enough: that memory is the likeliest to be in the cache."""
        k, state = self.k, self.state
        self.stop_if(~self.operand(2).within(1 << 56), Status.OVERFLOWED)
        size = (self.operand(2) + ALIGNMENT) & -ALIGNMENT
        blocks, count = k.at(state[State.BLOCKS], INT64), state[State.BLOCK_COUNT]
        slot = k.variable(1)  # after an empty block that marks the arena's start
        with k.loop() as search:
            search.leave_if(slot.value >= count)
            search.leave_if(blocks[2 * slot.value] - blocks[2 * slot.value - 1] >= size)
            slot.value += 1
        start = blocks[2 * slot.value - 1]
        end = start + size
        self.stop_if(end > state[State.ARENA_END], Status.NEEDS_ARENA, end - blocks[0])
        for back in k.range(2 * (count - slot.value)):
            blocks[2 * count + 1 - back] = blocks[2 * count - 1 - back]
        blocks[2 * slot.value], blocks[2 * slot.value + 1] = start, end
        state[State.BLOCK_COUNT], state[State.HIGH_WATER] = count + 1, k.index(k.maximum(state[State.HIGH_WATER], end))
        self.give(start)
        return 3

    def capacity(self) -> Index:
        k, start = self.k, self.operand(2)
        blocks = k.at(self.state[State.BLOCKS], INT64)
        for slot in k.range(1, self.state[State.BLOCK_COUNT]):
            with k.when(blocks[2 * slot].equals(start)):
                self.give(blocks[2 * slot + 1] - start)
        return 3

    def release(self) -> Index:
        k, state, start = self.k, self.state, self.operand(1)
        blocks, count = k.at(state[State.BLOCKS], INT64), state[State.BLOCK_COUNT] - 1
        for slot in k.range(1, count):
            with k.when(blocks[2 * slot] >= start):
                blocks[2 * slot], blocks[2 * slot + 1] = blocks[2 * slot + 2], blocks[2 * slot + 3]
        state[State.BLOCK_COUNT] = count
        return 2

    def call(self) -> Index:
        k, state = self.k, self.state
        items, flops, bytes_, scratch, steps = map(self.operand, range(2, 7))
        cycles, count = flops // _FLOPS_PER_CYCLE + bytes_ // _BYTES_PER_CYCLE + steps, self.word(7)
        with k.when(items > 0):
            self.stop_if(scratch > state[State.SCRATCH_SIZE], Status.NEEDS_SCRATCH, scratch)
            for position in k.range(count):
                (state + State.ARGUMENTS)[position] = self.operand(8 + position)
            state[State.FUNCTION], state[State.ITEMS] = self.operand(1), items
            threads = threads_for(k, state, items, cycles)
            # On one thread, chunks serve only to let a long call pause.
            in_chunks = (threads > 1) | ((items > 1) & (cycles >= 2 * CYCLES_PER_CHUNK))
            self.stop_if(in_chunks & state[State.LACKS_WORKERS].differs(0), Status.NEEDS_WORKERS)
            self.tally(lambda: {Tally.TICKS: -ticks(k)})
            for chunked in k.either(in_chunks):
                if chunked:
                    parallel_for(k, state, cycles, threads, self.timer, lambda: assign_workers(k, state, threads))
                else:
                    run_items(k, state, 0, items, 0)
                    self.timer.charge(cycles + _CYCLES_PER_CALL)
            self.tally(lambda: {Tally.TICKS: ticks(k)})
            self.stop_if(state[State.FAILURE].differs(0), Status.FAILED)
            self.stop_if(state[State.POSTPONED].differs(0), Status.PAUSED)
            self.tally(lambda: {Tally.CALLS: 1, Tally.FLOPS: flops, Tally.BYTES: bytes_, Tally.CYCLES: cycles})
            self.tally(lambda: {Tally.BUSIEST_CYCLES: cycles // items * ((items + threads - 1) // threads)})
        return 8 + count

    def tally(self, amounts: Callable[[], Mapping[Tally, Index]]) -> None:
        with self.k.when(self.state[State.TALLIES].differs(0)):
            tallies = self.k.at(self.state[State.TALLIES], INT64) + self.position.value
            for offset, amount in amounts().items():
                tallies[offset] += amount

    def halt(self) -> Index:
        self.stop_if(True, Status.DONE)
        return 0
