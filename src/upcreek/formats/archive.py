"""Models in the .tar and .tar.gz archives that Paddle's model zoos serve."""

from __future__ import annotations

import posixpath
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path, PureWindowsPath

from upcreek.errors import ModelError, UpcreekError
from upcreek.formats.byte_reader import blame
from upcreek.formats.files import find_model_folders
from upcreek.limits import FILE_BYTES


@contextmanager
def unpacked(archive: Path, inside: Path) -> Iterator[tuple[Path, Path]]:
    """A temporary folder with the archive's files, and the model there that lies at or below a path inside it."""
    with tempfile.TemporaryDirectory(prefix="upcreek-") as scratch:
        root = Path(scratch)
        try:
            with blame(archive):
                _unpack(archive, root)
                start = _find_model(root, root.joinpath(*_parts(inside.as_posix())))
            yield root, start
        except UpcreekError as error:
            error.args = (str(error).replace(scratch, str(archive)),)
            raise


def _find_model(root: Path, start: Path) -> Path:
    folders = find_model_folders(start) if start.is_dir() else []
    if len(folders) > 1:
        choices = ", ".join(folder.relative_to(root).as_posix() for folder in folders)
        raise ModelError(f"it holds several models: {choices}; choose one with a path such as {folders[0]}")
    if folders:
        return folders[0]
    # Zoos serve training checkpoints in the same way, and the reader says so when it sees their folder.
    return next((checkpoint.parent for checkpoint in start.rglob("[!.]*.pdparams")), start)


def _unpack(archive: Path, root: Path) -> None:
    """Only plain files are made, never links, so nothing can lead outside `root`."""
    total = 0
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                parts = _parts(member.name)
                if not parts or any(part.startswith(".") for part in parts):  # as macOS's `._` files do
                    continue
                if (file := _file_behind(tar, member)) is None or (content := tar.extractfile(file)) is None:
                    continue
                total += file.size
                FILE_BYTES.check(total)
                path = root.joinpath(*parts)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
            # gzip compares its checksum only at the very end, and damaged weights show in no other way.
            while tar.fileobj.read(1 << 20):
                pass
    except (tarfile.TarError, EOFError, zlib.error, BadGzipFile) as error:
        raise ModelError(f"the archive is truncated or damaged ({error}); download it again") from error


def _file_behind(tar: tarfile.TarFile, member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """The member if it is a file, or the file in the same archive that it links to."""
    if member.issym() or member.islnk():
        folder = posixpath.dirname(member.name) if member.issym() else ""
        target = posixpath.normpath(posixpath.join(folder, member.linkname))
        member = next((other for other in tar.getmembers() if posixpath.normpath(other.name) == target), member)
    return member if member.isfile() else None


def _parts(name: str) -> tuple[str, ...]:
    # By Windows's rules, the stricter ones, so that an archive means the same everywhere.
    path = PureWindowsPath(name)
    if path.anchor or "\0" in name or any(part == ".." or PureWindowsPath(part).drive for part in path.parts):
        raise ModelError(f"{name!r} leads outside the archive")
    return path.parts
