"""The files that `upcreek ocr` reads, and the names of those that it writes."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from upcreek import InputError

_SUFFIXES = ".pdf .jpg .jpeg .jpe .jfif .png .tif .tiff .bmp .gif .webp .pbm .pgm .ppm .pnm .jp2 .avif".split()  # noqa: SIM905
_STANDARD_INPUT = "-"
_LONGEST_STEM = 200
"""In bytes, which leaves room for suffixes within the usual 255."""
DRAWING_SUFFIX = ".boxes.png"


class Document(NamedTuple):
    name: str
    """As the user gave it."""
    file: Path


def find_documents(arguments: Sequence[str], scratch: Path, report: Callable[[InputError], None]) -> list[Document]:
    """Each file once, in the order given. What comes through a pipe is first saved in `scratch`."""
    found: dict[str, Path] = {}
    for argument in dict.fromkeys(arguments):
        path = Path(os.path.expanduser(argument))
        if argument == _STANDARD_INPUT or (os.path.exists(path) and path.is_fifo()):
            found[argument] = scratch / f"{len(found)}/stdin"
            found[argument].parent.mkdir()
            source = sys.stdin.buffer if argument == _STANDARD_INPUT else path.open("rb")
            with source, found[argument].open("wb") as copy:
                shutil.copyfileobj(source, copy)
        elif not os.path.exists(path):
            report(InputError(f"{argument}: there is no such file or folder"))
        elif not path.is_dir():
            found.setdefault(str(path), path)
        elif inside := sorted(_files_below(path, report), key=_with_numbers_in_order):
            found |= {str(file): file for file in inside}
        else:
            report(InputError(f"{argument}: the folder holds no picture or PDF"))
    return [Document(*item) for item in found.items()]


def _files_below(folder: Path, report: Callable[[InputError], None]) -> Iterator[Path]:
    """Hidden ones are passed over, as are earlier drawings, and links to folders, which may form a circle."""
    for parent, folders, names in os.walk(folder, onerror=lambda error: report(InputError(str(error)))):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(parent, name) for name in names if not name.startswith(".") and not name.endswith(DRAWING_SUFFIX))
        yield from (file for file in files if file.suffix.lower() in _SUFFIXES and not file.is_fifo())


def _with_numbers_in_order(file: Path) -> list[list[str]]:
    """`page2` comes before `page10`."""
    return [[re.sub("[0-9]+", lambda digits: digits[0].zfill(20), part.lower()), part] for part in file.parts]


def stems_for(documents: Sequence[Document]) -> dict[str, str]:
    """For each document, a name of its own for the files made from it: its file's stem, where that is enough."""
    counts = Counter(document.file.stem.casefold() for document in documents)
    stems, taken = {}, set[str]()
    for name, file in documents:
        wanted = file.stem if counts[file.stem.casefold()] == 1 else file.name
        while len(os.fsencode(wanted)) > _LONGEST_STEM:
            wanted = wanted[:-1]
        stem = wanted
        copies = 1
        while stem.casefold() in taken:
            copies += 1
            stem = f"{wanted} ({copies})"
        taken.add(stem.casefold())
        stems[name] = stem
    return stems
