"""The time by which the run at hand must end. `Model.run` sets it, and whatever can take long checks it."""

from __future__ import annotations

import atexit
import os
import time
from _thread import TIMEOUT_MAX, LockType
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from upcreek.errors import DeadlineError
from upcreek.runtime.threads import new_lock, start_thread

_Result = TypeVar("_Result")

_in_background: dict[object, LockType] = {}
"""By its owner, a lock that is held until the work of a thread is done."""


class Deadline(NamedTuple):
    timeout: float
    end: float
    """On the clock of `time.monotonic`."""

    @property
    def seconds_left(self) -> float:
        return self.end - time.monotonic()

    def error(self) -> DeadlineError:
        return DeadlineError(f"the run did not end within its timeout of {self.timeout:g} seconds")


current: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def check() -> None:
    """Raise DeadlineError if the run at hand is out of time."""
    if (deadline := current.get()) and deadline.seconds_left <= 0:
        raise deadline.error()


@contextmanager
def after(timeout: float) -> Iterator[None]:
    token = current.set(Deadline(timeout, time.monotonic() + timeout))
    try:
        yield
    finally:
        current.reset(token)


def wait_for(work: Callable[[], _Result], owner: object) -> _Result:
    """Do work that cannot be stopped halfway. Under a deadline it gets a thread, and goes on if the run gives up.

    An owner has one such thread at a time, however many runs give up.
    """
    if (deadline := current.get()) is None:
        return work()
    results: list[_Result] = []
    errors: list[BaseException] = []
    (running := new_lock()).acquire()

    def in_background() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            _in_background.pop(owner, None)
            running.release()

    while (earlier := _in_background.setdefault(owner, running)) is not running:
        _join(earlier, deadline)
    try:
        start_thread(in_background)
    except RuntimeError:  # no thread is to be had
        in_background()
    _join(running, deadline)
    if errors:
        raise errors.pop()
    return results.pop()


def _join(running: LockType, deadline: Deadline) -> None:
    if not running.acquire(timeout=min(max(deadline.seconds_left, 0), TIMEOUT_MAX)):
        raise deadline.error()
    running.release()


@atexit.register
def _finish_background_work() -> None:
    """LLVM must not be torn down under it."""
    for running in list(_in_background.values()):
        with running:
            pass


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_background.clear)  # the threads do not come along
