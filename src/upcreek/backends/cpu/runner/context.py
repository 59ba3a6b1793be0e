"""The execution context: what one run needs beside its program, which is a state block, an arena and scratch memory."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterator

import numpy as np

from upcreek.backends.cpu.runner.layout import State, Status
from upcreek.backends.cpu.runner.native import native
from upcreek.backends.cpu.runner.thread_pool import pool
from upcreek.errors import DeviceError
from upcreek.ir import Array
from upcreek.runtime import deadline
from upcreek.runtime.memory import RESERVING_IS_FREE, address_of, reserve

_SECONDS_BETWEEN_PAUSES = 0.05
"""Python handles signals only in a pause, and each pause has to wait for the GIL."""
_SMALLEST_ARENA = 64 << 20
_SMALLEST_SCRATCH = 2 << 20
_SMALL_RUNS_BEFORE_SHRINKING = 32


class ExecutionContext:
    def __init__(self, threads: int) -> None:
        self._native, self._threads = native(), threads
        self.state = pool.take_state(threads)
        weakref.finalize(self, pool.return_state, self.state).atexit = False
        self._address = address_of(self.state)
        self._blocks = np.zeros(0, np.int64)
        self._small_runs = 0
        self.last_used = time.monotonic()
        self._set_arena(_SMALLEST_ARENA)
        self._set_scratch(_SMALLEST_SCRATCH)

    @property
    def has_grown(self) -> bool:
        return len(self._arena) + len(self._scratch) > 2 * _SMALLEST_ARENA + _SMALLEST_SCRATCH * self._threads

    def run(self, program: int, registers: Array, most_blocks: int, tallies: int) -> Iterator[Status]:
        """Run the program at an address, yielding the status at each pause and at the end.

        Raises DeadlineError if the current deadline passes first.
        """
        state, initial = self.state, registers.copy()
        if len(self._blocks) < 2 * most_blocks + 2:
            self._blocks = np.zeros(2 * most_blocks + 2, np.int64)
            state[State.BLOCKS] = address_of(self._blocks)
        state[State.TALLIES] = tallies
        state[State.LACKS_WORKERS] = self._threads > 1 and pool.lacks_workers
        self._rewind()
        while True:
            state[State.PAUSE_AFTER] = int(_seconds_until_pause() * self._native.ticks_per_second)
            status = self._native.interpret(self._address, program, address_of(registers))
            if status == Status.NEEDS_WORKERS:
                pool.start_workers(self._native)
                state[State.LACKS_WORKERS] = False
            elif status == Status.NEEDS_SCRATCH:
                self._set_scratch(2 * int(state[State.NEEDED]))
            elif status == Status.NEEDS_ARENA:
                # A program changes nothing but its own memory, and starting again keeps the arena in one piece.
                self._grow_arena(int(state[State.NEEDED]))
                registers[:] = initial
                self._rewind()
            else:
                yield Status(status)

    def read(self, byte: int, count: int) -> Array:
        """Bytes of the arena, which the next run will overwrite."""
        return self._arena[byte - self._arena_start :][:count]

    def end_run(self) -> None:
        """Free a grown arena once many runs in a row have used little of it."""
        self.last_used = time.monotonic()
        if self.has_grown:
            used = int(self.state[State.HIGH_WATER]) - self._arena_start
            self._small_runs = self._small_runs + 1 if 8 * used < len(self._arena) else 0
            if self._small_runs > _SMALL_RUNS_BEFORE_SHRINKING:
                self._set_arena(_SMALLEST_ARENA)
                self._set_scratch(_SMALLEST_SCRATCH)

    def _rewind(self) -> None:
        state = self.state
        state[State.POSITION] = state[State.FAILURE] = state[State.POSTPONED] = 0
        state[State.BLOCK_COUNT] = 1
        state[State.HIGH_WATER] = self._blocks[0] = self._blocks[1] = self._arena_start

    def _grow_arena(self, needed: int) -> None:
        self._set_arena(_SMALLEST_ARENA)  # so that the old and the new are never held together
        try:
            self._set_arena(2 * needed if RESERVING_IS_FREE else needed + needed // 2)
        except DeviceError:  # under a cap on memory, there may still be room for what is needed
            self._set_arena(needed + needed // 16)

    def _set_arena(self, size: int) -> None:
        self._arena = reserve(size)
        self._arena_start, self._small_runs = address_of(self._arena), 0
        self.state[State.ARENA_END] = self._arena_start + size

    def _set_scratch(self, size: int) -> None:
        size += -size % 4096
        self._scratch = reserve(size * self._threads)
        self.state[State.SCRATCH], self.state[State.SCRATCH_SIZE] = address_of(self._scratch), size


def _seconds_until_pause() -> float:
    if (current := deadline.current.get()) is None:
        return _SECONDS_BETWEEN_PAUSES
    if (seconds_left := current.seconds_left) <= 0:
        raise current.error()
    return min(_SECONDS_BETWEEN_PAUSES, seconds_left)
