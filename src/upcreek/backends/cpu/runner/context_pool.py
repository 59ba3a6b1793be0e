"""Lends machines to runs. Models share them, so a process holds as many as it has runs at one time.

What a huge input or a burst of calls took is given back once no run has needed it for a while.
"""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from upcreek.backends.cpu.runner.context import ExecutionContext

_PATIENCE_SECONDS = 5.0

_idle: defaultdict[int, list[ExecutionContext]] = defaultdict(list)
"""By their number of threads, the most recently used last. Whoever takes one out owns it, so there is no lock."""
_sweeper: threading.Timer | None = None

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # their threads do not come along


def lend_context(threads: int, work: Callable[[ExecutionContext], None]) -> None:
    """Not a context manager, whose own steps Ctrl-C could interrupt between the work and the clean-up."""
    idle = _idle[threads]
    try:
        machine = idle.pop()
    except IndexError:
        machine = ExecutionContext(threads)
    try:
        work(machine)
        machine.rest()
    except BaseException:
        machine.retire()  # it may have been stopped halfway through a change of its memory
        raise
    idle.append(machine)
    if (machine.has_grown or len(idle) > 1) and not (_sweeper and _sweeper.is_alive()):
        _sweep_later()


def _sweep_later() -> None:
    global _sweeper
    _sweeper = threading.Timer(_PATIENCE_SECONDS, _sweep)
    _sweeper.name, _sweeper.daemon = "upcreek-sweeper", True
    with suppress(RuntimeError):  # no thread is to be had
        _sweeper.start()


def _sweep() -> None:
    """Retire idle machines, all but one of ordinary size for each number of threads."""
    global _sweeper
    _sweeper, more_to_do = None, False
    for idle in list(_idle.values()):
        for rank, machine in enumerate(idle[::-1]):
            if not (rank or machine.has_grown):
                continue
            if time.monotonic() - machine.last_used < _PATIENCE_SECONDS:
                more_to_do = True
                continue
            with suppress(ValueError):  # a run has just taken it
                idle.remove(machine)
                machine.retire()
    if more_to_do and _sweeper is None:
        _sweep_later()
