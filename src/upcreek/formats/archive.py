"""Models in .tar, .tar.gz and .zip archives, as Paddle's model zoos serve them and users pass them on."""

from __future__ import annotations

import posixpath
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from gzip import BadGzipFile
from pathlib import Path, PureWindowsPath
from typing import IO

from upcreek.errors import ModelError, UpcreekError
from upcreek.formats.byte_reader import blame
from upcreek.formats.files import find_model_folders
from upcreek.limits import FILE_BYTES

_ENCRYPTED = 1
"""The flag of a zip member that needs a password."""
_LONGEST_LINK = 4096

_File = tuple[tuple[str, ...], int, IO[bytes]]
"""The parts of its path in the archive, its size and its content."""


@contextmanager
def unpacked(archive: Path, inside: Path, *, is_zip: bool) -> Iterator[tuple[Path, Path]]:
    """A temporary folder with the archive's files, and the model there that lies at or below a path inside it."""
    with tempfile.TemporaryDirectory(prefix="upcreek-") as scratch:
        root = Path(scratch)
        try:
            with blame(archive), closing((_zip_files if is_zip else _tar_files)(archive)) as files:
                _unpack(files, root)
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
    return next((file.parent for file in start.rglob("*") if file.suffix in (".pdparams", ".safetensors")), start)


def _unpack(files: Iterator[_File], root: Path) -> None:
    """Only plain files are made, never links, so nothing can lead outside `root`."""
    total = 0
    try:
        for parts, size, content in files:
            total += size
            FILE_BYTES.check(total)
            path = root.joinpath(*parts)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as copy:
                shutil.copyfileobj(content, copy)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, UnicodeError, zlib.error, BadGzipFile) as error:
        raise ModelError(f"the archive is truncated or damaged ({error}); download it again") from error


def _tar_files(archive: Path) -> Generator[_File, None, None]:
    with tarfile.open(archive) as tar:
        for member in tar:
            parts = _parts(member.name)
            if _is_wanted(parts) and (file := _file_behind(tar, member)) and (content := tar.extractfile(file)):
                yield parts, file.size, content
        # gzip compares its checksum only at the very end, and damaged weights show in no other way.
        while tar.fileobj.read(1 << 20):
            pass
        if 0 < tar.fileobj.tell() - tar.offset < tarfile.BLOCKSIZE:  # tarfile takes this for the archive's end
            raise EOFError("it ends inside a file's header")


def _zip_files(archive: Path) -> Generator[_File, None, None]:
    try:
        with zipfile.ZipFile(archive) as zipped:
            for member in zipped.infolist():
                parts = _parts(member.filename)
                if _is_wanted(parts) and (file := _zipped_file_behind(zipped, member)):
                    with _open_zipped(zipped, file) as content:
                        yield parts, file.file_size, content
    except NotImplementedError as error:
        raise ModelError(f"the archive cannot be read ({error}); unpack it and give the folder") from error


def _open_zipped(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """It gives no more than the member's stated size. With bzip2 or LZMA, Python would first inflate any amount."""
    if member.flag_bits & _ENCRYPTED or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise NotImplementedError(f"{member.filename} is encrypted, or compressed otherwise than by deflate")
    return zipped.open(member)


def _is_wanted(parts: tuple[str, ...]) -> bool:
    """Hidden files, such as macOS's `._NAME`, are not. Hidden folders, such as `.paddleocr`, may hold the models."""
    return bool(parts) and not parts[-1].startswith(".")


def _zipped_file_behind(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> zipfile.ZipInfo | None:
    """As `_file_behind`. A link is a member with that Unix mode, which holds its target."""
    if stat.S_ISLNK(member.external_attr >> 16):
        with _open_zipped(zipped, member) as link:
            name = link.read(_LONGEST_LINK).decode(errors="replace")
        member = zipped.NameToInfo.get(
            posixpath.normpath(posixpath.join(posixpath.dirname(member.filename), name)), member
        )
    # Some Windows tools end a folder's name with a backslash.
    return None if member.filename.endswith(("/", "\\")) or stat.S_ISLNK(member.external_attr >> 16) else member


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
