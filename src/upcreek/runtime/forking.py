"""What a fork waits for. A child has only the thread that forked, so a lock that another held would stay held.

The locks are `_thread`'s, which gevent leaves alone.
"""

from __future__ import annotations

import logging  # noqa: F401 (its own hook must come after ours, or a fork would hold its lock while it waits)
import os
from _thread import RLock
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

inside_llvm = RLock()
"""Held while object code is loaded or unloaded, which can happen outside `delaying_forks`."""

short_locks = [inside_llvm]
"""Locks that any thread may take at any time, as in a finalizer. A fork takes them last, in this order."""

_held: list[RLock] = []
_entrance = RLock()
_inside: set[RLock] = set()
"""A held lock for each thread in `delaying_forks`."""
_entered = ContextVar("entered", default=False)


@contextmanager
def delaying_forks() -> Iterator[None]:
    """For loading and compiling, which take a model's lock and Python's locks on imports. Threads enter together."""
    if _entered.get():
        yield
        return
    own = RLock()
    with own:
        try:
            with _entrance:
                _inside.add(own)
            _entered.set(True)
            yield
        finally:
            _entered.set(False)
            _inside.discard(own)


def _wait_for(lock: RLock) -> None:
    while True:
        with suppress(KeyboardInterrupt):  # Python would ignore it too, but fork without the lock
            lock.acquire()
            return


def _before_fork() -> None:
    _wait_for(_entrance)
    for lock in list(_inside):
        _wait_for(lock)
        lock.release()
    for lock in short_locks:
        _wait_for(lock)
        _held.append(lock)


def _after_fork() -> None:
    while _held:
        _held.pop().release()
    _entrance.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
