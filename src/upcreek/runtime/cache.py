"""Compiled code on disk. Every entry is disposable: one that is missing, damaged or unwritable is compiled again."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

SETTING = "UPCREEK_CACHE"
"""The environment variable that moves the cache."""

_DIGEST_SIZE = hashlib.sha256().digest_size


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
        descriptor, partial = tempfile.mkstemp(dir=folder(), prefix="partial-")
        try:
            with open(descriptor, "wb") as file:
                file.write(_digest(name, content) + content)
            os.replace(partial, folder() / name)
        finally:
            Path(partial).unlink(missing_ok=True)


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _is_private(path: Path) -> bool:
    """Whoever can write to the cache can run code in this process."""
    status = path.stat()
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
