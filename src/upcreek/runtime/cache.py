"""The disk cache: named entries, each a file. One that is missing, damaged or unwritable is simply made again.

An entry is its content and then a checksum. It is written under another name and renamed, and never changed after
that, so a process that has mapped it is not disturbed when another replaces or evicts it.

Entries hold machine code, so only those that nobody but root and the user can have written are read.
"""

from __future__ import annotations

import mmap
import os
import stat
import sys
import time
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from upcreek.limits import CACHE_BYTES
from upcreek.runtime.release import was_replaced

SETTING = "UPCREEK_CACHE"
"""The environment variable that moves the cache."""

_SUFFIX = ".upcreek"
"""Files without it are not ours, and are never changed or removed."""
_PARTIAL = "partial-"
_CHECKSUM_BYTES = 4
_CHECKED_AT_ONCE = 16 << 20
_LONGEST_WRITE_SECONDS = 3600
_SCANS_PER_FILL = 32
"""The folder is scanned whenever a process has written this fraction of the limit."""
_WITHOUT_DESCRIPTOR: dict[str, Any] = {"trackfd": False} if sys.version_info >= (3, 13) and os.name == "posix" else {}

_sharing: set[Path] = set()
_ignored: set[Path] = set()
_room: dict[tuple[Path, int], int] = {}
"""By folder and limit, the bytes that this process may write before it scans the folder again."""


def default_root() -> Path:
    import platformdirs

    return Path(platformdirs.user_cache_dir("upcreek"))


def root() -> Path:
    setting = os.environ.get(SETTING)
    return Path(os.path.expanduser(setting)) if setting else default_root()


def folder() -> Path:
    return root() / "entries"


def read(name: str) -> bytes | None:
    with suppress(OSError), _opened(name) as file:
        stored = file.read()
        content = stored[:-_CHECKSUM_BYTES]
        return content if stored[-_CHECKSUM_BYTES:] == _checksum(name, [content]) else None
    return None


def map_read_only(name: str) -> memoryview | None:
    """An entry in memory that all processes share. It starts on a page, and only the pages in use are resident."""
    with suppress(OSError, ValueError), _opened(name) as file:  # an empty file cannot be mapped
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, **_WITHOUT_DESCRIPTOR)
        content = memoryview(mapping)[:-_CHECKSUM_BYTES]

        def parts() -> Iterator[memoryview]:
            for start in range(0, len(content), _CHECKED_AT_ONCE):
                yield content[start : start + _CHECKED_AT_ONCE]
                if hasattr(mapping, "madvise"):
                    mapping.madvise(mmap.MADV_DONTNEED, start, _CHECKED_AT_ONCE)

        return content if mapping[-_CHECKSUM_BYTES:] == _checksum(name, parts()) else None
    return None


def write(name: str, *parts: bytes | memoryview) -> bool:
    """Store the parts, one after another, and say whether that worked. Unless `shared`, only the user can read it."""
    size, limit = sum(memoryview(part).nbytes for part in parts) + _CHECKSUM_BYTES, CACHE_BYTES.read().most
    with suppress(OSError):
        _create()
        if size > limit or was_replaced() or not _is_trusted():
            return False
        _make_room(size, limit)
        partial = _path(f"{_PARTIAL}{os.urandom(8).hex()}")
        try:
            with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.writelines([*parts, _checksum(name, parts)])
            _share(partial)
            os.replace(partial, _path(name))
        finally:
            partial.unlink(missing_ok=True)
        return True
    return False


def names(prefix: str = "") -> list[str]:
    """The entries whose names start so."""
    return sorted(entry.name.removesuffix(_SUFFIX) for entry in _entries() if entry.name.startswith(prefix))


def size() -> int:
    return sum(status.st_size for _, status in _statuses())


def objection() -> str | None:
    """Why the cache is ignored, if it is."""
    for place in (root(), folder()):
        with suppress(FileNotFoundError, NotADirectoryError):
            try:
                status = place.stat()
            except PermissionError:
                return _unreadable(place)
            if stat.S_ISDIR(status.st_mode) and (reason := _distrust(place, status)):
                return reason
    return _unreadable(folder()) if folder().is_dir() and not os.access(folder(), os.R_OK | os.X_OK) else None


@contextmanager
def shared() -> Iterator[None]:
    """Let every user read the entries that are used or written inside the block. The others stay as they are."""
    for missing in [place for place in (folder(), *folder().parents) if not place.exists()][::-1]:
        missing.mkdir(exist_ok=True)
        missing.chmod(0o755)
    mode = stat.S_IMODE(root().stat().st_mode)
    if list(root().iterdir()) == [folder()] and not mode & stat.S_ISVTX:
        root().chmod(0o755)
    elif not mode & stat.S_IXOTH:  # others may pass through a folder that holds more than the cache, but not list it
        root().chmod(mode | 0o011)
    folder().chmod(folder().stat().st_mode | 0o055)
    _sharing.add(root())
    try:
        yield
    finally:
        _sharing.discard(root())


def _share(path: Path) -> None:
    if _sharing and root() in _sharing:
        path.chmod(0o644)


def _path(name: str) -> Path:
    return folder() / (name + _SUFFIX)


def _checksum(name: str, parts: Sequence[bytes | memoryview] | Iterator[memoryview]) -> bytes:
    checksum = zlib.crc32(name.encode())
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum.to_bytes(_CHECKSUM_BYTES, "little")


def _create() -> None:
    root().mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.environ.get(SETTING) and root().stat().st_mode & 0o077:
        root().chmod(0o700)  # an earlier release left it open to other users
    folder().mkdir(mode=0o700, exist_ok=True)


# Trust


@contextmanager
def _opened(name: str) -> Iterator[BinaryIO]:
    """Raises OSError unless the entry is there and trusted."""
    path = _path(name)
    if not _is_trusted():
        raise PermissionError
    try:
        file = path.open("rb")
    except PermissionError:
        _warn_once(_unreadable(path), "a part of the cache")
        raise
    with file:
        status = os.fstat(file.fileno())
        if reason := _distrust(path, status):
            _warn_once(reason)
            raise PermissionError
        with suppress(OSError):  # eviction goes by this time, which many file systems do not keep by themselves
            os.utime(path, ns=(time.time_ns(), status.st_mtime_ns))
        _share(path)
        yield file


def _is_trusted() -> bool:
    if reason := objection():
        _warn_once(reason)
    return not reason


def _distrust(path: Path, status: os.stat_result) -> str | None:
    if not hasattr(os, "geteuid"):
        return None
    if status.st_uid not in (0, os.geteuid()):
        return f"{path} belongs to another user, who could put code there: give it to root or to this user"
    # In a folder such as /tmp, others can add files but cannot replace ours.
    if status.st_mode & 0o022 and not (path == root() and status.st_mode & stat.S_ISVTX):
        return f"other users can write to {path}, and could put code there: chmod go-w it, or name a folder inside it"
    return None


def _unreadable(path: Path) -> str:
    return f"this user cannot read {path}: `upcreek compile` fills a cache that everyone can read"


def _warn_once(reason: str, what: str = "the cache") -> None:
    if root() not in _ignored:
        _ignored.add(root())
        warnings.warn(f"{what} is ignored, so models are compiled anew, since {reason}", RuntimeWarning, stacklevel=1)


# Eviction


def _make_room(size: int, limit: int) -> None:
    """Remove what killed writers left behind, and the entries that were used longest ago."""
    key = folder(), limit
    if _room.get(key, -1) < size:
        _room[key] = max(size, limit // _SCANS_PER_FILL)
        free = limit - _room[key]
        for path, status in sorted(_statuses(), key=lambda item: -item[1].st_atime_ns):
            free -= status.st_size
            is_partial = path.name.startswith(_PARTIAL)
            if time.time() - status.st_mtime > _LONGEST_WRITE_SECONDS if is_partial else free < 0:
                with suppress(OSError):  # another process has removed it or, on Windows, is using it
                    path.unlink()
    _room[key] -= size


def _entries() -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder()) as listing:
        return [entry for entry in listing if entry.name.endswith(_SUFFIX) and entry.is_file(follow_symlinks=False)]
    return []


def _statuses() -> Iterator[tuple[Path, os.stat_result]]:
    for entry in _entries():
        with suppress(OSError):
            yield Path(entry), entry.stat()
