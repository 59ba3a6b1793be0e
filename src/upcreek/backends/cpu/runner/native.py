"""Loads the runner's own native functions. No other module that a run needs imports their generators."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from functools import cache, partial

from upcreek.backends.cpu.native.compiler import Library
from upcreek.backends.cpu.native.targets import host_targets
from upcreek.backends.cpu.runner.clock import generate_clock
from upcreek.backends.cpu.runner.interpreter import generate_interpreter
from upcreek.backends.cpu.runner.worker import generate_worker

GENERATORS = {"interpreter": generate_interpreter, "worker": generate_worker, "clock": generate_clock}

_CALIBRATION_SECONDS = 50e-6


class NativeFunctions:
    def __init__(self) -> None:
        target = host_targets()[-1]
        self._library = Library(target, {key: partial(generate, target) for key, generate in GENERATORS.items()})
        word, addresses = ctypes.c_int64, self._library.addresses
        self.interpret = ctypes.CFUNCTYPE(word, word, word, word)(addresses["interpreter"])
        self.worker_address = addresses["worker"]
        self.clock = ctypes.PYFUNCTYPE(word)(addresses["clock"])  # keeps the GIL, so a reading is not delayed
        # An interrupted measurement comes out too low, never too high.
        self.ticks_per_second = max(_measure_rate(self.clock) for _ in range(3))


def _measure_rate(clock: Callable[[], int]) -> float:
    start = time.perf_counter()
    first_tick = clock()
    while time.perf_counter() - start < _CALIBRATION_SECONDS:
        pass
    return (clock() - first_tick) / (time.perf_counter() - start)


native = cache(NativeFunctions)
