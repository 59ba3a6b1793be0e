"""The files in which an ONNX model keeps weights outside its graph."""

from __future__ import annotations

import os
from pathlib import Path

from upcreek.errors import ModelError
from upcreek.formats.files import stays_inside


def external_file(graph: Path, location: str) -> Path:
    """The location comes from the model, so not even a link may lead it out of the model's folder.

    Where the graph is a link itself, as in the Hub's cache, the folder that it leads to counts too.
    """
    if stays_inside(location):
        file = graph.parent / location
        real = Path(os.path.realpath(file))
        if real.is_relative_to(graph.parent.resolve()) or real.parent == graph.resolve().parent:
            return file
    raise ModelError(f"its external data {location!r} lies outside the model's folder")
