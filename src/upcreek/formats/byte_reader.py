"""Reading untrusted bytes from front to back. No length in a file is believed before it is checked."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcreek.errors import ModelError, UnsupportedError
from upcreek.limits import FILE_BYTES

HEAD_BYTES = 512

Pieces = list[bytes | memoryview]
"""A file's bytes in the portions in which they were read. Weights are views of these, so keeping them costs little."""


class ByteReader:
    """A position in a file or in bytes."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.size = self.remaining = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        self.head = stream.read(HEAD_BYTES)
        stream.seek(0)
        self.pieces: Pieces = []

    def require(self, count: int) -> None:
        if not 0 <= count <= self.remaining:
            raise ModelError(
                f"truncated or damaged: {count} bytes are needed at offset {self.size - self.remaining}, "
                f"but {self.remaining} remain; download or export the model again"
            )

    def take(self, count: int) -> bytes:
        self.require(count)
        data = self._stream.read(count)
        self._advance(len(data), count)
        self.pieces.append(data)
        return data

    def number(self, code: str) -> Any:
        """One little-endian value, by its `struct` code."""
        return struct.unpack("<" + code, self.take(struct.calcsize("<" + code)))[0]

    def buffer(self, count: int) -> NDArray[np.uint8]:
        """Bytes read straight into memory that is aligned for every element type, as records in a file are not."""
        self.require(count)
        data = np.empty(count, np.uint8)
        self._advance(self._stream.readinto(data.data), count)
        self.pieces.append(data.data)
        return data

    def finish(self, last: str) -> None:
        if self.remaining:
            raise ModelError(f"{self.remaining} bytes follow {last}: the file is damaged or belongs to another model")

    def _advance(self, received: int, count: int) -> None:
        if received != count:
            raise ModelError("the file shrank while it was being read; wait until it is completely written")
        self.remaining -= count


@contextmanager
def blame(culprit: object) -> Iterator[None]:
    """Begin the message of any error inside with `culprit`, so that readers need not know their file's name."""
    try:
        yield
    except (ModelError, UnsupportedError) as error:
        error.args = (f"{culprit}: {error}",)
        raise
    except OSError as error:
        raise ModelError(f"{culprit}: cannot be read: {error.strerror or error}") from error
    except MemoryError:
        raise ModelError(f"{culprit}: there is not enough memory to read it") from None
    except RecursionError:
        raise ModelError(f"{culprit}: its contents are nested too deeply") from None


@contextmanager
def open_reader(content: Path | bytes, label: object = None) -> Iterator[ByteReader]:
    """Open a file, or bytes that errors will call `label`."""
    with blame(label or content):
        # Opening a pipe would block, and a device has no end.
        if isinstance(content, Path) and not content.is_file():
            raise ModelError("not a regular file" if content.exists() else "the file is missing")
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
            reader = ByteReader(stream)
            FILE_BYTES.check(reader.size)
            yield reader
