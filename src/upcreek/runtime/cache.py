"""Compiled code on disk. Every entry is disposable: one that is missing, damaged or unwritable is compiled again."""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

SETTING = "UPCREEK_CACHE"
"""The environment variable that moves the cache."""

_DIGEST_SIZE = hashlib.sha256().digest_size
_PARTIAL = "partial-"
_LONGEST_WRITE_SECONDS = 3600


def folder() -> Path:
    return Path(os.environ.get(SETTING) or platformdirs.user_cache_dir("upcreek")) / "kernels"


def read(name: str) -> bytes | None:
    with suppress(OSError):
        if _is_private(folder()):
            stored = (folder() / name).read_bytes()
            digest, content = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
            return content if digest == _digest(name, content) else None
    return None


def write(name: str, content: bytes) -> None:
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder()):
            return
        _remove_abandoned(folder())
        descriptor, partial = tempfile.mkstemp(dir=folder(), prefix=_PARTIAL)
        try:
            with open(descriptor, "wb") as file:
                file.write(_digest(name, content) + content)
            os.replace(partial, folder() / name)
        finally:
            Path(partial).unlink(missing_ok=True)


@cache
def _remove_abandoned(place: Path) -> None:
    """Remove what writers that were killed left behind. Once in a process is enough."""
    for partial in place.glob(f"{_PARTIAL}*"):
        with suppress(OSError):  # its writer has just finished
            if time.time() - partial.stat().st_mtime > _LONGEST_WRITE_SECONDS:
                partial.unlink()


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _is_private(path: Path) -> bool:
    """Whoever can write to the cache can run code in this process."""
    status = path.stat()
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
