"""The time by which the run at hand must end. `Model.run` sets it, and whatever can take long looks at it."""

from __future__ import annotations

import atexit
import time
from _thread import TIMEOUT_MAX
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from upcreek.errors import DeadlineError
from upcreek.runtime.threads import new_lock, start_thread

_Result = TypeVar("_Result")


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


def wait_for(work: Callable[[], _Result]) -> _Result:
    """Do work that cannot be stopped halfway. Under a deadline it gets a thread, and goes on if the run gives up."""
    if (deadline := current.get()) is None:
        return work()
    results: list[_Result] = []
    errors: list[BaseException] = []
    running = new_lock()

    def in_background() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            atexit.unregister(running.acquire)
            running.release()

    running.acquire()
    try:
        atexit.register(running.acquire)  # LLVM must not be torn down under it
        start_thread(in_background)
    except RuntimeError:  # no thread is to be had
        in_background()
    if not running.acquire(timeout=min(max(deadline.seconds_left, 0), TIMEOUT_MAX)):
        raise deadline.error()
    running.release()
    if errors:
        raise errors.pop()
    return results.pop()
