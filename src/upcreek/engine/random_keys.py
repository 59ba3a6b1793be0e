"""Where each run's `RANDOM_KEY` comes from."""

from __future__ import annotations

import hashlib
import itertools
import os
from typing import Any

import numpy as np

from upcreek.errors import InputError


class RandomKeys:
    """A sequence that a seed fixes. Without one, keys come from the system, so forks and copies share nothing."""

    def __init__(self, seed: int | None = None) -> None:
        self.restart(seed)

    @property
    def seed(self) -> int | None:
        return self._sequence[0]

    def restart(self, seed: Any) -> None:
        if seed is not None and (isinstance(seed, bool) or not isinstance(seed, int | np.integer)):
            raise InputError(f"seed must be an integer or None, not {seed!r}")
        self._sequence = None if seed is None else int(seed), itertools.count()

    def take(self) -> int:
        """The next key, of 63 bits. Threads need no lock, since `next` of a count is atomic."""
        seed, runs = self._sequence
        entropy = os.urandom(8) if seed is None else hashlib.sha256(f"{seed:x} {next(runs)}".encode()).digest()[:8]
        return int.from_bytes(entropy, "little") >> 1
