"""The bytes of a model's files."""

from __future__ import annotations

import hashlib
import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from upcreek.formats.byte_reader import Pieces

_READ_AT_ONCE = 4 << 20

File: TypeAlias = Iterable[bytes | memoryview]


class Original(NamedTuple):
    graph: Pieces
    weights: Pieces | dict[str, Pieces]
    """One file for all the weights, or a file for each by the weight's name."""

    @property
    def files(self) -> list[Pieces]:
        return [self.graph, *self.weights.values()] if isinstance(self.weights, dict) else [self.graph, self.weights]

    @property
    def weight_names(self) -> list[str] | None:
        return list(self.weights) if isinstance(self.weights, dict) else None

    @staticmethod
    def of(files: list[Pieces], weight_names: list[str] | None) -> Original:
        return Original(files[0], files[1] if weight_names is None else dict(zip(weight_names, files[1:])))


def join(pieces: Pieces) -> bytes:
    """A file's bytes. Where they are mapped from the disk, the pages that this reads do not stay resident."""
    content = b"".join(pieces)
    for piece in pieces:
        if isinstance(piece, memoryview) and isinstance(piece.obj, mmap.mmap) and hasattr(piece.obj, "madvise"):
            piece.obj.madvise(mmap.MADV_DONTNEED)
    return content


def digest_of(files: Iterable[File], weight_names: list[str] | None = None) -> str:
    whole = hashlib.sha256(repr(weight_names).encode())
    for file in files:
        digest = hashlib.sha256()
        for piece in file:
            digest.update(piece)
        whole.update(digest.digest())
    return whole.hexdigest()


def stream(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(_READ_AT_ONCE):
            yield piece
