"""Renders the pages of a PDF, with PDFium."""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from upcreek.errors import InputError
from upcreek.limits import PAGE_PIXELS, PAGES
from upcreek.ocr.sheet import PdfPlace, Sheet

_POINTS_PER_INCH = 72
_DPI = 200
_LEAST_PIXELS, _MOST_PIXELS = 1_000_000, 16_000_000
_LONGEST_SIDE = 60_000
_PAGES_PER_OPENING = 8
"""An open document keeps every picture that it has read, so it is opened anew after this many pages."""

_PDFIUM = threading.RLock()
"""PDFium takes one call at a time, even for different documents."""


def render_pages(file: IO[bytes]) -> Generator[Sheet, None, None]:
    with _document(file) as (_, count):
        PAGES.check(count)
    for first in range(0, count, _PAGES_PER_OPENING):
        with _document(file) as (document, _):
            for index in range(first, min(first + _PAGES_PER_OPENING, count)):
                try:
                    with _PDFIUM, closing(document[index]) as page:
                        sheet = _render(page)
                except (InputError, pdfium.PdfiumError) as error:
                    raise InputError(f"page {index + 1}: {error}") from error
                yield sheet._replace(number=index + 1, of=count)


@contextmanager
def _document(file: IO[bytes]) -> Iterator[tuple[Any, int]]:
    """With its number of pages."""
    with _PDFIUM:
        try:
            document = pdfium.PdfDocument(file)
        except pdfium.PdfiumError as error:
            if error.err_code == raw.FPDF_ERR_PASSWORD:
                raise InputError("the PDF needs a password: save a copy without one") from error
            raise InputError("the PDF is truncated or damaged, or has no pages") from error
        document.init_forms()  # or what is filled in would not be drawn
        count = len(document)
    try:
        yield document, count
    finally:
        with _PDFIUM:
            document.close()


def _render(page: Any) -> Sheet:
    points = np.maximum(page.get_size(), 1)
    area, most = float(points.prod()), min(_MOST_PIXELS, PAGE_PIXELS.read().most)
    pixels = (scanned := _pixels_of_scan(page, area)) or max(area * (_DPI / _POINTS_PER_INCH) ** 2, _LEAST_PIXELS)
    scale = min(math.sqrt(min(pixels, most) / area), _LONGEST_SIDE / points.max())
    # PDFium's wrapper rounds sizes up, which must not add a pixel to a scan's own size.
    with closing(page.render(scale * (1 - 1e-6))) as bitmap:
        picture = bitmap.to_pil().convert("RGB")
    if scanned and picture.getextrema() == ((255, 255),) * 3:
        # PDFium draws nothing for a picture that it cannot decode, but raises an error when asked for that picture.
        next(page.get_objects()).get_bitmap().close()
    corners = [(0, 0), (picture.width, 0), (0, picture.height)]
    places = []
    for corner in corners:
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDF_DeviceToPage(page, 0, 0, *picture.size, 0, *corner, x, y)
        places.append((x.value, y.value))
    with closing(page.get_textpage()) as text:
        texts = np.array([text.get_rect(index) for index in range(text.count_rects())]).reshape(-1, 4)
    return Sheet(picture, pdf=PdfPlace(np.linalg.solve([(*corner, 1) for corner in corners], places), texts))


def _pixels_of_scan(page: Any, area: float) -> float | None:
    """If the page is nothing but one picture, its pixels at that picture's own resolution."""
    objects = list(page.get_objects())
    pictures = [item for item in objects if item.type == raw.FPDF_PAGEOBJ_IMAGE]
    for picture in pictures:
        PAGE_PIXELS.check(math.prod(picture.get_px_size()))
    if len(objects) != 1 or not pictures:
        return None
    left, bottom, right, top = pictures[0].get_bounds()
    return area * math.prod(pictures[0].get_px_size()) / max((right - left) * (top - bottom), 1)
