"""Bounds on what a model's files may ask of the readers, each adjustable by an environment variable."""

from __future__ import annotations

import os
from dataclasses import dataclass

from upcreek.errors import InputError, ModelError


@dataclass(frozen=True)
class Limit:
    subject: str
    variable: str
    default: int

    def check(self, amount: int) -> None:
        setting = os.environ.get(self.variable) or str(self.default)
        try:
            limit = int(setting)
        except ValueError:
            raise InputError(f"{self.variable} must be a whole number, not {setting!r}") from None
        if amount > limit:
            raise ModelError(
                f"{self.subject} is {amount}, over the limit of {limit}; if you trust the model, raise {self.variable}"
            )


GRAPH_BYTES = Limit("the graph's size in bytes", "UPCREEK_MAX_GRAPH_BYTES", 256 << 20)
FILE_BYTES = Limit("the file's size in bytes", "UPCREEK_MAX_FILE_BYTES", 64 << 30)
NESTING = Limit("the depth of nested blocks", "UPCREEK_MAX_NESTING", 32)
