"""What the engine asks of a model, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from upcreek.formats.original import Original, join
from upcreek.ir import Array
from upcreek.ir.assumptions import Assumptions
from upcreek.ir.signature import Declaration, Lowered, Signature

Parsed = TypeVar("Parsed")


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
    metadata: dict[str, str]
    onnx_header: dict[str, Any] | None = None
    """For an ONNX model, what else ONNX Runtime reports of it, such as its producer and the names of its sizes."""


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


class ParsedSource(ModelSource, Generic[Parsed]):
    """A model that is known to be sound, as the bytes of its files. They are parsed each time that it is lowered."""

    def __init__(self, path: Path, summary: Summary, original: Original) -> None:
        self.path, self.summary, self.original, self.digest = path, summary, original, None
        self._kept: Parsed | None = None
        self._may_release = False

    @property
    def has_custom_operators(self) -> bool:
        return False

    def keep(self, parsed: Parsed) -> None:
        self._kept = parsed

    def move_to(self, original: Original) -> None:
        """Use another copy of the same bytes. What was parsed from the first is let go after the next lowering."""
        self.original, self._may_release = original, True

    def state(self) -> dict[str, Any]:
        graph, weights = self._joined()
        return {"path": str(self.path), "graph": graph, "weights": weights}

    @abstractmethod
    def _parse(self, graph: bytes, weights: bytes | dict[str, bytes]) -> Parsed: ...

    def _parsed(self, *, release: bool = False) -> Parsed:
        parsed = self._kept or self._parse(*self._joined())
        if release and self._may_release:
            self._kept = None
        return parsed

    def _joined(self) -> tuple[bytes, bytes | dict[str, bytes]]:
        graph, weights = self.original
        if isinstance(weights, dict):
            return join(graph), {name: join(pieces) for name, pieces in weights.items()}
        return join(graph), join(weights)
