"""The time by which the run at hand must end. `Model.run` sets it, and whatever can take long looks at it."""

from __future__ import annotations

import time
from contextvars import ContextVar
from typing import NamedTuple

from upcreek.errors import DeadlineError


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
