"""What one run needs beside its program: an arena, scratch memory and worker threads."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from functools import cache, partial
from queue import SimpleQueue

import numpy as np

from upcreek.backends.cpu.native.compiler import Library
from upcreek.backends.cpu.native.targets import host_targets
from upcreek.backends.cpu.runner.interpreter import generate_clock, generate_interpreter
from upcreek.backends.cpu.runner.layout import QUEUE_SPACING, State, Status
from upcreek.backends.cpu.runner.memory import address_of, aligned, reserve
from upcreek.backends.cpu.runner.thread_pool import generate_worker
from upcreek.errors import DeviceError
from upcreek.ir import Array

_CYCLES_BETWEEN_PAUSES = 150_000_000
"""About 50 ms."""
_SMALLEST_ARENA = 64 << 20
_SMALLEST_SCRATCH = 2 << 20
_IDLE_RUNS_BEFORE_SHRINKING = 32


class _Native:
    def __init__(self) -> None:
        target = host_targets()[-1]
        generators = {"interpreter": generate_interpreter, "worker": generate_worker, "clock": generate_clock}
        self.library = Library(target, {key: partial(generate, target) for key, generate in generators.items()})
        word, addresses = ctypes.c_int64, self.library.addresses
        self.interpret = ctypes.CFUNCTYPE(word, word, word, word)(addresses["interpreter"])
        self.work = ctypes.CFUNCTYPE(word, word, word)(addresses["worker"])
        self.clock = ctypes.CFUNCTYPE(word)(addresses["clock"])
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        self.give_way = ctypes.cast(give_way, ctypes.c_void_p).value


native = cache(_Native)


class ExecutionContext:
    def __init__(self, threads: int) -> None:
        self.native = native()
        self.state = aligned(np.zeros(State.QUEUES + threads * QUEUE_SPACING, np.int64))
        self.state[State.THREADS], self.state[State.YIELD] = threads, self.native.give_way
        self._address = address_of(self.state)
        self._threads = threads
        self._doorbells: list[SimpleQueue[bool]] = []
        self.retire = weakref.finalize(self, _dismiss, self.state, self._doorbells)
        """Ends the workers, as dropping the machine does."""
        self.retire.atexit = False
        self._blocks = np.zeros(0, np.int64)
        self._small_runs = 0
        self.last_used = time.monotonic()
        self._set_arena(_SMALLEST_ARENA)
        self._set_scratch(_SMALLEST_SCRATCH)

    @property
    def has_grown(self) -> bool:
        return len(self._arena) + len(self._scratch) > 2 * _SMALLEST_ARENA + _SMALLEST_SCRATCH * self._threads

    def run(self, program: int, registers: Array, most_blocks: int, tallies: int) -> Iterator[Status]:
        """Follow the program at an address, giving each pause and then the end. It may start again, with more room."""
        state, initial = self.state, registers.copy()
        if len(self._blocks) < 2 * most_blocks + 2:
            self._blocks = np.zeros(2 * most_blocks + 2, np.int64)
            state[State.BLOCKS] = address_of(self._blocks)
        state[State.TALLIES] = tallies
        self._rewind()
        while True:
            state[State.FUEL] = _CYCLES_BETWEEN_PAUSES
            status = self.native.interpret(self._address, program, address_of(registers))
            if status == Status.NEEDS_WORKERS:
                self._wake_workers()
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

    def rest(self) -> None:
        """Send the workers to sleep, and give back memory that runs have long had no use for."""
        self.state[State.RUNNING], self.last_used = 0, time.monotonic()
        if self.has_grown:
            used = int(self.state[State.HIGH_WATER]) - self._arena_start
            self._small_runs = self._small_runs + 1 if 8 * used < len(self._arena) else 0
            if self._small_runs > _IDLE_RUNS_BEFORE_SHRINKING:
                self._set_arena(_SMALLEST_ARENA)
                self._set_scratch(_SMALLEST_SCRATCH)

    def _rewind(self) -> None:
        state = self.state
        state[State.POSITION] = state[State.FAILURE] = 0
        state[State.BLOCK_COUNT] = 1
        state[State.HIGH_WATER] = self._blocks[0] = self._blocks[1] = self._arena_start

    def _grow_arena(self, needed: int) -> None:
        self._set_arena(_SMALLEST_ARENA)  # so that the old and the new are never held together
        try:
            self._set_arena(2 * needed)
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

    def _wake_workers(self) -> None:
        self.state[State.RUNNING] = 1
        try:
            for thread in range(len(self._doorbells) + 1, self._threads):
                self._doorbells.append(SimpleQueue())
                arguments = [self.native, self.state, thread, self._doorbells[-1]]
                threading.Thread(target=_serve, args=arguments, name=f"upcreek-{thread}", daemon=True).start()
        except RuntimeError:  # no more threads are to be had, and the caller takes their share
            self._doorbells.pop()
        for doorbell in self._doorbells:
            if doorbell.empty():
                doorbell.put(True)


def _serve(native: _Native, state: Array, thread: int, doorbell: SimpleQueue[bool]) -> None:
    """A worker holds the state but not the machine, which can so be collected."""
    address = address_of(state)
    while doorbell.get():
        native.work(address, thread)


def _dismiss(state: Array, doorbells: list[SimpleQueue[bool]]) -> None:
    state[State.RUNNING] = 0
    for doorbell in doorbells:
        doorbell.put(False)
