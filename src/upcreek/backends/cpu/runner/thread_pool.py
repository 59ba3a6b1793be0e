"""The process's one thread pool: starts the workers, and owns the memory that they may read at any time.

Workers run only the native code of `worker.py`. They are started and put to sleep through CPython's C functions for
threads and locks, which are the same on every system, need no GIL, and are not patched by gevent.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections import defaultdict
from ctypes import PYFUNCTYPE, c_int, c_ulong, c_void_p, py_object, pythonapi
from typing import Any

import numpy as np

from upcreek.backends.cpu.runner.layout import BLOCK_WORDS, Pool, Slot, State, Worker
from upcreek.backends.cpu.runner.native import NativeFunctions
from upcreek.ir import Array
from upcreek.runtime.cores import usable_cores
from upcreek.runtime.memory import address_of, aligned

_SPIN_SECONDS = 200e-6
"""Longer than Python takes between back-to-back runs."""
_RESERVED_SECONDS = 3e-3
"""Longer than a server takes to send one answer and start on the next request."""
_NO_THREAD = c_ulong(-1).value

_start_thread = PYFUNCTYPE(c_ulong, c_void_p, c_void_p)(("PyThread_start_new_thread", pythonapi))
_allocate_lock = PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", pythonapi))
_acquire_lock = PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", pythonapi))
_keep_forever = PYFUNCTYPE(None, py_object)(("Py_IncRef", pythonapi))


class ThreadPool:
    """It takes no lock, which Ctrl-C or a fork could leave held: any step may be interrupted or repeated."""

    def __init__(self) -> None:
        self.block = _new_block(BLOCK_WORDS)
        if sys.platform == "win32":
            yield_core = ctypes.windll.kernel32.SwitchToThread
        else:
            yield_core = ctypes.CDLL(None).sched_yield
        self.block[Pool.YIELD] = _function_address(yield_core)
        self.block[Pool.ACQUIRE_LOCK] = _function_address(_acquire_lock)
        self.block[Pool.RELEASE_LOCK] = _function_address(pythonapi.PyThread_release_lock)
        self._states: list[Array] = []
        self._spare_states: defaultdict[int, list[Array]] = defaultdict(list)
        self._workers: dict[int, Array] = {}
        self._started = 0
        self._states_served = 0
        _keep_forever(self)  # workers outlive the interpreter's clean-up at exit

    def take_state(self, threads: int) -> Array:
        """A state block for an execution context. A worker reads it after a run too, so it is reused, never freed."""
        try:
            return self._spare_states[threads].pop()
        except IndexError:
            state = _new_block(State.SLOTS + threads * BLOCK_WORDS)
            state[State.THREADS], state[State.POOL] = threads, address_of(self.block)
            self._states.append(state)
            return state

    def return_state(self, state: Array) -> None:
        self._spare_states[int(state[State.THREADS])].append(state)

    @property
    def lacks_workers(self) -> bool:
        """Whether `start_workers` has yet to succeed for all the state blocks that there are."""
        return self._states_served < len(self._states)

    def start_workers(self, functions: NativeFunctions) -> None:
        """Start as many workers as all contexts could use at once. If the system refuses one, runs do without it."""
        threads = [int(state[State.THREADS]) for state in self._states]
        self.block[Pool.CORES] = cores = usable_cores()
        self.block[Pool.SPIN_TICKS] = int(_SPIN_SECONDS * functions.ticks_per_second)
        self.block[Pool.RESERVED_TICKS] = int(_RESERVED_SECONDS * functions.ticks_per_second)
        wanted = min(max(cores, *threads) - 1, sum(threads) - len(threads))
        for number in range(self._started, wanted):
            if not self._start_worker(number, functions):
                return
            self._started = number + 1
        self._states_served = len(threads)

    def forget_workers(self) -> None:
        """For the child of a fork, which has neither the workers nor the other threads' runs."""
        self._workers.clear()
        self._started = self._states_served = 0
        self.block[[Pool.BUSY, Pool.CALLERS, Pool.STARVED, Pool.FIRST_WORKER]] = 0
        for state in self._states:
            state[State.RUNNING] = state[State.HELPERS] = 0
            slots = state[State.SLOTS :].reshape(-1, BLOCK_WORDS)
            slots[:, Slot.QUEUE] = slots[:, Slot.TAKEN] = 0

    def _start_worker(self, number: int, functions: NativeFunctions) -> bool:
        """If two threads are started for one number, the second ends at once."""
        if number not in self._workers:
            if not (lock := _allocate_lock()):
                return False
            _acquire_lock(lock, 0)
            worker = _new_block(BLOCK_WORDS)
            worker[Worker.POOL], worker[Worker.LOCK] = address_of(self.block), lock
            self._workers.setdefault(number, worker)
        _keep_forever(functions)  # the thread never leaves their code
        return _start_thread(functions.worker_address, address_of(self._workers[number])) != _NO_THREAD


def _new_block(words: int) -> Array:
    return aligned(np.zeros(words, np.int64))


def _function_address(function: Any) -> int | None:
    return ctypes.cast(function, c_void_p).value


pool = ThreadPool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget_workers)
