"""Turns what a user gives into sheets: the upright picture of each page, decoded only when its turn comes."""

from __future__ import annotations

import io
import os
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from upcreek.errors import InputError
from upcreek.limits import PAGE_PIXELS, PAGES
from upcreek.ocr.sheet import Sheet
from upcreek.pictures.decoding import DAMAGE, count_frames, exif_orientation, on_backdrop, upright

Document: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | NDArray[Any]

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "PPM", "WEBP", "JPEG2000", "AVIF")
"""Not all of Pillow's, since it hands some others, such as EPS, to an outside program."""
_PDF_HEADER_WITHIN = 1024
_LIGHT_INK = 170


def sheets_of(document: Document, name: str | None = None) -> Generator[Sheet, None, None]:
    """An error starts with the name, which by default is the path."""
    try:
        if isinstance(document, np.ndarray):
            yield Sheet(_readable(_from_array(document)))
        elif isinstance(document, Image.Image):
            yield _sheet(document)
        else:
            with _opened(document) as file:
                yield from _sheets_in(file)
    except (InputError, *DAMAGE) as error:
        name = name or (os.fspath(document) if isinstance(document, str | os.PathLike) else "the input")
        raise InputError(f"{name}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return f"it is not a PDF or a picture ({', '.join(FORMATS)}), or its start is damaged"
    if isinstance(error, Image.DecompressionBombError):
        return f"it has too many pixels, whatever {PAGE_PIXELS.variable} allows: {error}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, InputError) else f"it is truncated or damaged ({error})"


def _opened(document: object) -> AbstractContextManager[IO[bytes]]:
    if isinstance(document, bytes | bytearray | memoryview):
        return nullcontext(io.BytesIO(document))
    if not isinstance(document, str | os.PathLike):
        raise InputError(f"it must be a path, bytes, a Pillow image or an RGB array, not {type(document).__name__}")
    path = Path(os.path.expanduser(document))
    return path.open("rb") if path.is_file() else nullcontext(io.BytesIO(path.read_bytes()))  # a pipe cannot seek


def _sheets_in(file: IO[bytes]) -> Generator[Sheet, None, None]:
    if not (head := file.read(_PDF_HEADER_WITHIN)):
        raise InputError("it is empty")
    try:
        stored = Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        if b"%PDF-" not in head:
            raise
        from upcreek.ocr.pdf_pages import render_pages

        yield from render_pages(file)
        return
    with stored:
        PAGES.check(count := count_frames(stored))
        for index in range(count):
            stored.seek(index)
            sheet = _sheet(stored)._replace(number=index + 1, of=count)
            if stored.format in ("JPEG", "MPO") and stored.mode in ("L", "RGB") and exif_orientation(stored) == 1:
                file.seek(0)
                sheet = sheet._replace(jpeg=(file.read(), stored.mode))
            yield sheet


def _sheet(stored: Image.Image) -> Sheet:
    PAGE_PIXELS.check(stored.width * stored.height)
    dpi = stored.info.get("dpi", (0, 0))
    across, down = map(float, dpi[::-1] if exif_orientation(stored) >= 5 else dpi)
    picture = upright(stored)  # afterwards, since a TIFF loses its tag in this
    return Sheet(_readable(picture), dpi=(across, down) if all(36 <= x < 1e5 for x in (across, down)) else None)


def _from_array(array: NDArray[Any]) -> Image.Image:
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise InputError(f"an array must be uint8[height, width, 3] in RGB, not {array.dtype}{list(array.shape)}")
    PAGE_PIXELS.check(pixels.shape[0] * pixels.shape[1])
    return Image.fromarray(np.ascontiguousarray(pixels))


def _readable(picture: Image.Image) -> Image.Image:
    """In RGB. Light text on a transparent ground gets black behind it, and any other gets white."""
    if not picture.width * picture.height:
        raise InputError("it has no pixels")
    if picture.mode in ("I", "F"):
        raise InputError("it has 32-bit pixels, whose range is unknown: save it with 8 or 16 bits")
    if not picture.has_transparency_data:
        return on_backdrop(picture, "white")
    picture = picture.convert("RGBA")
    opaque = (np.asarray(picture.getchannel("A")) > 64).view(np.uint8)
    outlines = np.asarray(picture.convert("L"))[opaque > cv2.erode(opaque, np.ones((3, 3), np.uint8))]
    is_light = 0 < opaque.mean() < 0.5 and np.quantile(outlines, 0.1) > _LIGHT_INK
    return on_backdrop(picture, "black" if is_light else "white")
