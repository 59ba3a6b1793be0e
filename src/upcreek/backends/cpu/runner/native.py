"""Loads the runner's own native functions. No other module that a run needs imports their generators."""

from __future__ import annotations

import ctypes
import marshal
import pkgutil
import time
from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from upcreek.backends.cpu.native.loader import Library, ObjectCode, toolchain
from upcreek.backends.cpu.native.targets import Target, host_targets
from upcreek.runtime import cache
from upcreek.runtime.forking import delaying_forks
from upcreek.runtime.release import cache_key
from upcreek.runtime.threads import start_thread

if TYPE_CHECKING:
    from upcreek.backends.cpu.native.code import Code

FUNCTIONS = ("interpreter", "worker", "clock")

_CALIBRATION_SECONDS = 50e-6

_loaded: list[NativeFunctions] = []
_loading = RLock()


def generator(name: str) -> Callable[[Target, str], Code]:
    return pkgutil.resolve_name(f"{__package__}.{name}:generate_{name}")


def runner_code() -> list[ObjectCode]:
    """For the lowest instruction set, so that one entry in the cache serves every processor."""
    target = host_targets()[-1]
    entry = f"runner-{cache_key(toolchain(target))}"
    if (stored := cache.read(entry)) is None:
        from upcreek.backends.cpu.native.compiler import compile_functions

        compiled = compile_functions(target, {name: partial(generator(name), target) for name in FUNCTIONS})
        stored = marshal.dumps([tuple(compiled[name]) for name in FUNCTIONS])
        cache.write(entry, stored)
    return [ObjectCode(*function) for function in marshal.loads(stored)]


class NativeFunctions:
    def __init__(self) -> None:
        self._library = Library(functions := runner_code())
        addresses = {name: self._library.addresses[function.name] for name, function in zip(FUNCTIONS, functions)}
        word = ctypes.c_int64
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


def native() -> NativeFunctions:
    """Loaded once and never unloaded, since sleeping workers are inside its code."""
    if not _loaded:
        with delaying_forks(), _loading:
            if not _loaded:
                _loaded.append(NativeFunctions())
    return _loaded[0]


@contextmanager
def loading_meanwhile() -> Iterator[None]:
    """Have another core compile these functions while the block keeps Python busy."""

    def load() -> None:
        with suppress(Exception):  # the block's thread meets the same error afterwards
            native()

    if not _loaded:
        with suppress(RuntimeError):  # no thread is to be had
            start_thread(load)
    try:
        yield
    finally:
        native()
