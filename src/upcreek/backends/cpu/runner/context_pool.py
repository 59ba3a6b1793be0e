"""Lends execution contexts to runs. Models share them, so a process holds as many as it has runs at one time.

A sweeper thread frees the contexts that a huge input or a burst of calls left, once they have been idle for a while.
"""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from upcreek.backends.cpu.runner.context import ExecutionContext
from upcreek.errors import DeadlineError
from upcreek.runtime.threads import new_lock, sleep, start_thread

_IDLE_SECONDS = 5.0

_idle: defaultdict[int, list[ExecutionContext]] = defaultdict(list)
"""By their number of threads, the most recently used last. Whoever takes one out owns it, so there is no lock."""
_sweeping = new_lock()
"""Held by the sweeper. Nothing waits for it."""


def lend_context(threads: int, work: Callable[[ExecutionContext], None]) -> None:
    """Call `work` with a context. An unexpected exception drops it, as it may be halfway through changing its memory.

    This is not a context manager, whose own steps Ctrl-C could interrupt between the work and the clean-up.
    """
    idle = _idle[threads]
    try:
        context = idle.pop()
    except IndexError:
        context = ExecutionContext(threads)
    try:
        work(context)
    except DeadlineError:
        _take_back(context, idle)
        raise
    _take_back(context, idle)


def _take_back(context: ExecutionContext, idle: list[ExecutionContext]) -> None:
    context.end_run()
    idle.append(context)
    if (context.has_grown or len(idle) > 1) and not _sweeping.locked():
        with suppress(RuntimeError):  # the system has no thread to give
            start_thread(_sweep)


def _sweep() -> None:
    # The test for surplus follows the release, so it sees the context of any run that found the lock held.
    while _surplus() and (lock := _sweeping).acquire(blocking=False):
        try:
            sleep(_IDLE_SECONDS)
            _free_unused()
        finally:
            lock.release()


def _surplus() -> list[tuple[list[ExecutionContext], ExecutionContext]]:
    """The idle contexts, each with its list, apart from one of ordinary size for each number of threads."""
    return [
        (idle, context)
        for idle in list(_idle.values())
        for rank, context in enumerate(idle[::-1])
        if rank or context.has_grown
    ]


def _free_unused() -> None:
    for idle, context in _surplus():
        if time.monotonic() - context.last_used >= _IDLE_SECONDS:
            with suppress(ValueError):  # a run has just taken it
                idle.remove(context)


def _reset_after_fork() -> None:
    """The child has no sweeper, and would have to copy each page of an inherited arena that it wrote."""
    global _sweeping
    _sweeping = new_lock()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
