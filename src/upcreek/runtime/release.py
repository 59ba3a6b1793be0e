"""Names for cache entries. Each covers the whole of upcreek's code, so no other release can misread an entry."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cache

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def cache_key(*parts: object) -> str:
    """The parts, by their `repr`, must say all else that the entry depends on."""
    return hashlib.sha256(_release() + repr(parts).encode()).hexdigest()[:32]


@cache
def _release() -> bytes:
    digest = hashlib.sha256(f"{sys.implementation.cache_tag} {sys.platform} {np.__version__}".encode())
    for path in _code_files():
        with open(path, "rb") as file:
            digest.update(file.read())
    return digest.digest()


def _code_files() -> Iterator[str]:
    """The package's modules, as source or as bytecode, or else the zip file or the frozen program that holds them."""
    found = False
    for folder, inner, names in os.walk(_PACKAGE):
        inner[:] = sorted(name for name in inner if name != "__pycache__")
        for name in sorted(names):
            if name.endswith((".py", ".pyc", ".so", ".pyd")):
                found = True
                yield os.path.join(folder, name)
    if archive := getattr(__spec__.loader, "archive", None):
        yield archive
    elif getattr(sys, "frozen", False) or not found:
        yield sys.executable
