"""The system's own threads and locks, also where gevent has put greenlets in their place."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from typing import Any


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
