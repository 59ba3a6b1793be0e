"""A page before it is read."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL.Image import Image


class PdfPlace(NamedTuple):
    """Where a sheet came from in a PDF, for putting text on that page."""

    to_points: NDArray[Any]
    """The [3, 2] matrix that takes a pixel's (x, y, 1) to the page's coordinates."""
    texts: NDArray[Any]
    """The (left, bottom, right, top) of each piece of text that the page already has."""


class Sheet(NamedTuple):
    picture: Image
    """Upright, in RGB."""
    number: int = 1
    of: int = 1
    dpi: tuple[float, float] | None = None
    jpeg: tuple[bytes, str] | None = None
    """Its file and Pillow's mode for that, if a PDF can hold the file as it is."""
    pdf: PdfPlace | None = None
