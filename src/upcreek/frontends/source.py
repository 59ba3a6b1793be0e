"""What the engine asks of a model, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from upcreek.ir import Array
from upcreek.ir.assumptions import Assumptions
from upcreek.ir.signature import Declaration, Lowered, Signature


class Summary(NamedTuple):
    """What is known of a model without parsing its files again."""

    inputs: dict[str, Declaration]
    """In feed order."""
    outputs: list[tuple[str, Declaration]]
    """In fetch order. One name may come twice."""
    stored_order: list[str]
    """The inputs in the order in which the file has them."""
    operator_types: frozenset[str]
    warning: str | None
    """What reading the files warns of."""
    is_quantized: bool
    """Whether lowering may give a `Quantize`."""


class ModelSource(ABC):
    path: Path
    summary: Summary

    digest: str | None
    """The hash of the files, or None to keep its plans out of the cache, as for a model given in memory."""

    @abstractmethod
    def lower(
        self,
        signature: Signature,
        feed: Sequence[Array] | None = None,
        *,
        for_any_size: bool = False,
        trace: list[Assumptions] | None = None,
    ) -> Lowered:
        """A graph of core operators. `feed` holds an array for each of the graph's inputs.

        With `for_any_size` it makes no guard that only buys a simpler graph. `trace` receives its assumptions
        even if it fails, and they then say which other inputs would fail too.
        """

    @abstractmethod
    def origins(self) -> set[str]:
        """How messages name each of its operations: `conv2d (conv2d_3.tmp_0)`."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Its part of a model's pickle, in built-in types: the bytes of its files, and any custom operators."""
