"""Bounds on what a model or a document may ask for, each with an environment variable. docs/limits.md lists them."""

from __future__ import annotations

import os
from dataclasses import dataclass

from upcreek.errors import InputError, ModelError, UpcreekError

MAX_RANK = 32
"""NumPy's own bound on axes, before its version 2."""

_LARGEST = 1 << 62
"""Native code counts in int64."""


@dataclass(frozen=True)
class Limit:
    subject: str
    variable: str
    default: int
    error: type[UpcreekError]
    of: str = "model"
    """For the message: "if you trust the model"."""

    def read(self) -> Bound:
        setting = os.environ.get(self.variable) or str(self.default)
        try:
            return Bound(self, max(0, min(int(setting), _LARGEST)))
        except ValueError:
            raise InputError(f"{self.variable} must be a whole number, not {setting!r}") from None

    def check(self, amount: int) -> None:
        self.read().check(amount)

    @property
    def message(self) -> str:
        """With a `{}` for the amount, and one for the bound."""
        return f"{self.subject} is {{}}, over the limit of {{}}; if you trust the {self.of}, raise {self.variable}"


@dataclass(frozen=True)
class Bound:
    """A limit as it was set at one moment."""

    limit: Limit
    most: int

    def check(self, amount: int, origin: str = "") -> None:
        if amount > self.most:
            message = self.limit.message.format(amount, self.most)
            raise self.limit.error(f"{origin}: {message}" if origin else message)


GRAPH_BYTES = Limit("the graph's size in bytes", "UPCREEK_MAX_GRAPH_BYTES", 256 << 20, ModelError)
FILE_BYTES = Limit("the file's size in bytes", "UPCREEK_MAX_FILE_BYTES", 64 << 30, ModelError)
NESTING = Limit("the depth of nested blocks", "UPCREEK_MAX_NESTING", 32, ModelError)
TENSOR_BYTES = Limit("a tensor's size in bytes", "UPCREEK_MAX_TENSOR_BYTES", 16 << 30, InputError)
CACHE_BYTES = Limit("the cache's size in bytes", "UPCREEK_MAX_CACHE_BYTES", 4 << 30, InputError)
LOOP_TRIPS = Limit("the number of the loop's trips", "UPCREEK_MAX_LOOP_TRIPS", 10_000_000, InputError)
PAGE_PIXELS = Limit("a page's number of pixels", "UPCREEK_MAX_PIXELS", 80_000_000, InputError, "file")
PAGES = Limit("its number of pages", "UPCREEK_MAX_PAGES", 10_000, InputError, "file")
