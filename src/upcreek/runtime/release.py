"""Names for cache entries. Each covers the whole of upcreek's code, so no other release can misread an entry."""

from __future__ import annotations

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from functools import cache

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_IMPORTED_AT = time.time_ns()


def cache_key(*parts: object) -> str:
    """The parts, by their `repr`, must say all else that the entry depends on."""
    return hashlib.sha256(_release() + repr(parts).encode()).hexdigest()[:32]


def was_replaced() -> bool:
    """Whether upcreek was installed anew under this process, whose later imports are then of another release."""
    try:
        return _is_newer_than_process(os.stat(__file__))
    except OSError:  # as in a zip file or a frozen program
        return False


@cache
def _release() -> bytes:
    """Where the files may not be the code that is running, it is random, and matches no other process's."""
    digest = hashlib.sha256(f"{sys.implementation.cache_tag} {sys.platform} {np.__version__}".encode())
    try:
        for path in _code_files():
            with open(path, "rb", buffering=0) as file:
                digest.update(os.urandom(16) if _is_newer_than_process(os.fstat(file.fileno())) else file.read())
    except OSError:
        return os.urandom(16)
    return digest.digest()


def _is_newer_than_process(status: os.stat_result) -> bool:
    return _IMPORTED_AT < status.st_ctime_ns <= time.time_ns()


def _code_files() -> Iterator[str]:
    """The package's modules, as source or as bytecode, or else the zip file or the frozen program that holds them."""
    found = False
    for folder, inner, names in os.walk(_PACKAGE):
        inner[:] = sorted(name for name in inner if name != "__pycache__")
        for name in sorted(names):
            if name.endswith((".py", ".pyc", ".so", ".pyd")) and not name.startswith("."):
                found = True
                yield os.path.join(folder, name)
    if archive := getattr(__spec__.loader, "archive", None):
        yield archive
    elif getattr(sys, "frozen", False) or not found:
        yield sys.executable
