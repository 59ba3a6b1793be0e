"""The system's own threads and locks, also where gevent has put greenlets in their place."""

from __future__ import annotations

import _thread
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def _unpatched(name: str) -> Any:
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original("_thread", name) if monkey else getattr(_thread, name)


def new_lock() -> _thread.LockType:
    return _unpatched("allocate_lock")()


def start_thread(work: Callable[[], object]) -> None:
    """Start a daemon thread. Raises RuntimeError if the system has none to give."""
    _unpatched("start_new_thread")(work, ())


def sleep(seconds: float) -> None:
    """Block the thread. gevent's `time.sleep` would give it an event loop, with files that it never closes."""
    lock = new_lock()
    lock.acquire()
    lock.acquire(timeout=seconds)


def parallel_map(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int) -> list[_Result]:
    """For work that releases the GIL. The caller is one of the threads, and the first error stops them all."""
    pending, results, errors = deque(enumerate(items)), dict[int, _Result](), list[BaseException]()

    def take_items(running: _thread.LockType | None = None) -> None:
        try:
            while not errors:
                try:
                    index, item = pending.popleft()
                except IndexError:
                    return
                results[index] = work(item)
        except BaseException as error:
            errors.append(error)
        finally:
            if running:
                running.release()

    helpers = []
    with suppress(RuntimeError):  # no more threads are to be had
        for _ in range(min(threads, len(items)) - 1):
            (running := new_lock()).acquire()
            start_thread(partial(take_items, running))
            helpers.append(running)
    take_items()
    for running in helpers:
        running.acquire()
    if errors:
        raise errors.pop(0)
    return [results[index] for index in range(len(items))]
