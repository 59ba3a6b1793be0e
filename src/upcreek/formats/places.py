"""The places that a model can come from: plain files, an archive or the Hugging Face Hub."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from upcreek.errors import ModelError
from upcreek.formats import hub
from upcreek.formats.byte_reader import open_reader
from upcreek.formats.files import as_path, find_settings
from upcreek.formats.signatures import TAR, ZIP, recognise


class _HasPath(Protocol):
    path: Path


_Read = TypeVar("_Read", bound=_HasPath)


class SettingsFile(NamedTuple):
    """The YAML beside a graph, in which Paddle's toolkits say how to prepare its inputs and read its outputs."""

    path: Path
    content: bytes


def fetch_with_settings(
    place: str | os.PathLike[str], read: Callable[[Path], _Read]
) -> tuple[_Read, SettingsFile | None]:
    found: dict[str, bytes] = {}

    def read_both(path: Path) -> _Read:
        model = read(path)
        if file := find_settings(model.path):
            with open_reader(file) as reader:
                found[file.name] = reader.take(reader.size)
        return model

    model = fetch(place, read_both)
    return model, next((SettingsFile(model.path.with_name(name), content) for name, content in found.items()), None)


def fetch(place: str | os.PathLike[str], read: Callable[[Path], _Read]) -> _Read:
    """Apply `read` to whatever `upcreek.load` takes, as plain files. Those of an archive last only that long."""
    if isinstance(place, str) and re.match(r"https?://", place):
        raise ModelError(f"{place}: download it first and give its path, or name a model on the Hub as hf://owner/name")
    path = hub.download(place) if hub.is_address(place) else as_path(place)
    # The path may go on inside an archive, to choose among the models there.
    file = next((part for part in (path, *path.parents) if os.path.isfile(part)), None)
    if file is not None:
        with open_reader(file) as reader:
            head = reader.head
        if recognise(head) is None and re.match(ZIP + b"|" + TAR, head):
            from upcreek.formats.archive import unpacked

            with unpacked(file, path.relative_to(file), is_zip=bool(re.match(ZIP, head))) as (root, start):
                model = read(start)
            model.path = file / model.path.relative_to(root)
            return model
    return read(path)
