"""The places that a model can come from: plain files, an archive or the Hugging Face Hub."""

from __future__ import annotations

import os
import re

from upcreek.errors import ModelError
from upcreek.formats import hub
from upcreek.formats.byte_reader import open_reader
from upcreek.formats.paddle.program import Program
from upcreek.formats.paddle.reading import as_path, read_program
from upcreek.formats.signatures import TAR, recognise


def fetch_program(place: str | os.PathLike[str]) -> Program:
    """Read whatever `upcreek.load` takes."""
    if isinstance(place, str) and re.match(r"https?://", place):
        raise ModelError(f"{place}: download it first and give its path, or name a model on the Hub as hf://owner/name")
    path = hub.download(place) if hub.is_address(place) else as_path(place)
    # The path may go on inside an archive, to choose among the models there.
    file = next((part for part in (path, *path.parents) if os.path.isfile(part)), None)
    if file is not None:
        with open_reader(file) as reader:
            head = reader.head
        if recognise(head) is None and re.match(TAR, head):
            from upcreek.formats.archive import read_archive

            return read_archive(file, path.relative_to(file))
    return read_program(path)
