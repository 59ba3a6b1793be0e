"""The places that a model can come from: plain files, an archive or the Hugging Face Hub."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from upcreek.errors import ModelError
from upcreek.formats import hub
from upcreek.formats.byte_reader import open_reader
from upcreek.formats.files import as_path
from upcreek.formats.signatures import TAR, ZIP, recognise


class _HasPath(Protocol):
    path: Path


_Read = TypeVar("_Read", bound=_HasPath)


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
