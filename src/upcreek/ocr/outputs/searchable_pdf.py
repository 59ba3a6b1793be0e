"""Writes pages as one searchable PDF. A PDF's pages are kept as they are, and a picture is stored without loss.

Each input becomes a part on the disk, and the parts are joined at the end, so that pictures do not pile up in memory.
"""

from __future__ import annotations

import itertools
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
import pikepdf
from pikepdf import Name

from upcreek.errors import InputError
from upcreek.ocr.outputs import Result, Results
from upcreek.ocr.outputs.text_layer import TextLayer
from upcreek.ocr.page import Line
from upcreek.ocr.sheet import PdfPlace, Sheet

_USUAL_DPI = 96
_LONGEST_SIDE_POINTS = 14_400
"""Viewers open no larger page."""
_MOST_OPEN_FILES = 100


def write_pdf(results: Results, output: IO[bytes], report: Callable[[InputError, str], None]) -> None:
    """A PDF that can be rendered but not rewritten goes to `report`, and is left out."""
    with tempfile.TemporaryDirectory(prefix="upcreek-") as scratch:
        names, parts = (Path(scratch, f"{number}.pdf") for number in itertools.count()), list[Path]()
        for (name, pdf), of_file in itertools.groupby(results, lambda item: (item.name, item.sheet.pdf and item.file)):
            try:
                parts += [_with_text(pdf, of_file, next(names))] if pdf else map(_of_picture, of_file, names)  # noqa: B031
            except (pikepdf.PdfError, IndexError) as error:
                report(InputError(f"{name}: text cannot be added to this PDF: {error}"), name)
        while len(parts) > 1:
            starts = range(0, len(parts), _MOST_OPEN_FILES)
            parts = [_joined(parts[start : start + _MOST_OPEN_FILES], next(names)) for start in starts]
        for part in parts:
            with part.open("rb") as whole:
                shutil.copyfileobj(whole, output)


def _with_text(file: Path, results: Iterator[Result], part: Path) -> Path:
    # pikepdf takes no name that is not UTF-8, but a file that is opened by bytes has none to give.
    with open(os.fsencode(file), "rb") as stream, pikepdf.open(stream) as pdf:
        layer, pages = TextLayer(pdf), list(pdf.pages)
        for _, _, sheet, page in results:
            assert sheet.pdf
            new_lines = [line for line in page.lines if not _is_there(line, sheet.pdf)]
            layer.add(pages[page.number - 1], new_lines, sheet.pdf.to_points)
        layer.finish()
        pdf.save(part, encryption=pdf.is_encrypted, fix_metadata_version=False)
    return part


def _is_there(line: Line, place: PdfPlace) -> bool:
    """Whether the page has text of its own along most of the line, which would then be found twice."""
    corners = np.array(line.box) @ place.to_points[:2] + place.to_points[2]
    spots = np.linspace(corners[[0, 3]].mean(0), corners[[1, 2]].mean(0), 20)[:, None]
    # Text of a much greater height, such as a watermark, only lies over the line.
    texts = place.texts[(place.texts[:, 2:] - place.texts[:, :2]).min(1) < 1.5 * np.ptp(corners, axis=0).min()]
    is_inside = np.all((spots >= texts[:, :2]) & (spots <= texts[:, 2:]), 2)
    return bool(np.any(is_inside, 1).mean() > 0.4)


def _of_picture(result: Result, part: Path) -> Path:
    size = np.array(result.sheet.picture.size)
    points = size * 72 / np.array(result.sheet.dpi or _USUAL_DPI)
    width, height = (points * min(_LONGEST_SIDE_POINTS / points.max(), max(3 / points.min(), 1))).tolist()
    with pikepdf.new() as pdf:
        page = pdf.add_blank_page()
        page.MediaBox = pikepdf.Array([0, 0, width, height])
        name = page.add_resource(_image(pdf, result.sheet), Name.XObject, Name.Scan)
        page.contents_add(f"q {width:.4f} 0 0 {height:.4f} 0 0 cm {name} Do Q\n".encode())
        layer = TextLayer(pdf)
        layer.add(page, result.page.lines, np.array([[width / size[0], 0], [0, -height / size[1]], [0, height]]))
        layer.finish()
        pdf.save(part)
    return part


def _image(pdf: pikepdf.Pdf, sheet: Sheet) -> pikepdf.Stream:
    """In the fewest bits that hold its colours."""
    picture = sheet.picture
    if sheet.jpeg:
        (content, mode), encoding = sheet.jpeg, Name.DCTDecode
    else:
        colours = {colour for _, colour in picture.getcolors() or [(0, (0, 1, 2))]}
        is_grey = all(isinstance(colour, tuple) and len(set(colour)) == 1 for colour in colours)
        mode = "1" if colours <= {(0, 0, 0), (255, 255, 255)} else "L" if is_grey else "RGB"
        content, encoding = zlib.compress(picture.convert(mode).tobytes(), 3), Name.FlateDecode
    return pdf.make_stream(
        content,
        Type=Name.XObject,
        Subtype=Name.Image,
        Width=picture.width,
        Height=picture.height,
        ColorSpace=Name.DeviceRGB if mode == "RGB" else Name.DeviceGray,
        BitsPerComponent=1 if mode == "1" else 8,
        Filter=encoding,
    )


def _joined(parts: Sequence[Path], whole: Path) -> Path:
    with ExitStack() as stack:
        pdf, *others = (stack.enter_context(pikepdf.open(part)) for part in parts)
        for other in others:
            pdf.add_pages_from(other)
        version = max(item.pdf_version for item in (pdf, *others))
        pdf.save(whole, min_version=version, encryption=pdf.is_encrypted, fix_metadata_version=False)
    return whole
