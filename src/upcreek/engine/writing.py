"""Writing the files that users ask for."""

from __future__ import annotations

import tempfile
from pathlib import Path

from upcreek.errors import InputError


def check_place(path: Path) -> None:
    """Refuse a path where no file can be, before any work is spent on its content."""
    path = path.expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "there is no such folder"))


def write_whole(path: Path, content: bytes) -> None:
    """The file appears whole or not at all: after a failure, an older one is as it was."""
    path = path.expanduser().resolve()
    try:
        # A file in a temporary folder, unlike a temporary file, gets the usual permissions.
        with tempfile.TemporaryDirectory(prefix=".upcreek-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(content)
            draft.replace(path)
    except OSError as error:
        if error.filename:
            error.filename = str(path)  # not the draft
        raise
