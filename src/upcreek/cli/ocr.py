"""`upcreek ocr`."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from enum import Enum
from itertools import groupby
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from upcreek import InputError
from upcreek.cli.documents import DRAWING_SUFFIX, Document, find_documents, stems_for
from upcreek.cli.parameters import Characters, Classifier, Detector, Device, Precision, Recognizer, Threads, open_reader
from upcreek.cli.text import progress, report
from upcreek.engine.writing import InputFiles, check_place, write_whole, writing_whole

if TYPE_CHECKING:
    from upcreek.ocr import Reader
    from upcreek.ocr.outputs import Result, Results

_Report = Callable[[InputError, str], None]
"""Takes an error, and the name of its document."""


class _Incomplete(Exception):
    """No document of an output file was read to its end, so an older file of that name stays."""


class Format(str, Enum):
    TEXT = "text"
    JSON = "json"
    HOCR = "hocr"
    PDF = "pdf"


_SUFFIXES = {".txt": Format.TEXT, ".json": Format.JSON, ".hocr": Format.HOCR, ".html": Format.HOCR, ".pdf": Format.PDF}


def ocr(
    places: Annotated[
        list[str], typer.Argument(metavar="FILE_OR_FOLDER...", help="Pictures, PDFs, folders, or - for standard input.")
    ],
    detector: Detector = None,
    recognizer: Recognizer = None,
    classifier: Classifier = None,
    characters: Characters = None,
    format_: Annotated[
        Format | None, typer.Option("--format", help="By default, what the output's suffix names, or text.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    place: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PATH", help="A file, or a folder for a file an input.")
    ] = None,
    draw: Annotated[Path | None, typer.Option(metavar="DIR", help="Draw each page's boxes into this folder.")] = None,
    device: Device = "cpu",
    threads: Threads = None,
    precision: Precision = "fp32",
) -> None:
    """Read the text of pictures and PDFs, with PP-OCR's models.

    A file that cannot be read is reported, the others are read, and the exit code is then 2.

    \b
    Examples:
      upcreek ocr scan.jpg
      upcreek ocr book.pdf --output searchable.pdf
      upcreek ocr receipts --format json --draw boxes
      upcreek ocr scan.jpg --detector det.onnx --recognizer rec.onnx
    """
    if as_json and format_ not in (None, Format.JSON):
        raise InputError("--json and --format name different formats")
    output = _output(place)
    by_suffix = _SUFFIXES.get(output.suffix.lower()) if output and not output.is_dir() else None
    format_ = Format.JSON if as_json else format_ or by_suffix or Format.TEXT
    if format_ is Format.PDF and not output and sys.stdout.isatty():
        raise InputError("a PDF cannot be shown in a terminal: give --output")
    failed: set[str | None] = set()

    def fail(error: InputError, name: str | None = None) -> None:
        failed.add(name)
        report("error", str(error))

    with tempfile.TemporaryDirectory(prefix="upcreek-") as scratch:
        if documents := find_documents(places, Path(scratch), fail):
            models = [Path(place) for place in (detector, recognizer, classifier, characters) if place]
            inputs, stems = InputFiles([*(file for _, file in documents), *models]), stems_for(documents)
            targets = _targets(output, format_, stems, inputs)
            if draw:
                _make_folder(draw.expanduser())
            reader = open_reader(detector, recognizer, classifier, characters, device, threads, precision)
            results = _read(reader, documents, fail, shows_progress=bool(output) or not sys.stdout.isatty())
            results = _drawing(results, draw, stems, inputs) if draw else results
            for target, of_target in groupby(results, lambda result: targets[result.name]):
                with suppress(_Incomplete), writing_whole(target) if target else nullcontext(sys.stdout.buffer) as file:
                    _write(format_, of_target, file, fail, with_names=len(documents) > 1 and target == output)
                    if failed and failed >= {name for name in targets if targets[name] == target}:
                        raise _Incomplete
    if failed:
        raise typer.Exit(2)


def _output(place: str | None) -> Path | None:
    """None for standard output, also where it is named as /dev/stdout: a file behind that must not be replaced."""
    if place is None or place == "-":
        return None
    output = Path(os.path.expanduser(place))
    if place.endswith(("/", os.sep)):
        _make_folder(output)
    return None if place in ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1") else output


def _make_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    folder.mkdir(parents=True, exist_ok=True)


def _targets(output: Path | None, format_: Format, stems: dict[str, str], inputs: InputFiles) -> dict[str, Path | None]:
    """Where each document's text goes. None is standard output."""
    if output is None:
        return dict.fromkeys(stems)
    suffix = next(suffix for suffix, named in _SUFFIXES.items() if named is format_)
    targets = {name: output / f"{stem}{suffix}" if output.is_dir() else output for name, stem in stems.items()}
    for target in set(targets.values()):
        check_place(target)
        inputs.protect(target)
    return dict(targets)


def _read(reader: Reader, documents: list[Document], fail: _Report, *, shows_progress: bool) -> Iterator[Result]:
    """Text that goes to the terminal shows the progress by itself."""
    from upcreek.ocr.outputs import Result

    with progress("Reading", len(documents)) if shows_progress else nullcontext(lambda *_: None) as show:
        for position, outcome in reader._read_files(documents):
            name, file = documents[position]
            if isinstance(outcome, InputError):
                fail(outcome, name)
                continue
            sheet, page = outcome
            show(f"{file.name}, page {sheet.number} of {sheet.of}", position + sheet.number / sheet.of)
            yield Result(name, file, sheet, page)


def _drawing(results: Results, folder: Path, stems: dict[str, str], inputs: InputFiles) -> Iterator[Result]:
    from upcreek.ocr.page import numbered_boxes
    from upcreek.pictures.drawing import draw_boxes

    for result in results:
        name, _, sheet, page = result
        target = folder / (stems[name] + f".{sheet.number:0{len(str(sheet.of))}}" * (sheet.of > 1) + DRAWING_SUFFIX)
        inputs.protect(target)
        write_whole(target, draw_boxes(sheet.picture, numbered_boxes(page)))
        yield result


def _write(format_: Format, results: Results, file: IO[bytes], fail: _Report, *, with_names: bool) -> None:
    from upcreek.ocr.outputs.markup import as_hocr, as_json, as_text

    if format_ is Format.PDF:
        from upcreek.ocr.outputs.searchable_pdf import write_pdf

        write_pdf(results, file, fail)
        return
    if format_ is Format.TEXT:
        pieces = as_text(results, with_names=with_names)
    else:
        pieces = as_json(results) if format_ is Format.JSON else as_hocr(results)
    for piece in pieces:
        file.write(piece.encode("utf-8", "backslashreplace"))
        file.flush()
