"""Locks that a fork waits for. A child has only the thread that forked, so another's lock would stay held."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from functools import partial

planning = threading.RLock()
"""Held while a graph is lowered and compiled, which also takes Python's locks on imports and cached properties."""

inside_llvm = threading.RLock()
"""Held for each use of LLVM. Whoever wants both locks takes `planning` first."""


def _wait_for(lock: threading.RLock) -> None:
    while True:
        with suppress(KeyboardInterrupt):  # Python would ignore it too, but fork without the lock
            lock.acquire()
            return


if hasattr(os, "register_at_fork"):
    for _lock in (inside_llvm, planning):  # before a fork, the last to be registered is the first to be called
        os.register_at_fork(
            before=partial(_wait_for, _lock), after_in_parent=_lock.release, after_in_child=_lock.release
        )
