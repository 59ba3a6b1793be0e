"""Writing the files that users ask for."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from upcreek.errors import InputError

_DRAFT_PREFIX = ".upcreek-"
_STANDARD_INPUT = 0


def check_place(path: Path) -> None:
    """Refuse a path where no file can be, before any work is spent on its content."""
    path = path.expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "there is no such folder"))


def write_whole(path: Path, content: bytes) -> None:
    with writing_whole(path) as file:
        file.write(content)


@contextmanager
def writing_whole(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all: after a failure, an older one is as it was."""
    path = path.expanduser()
    if path.exists() and not (path.is_file() or path.is_dir()):  # such as /dev/null, which must not be replaced
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    # What `tempfile` makes is private, and a rename would keep that: a file's mode, and on Windows a folder's ACL.
    draft = path.with_name(_DRAFT_PREFIX + os.urandom(8).hex())
    try:
        try:
            with draft.open("xb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if _DRAFT_PREFIX in str(error.filename):
            error.filename = str(path)
        raise


class InputFiles:
    """The files that a command reads, by what they are and not by their names, since links give them many."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._identities = {_identity(_STANDARD_INPUT), *(_identity(os.path.expanduser(x)) for x in files)} - {None}

    def protect(self, output: Path) -> None:
        if _identity(os.path.expanduser(output)) in self._identities:
            raise InputError(f"{output} is an input, and is never written over: choose another place for the output")


def _identity(place: str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(place)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
