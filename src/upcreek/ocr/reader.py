"""Takes pages through detection, orientation and recognition, with every core at work."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from upcreek.deriving import PictureModel, check_deadline, count_threads
from upcreek.errors import InputError, UnsupportedError
from upcreek.model import Model
from upcreek.ocr.detection import Detector
from upcreek.ocr.dictionary import Characters, read_dictionary
from upcreek.ocr.documents import Document, sheets_of
from upcreek.ocr.models import Place, open_or_default
from upcreek.ocr.order import in_reading_order
from upcreek.ocr.orientation import Classifier
from upcreek.ocr.page import Line, Page
from upcreek.ocr.quads import Quad, sides, turned
from upcreek.ocr.recognition import Recognizer
from upcreek.ocr.sheet import Sheet
from upcreek.pictures.steps import Pixels

_STATE_VERSION = 1
_SURE_SCORE = 0.95
_TALL, _TALLEST_CHARACTER = 1.5, 3
"""A box's height over its width: from which its text may run downwards, and up to which it may be one character."""

_Item = TypeVar("_Item")


class Detected(NamedTuple):
    sheet: Sheet
    pixels: Pixels
    quads: list[Quad]


class Reader:
    """Reads the text of pictures and PDFs. Any number of threads may share one, and it pickles whole.

    Args:
        detector: A PP-OCR text detector, as anything that `upcreek.load` takes. By default, one from the Hub.
        recognizer: A PP-OCR text recogniser, in the same way.
        classifier: A model that finds the lines which are upside down. Without one, they are taken to be upright.
        characters: The recogniser's dictionary, if it does not come with one: a file with an entry a line, or a list.
        device, threads, precision: As for `upcreek.load`.
    """

    __module__ = "upcreek.ocr"  # what pickles record
    _least_score = 0.5

    def __init__(
        self,
        detector: Place | None = None,
        recognizer: Place | None = None,
        classifier: Place | None = None,
        characters: Characters | None = None,
        device: str = "cpu",
        threads: int | None = None,
        precision: str = "fp32",
    ) -> None:
        dictionary = None if characters is None else read_dictionary(characters)
        self._threads, self._thread_count = threads, count_threads(threads)
        for_page: dict[str, Any] = {"device": device, "threads": threads, "precision": precision}
        # A line is too small to divide, so each thread takes whole lines.
        for_line: dict[str, Any] = for_page | {"threads": 1}
        self._detector = Detector.of(open_or_default("detector", detector, **for_page))
        self._recognizer = Recognizer.of(open_or_default("recognizer", recognizer, **for_line), dictionary)
        self._classifier = None if classifier is None else Classifier.of(PictureModel(classifier, **for_line))

    def read(self, document: Document) -> Page:
        """Read one page: from a path, a file's bytes, a Pillow image or an RGB array."""
        with closing(sheets_of(document)) as sheets:
            sheet = next(sheets)
        if sheet.of > 1:
            raise InputError(f"the file has {sheet.of} pages, and read takes one: call read_pages")
        return self._recognize(self._detect(sheet))

    def read_pages(self, document: Document) -> Iterator[Page]:
        """Read each page of a file as it is asked for, so that memory does not grow with their number."""
        yield from map(self._recognize, self._ahead(self._detect(sheet) for sheet in sheets_of(document)))

    def _models(self) -> list[Model]:
        return [self._detector.model, self._recognizer.model, *([self._classifier.model] if self._classifier else [])]

    def _adjusted(self, detector: dict[str, Any], least_score: float | None, *, with_classifier: bool) -> Reader:
        """A reader with the same models and other thresholds."""
        other = Reader.__new__(Reader)
        vars(other).update(vars(self))  # `copy.copy` would go through `__setstate__`
        other._detector = replace(self._detector, **detector)
        other._classifier = self._classifier if with_classifier else None
        other._least_score = self._least_score if least_score is None else least_score
        return other

    def _read_files(
        self, files: Iterable[tuple[str, Document]]
    ) -> Iterator[tuple[int, tuple[Sheet, Page] | InputError]]:
        """Each page of some named files, with its file's position. An error ends its file, but not the others."""

        def detect_all() -> Generator[tuple[int, Detected | InputError], None, None]:
            for position, (name, file) in enumerate(files):
                try:
                    yield from ((position, self._detect(sheet)) for sheet in sheets_of(file, name))
                except InputError as error:
                    yield position, error

        for position, item in self._ahead(detect_all()):
            yield position, item if isinstance(item, InputError) else (item.sheet, self._recognize(item))

    def _ahead(self, items: Generator[_Item, None, None]) -> Iterator[_Item]:
        """Work out each item while the caller is busy with the one before. That fills the gaps between stages."""
        with closing(items), ThreadPoolExecutor(1) as helper:
            if self._thread_count == 1:
                yield from items
                return
            take: Callable[[], _Item | None] = partial(copy_context().run, next, items, None)
            coming = helper.submit(take)
            while (item := coming.result()) is not None:
                coming = helper.submit(take)
                yield item

    def _detect(self, sheet: Sheet) -> Detected:
        check_deadline()  # a blank page runs no model
        pixels = np.asarray(sheet.picture)
        return Detected(sheet, pixels, self._detector.find(pixels))

    def _recognize(self, detected: Detected) -> Page:
        sheet, pixels, quads = detected
        # The longest go first, so that the threads finish together.
        quads = sorted(quads, key=lambda quad: min(sides(quad)) / max(sides(quad)))
        context = copy_context()  # which holds any deadline
        with ThreadPoolExecutor(self._thread_count) as pool:
            lines = [line for line in pool.map(lambda x: context.copy().run(self._read_line, pixels, x), quads) if line]
        return Page(in_reading_order(lines), *sheet.picture.size, sheet.number)

    def _read_line(self, pixels: Pixels, quad: Quad) -> Line | None:
        best = None
        for candidate in self._ways_to_read(pixels, quad):
            reading = self._recognizer.read(pixels, candidate)
            best = reading if best is None or reading.score > best.score else best
            if best.score >= _SURE_SCORE:
                break
        if best is None or not best.text or not best.score >= self._least_score:
            return None
        first, second, third, fourth = ((x, y) for x, y in best.quad.clip(0, pixels.shape[1::-1]).round(1).tolist())
        return Line(best.text, best.score, (first, second, third, fourth), best.words)

    def _ways_to_read(self, pixels: Pixels, quad: Quad) -> list[Quad]:
        """The likeliest first. The classifier is often wrong, so the recogniser's score has the last word."""
        width, height = sides(quad)
        if height >= _TALL * width:
            return [quad] * (height < _TALLEST_CHARACTER * width) + [turned(quad, 1), turned(quad, 3)]
        if self._classifier and self._classifier.is_upside_down(pixels, quad):
            return [quad, turned(quad, 2)]
        return [quad]

    def __getstate__(self) -> dict[str, Any]:
        """Users store pickles, so this holds only models and built-in types, and every release must read it."""
        stages = {"detector": self._detector, "recognizer": self._recognizer, "classifier": self._classifier}
        fields = {name: stage and dict(vars(stage)) for name, stage in stages.items()}
        return {"version": _STATE_VERSION, "threads": self._threads, **fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _STATE_VERSION:
            raise UnsupportedError("this reader was pickled by a newer upcreek: pip install --upgrade upcreek")
        self._threads, self._thread_count = state["threads"], count_threads(state["threads"])
        self._detector, self._recognizer = Detector(**state["detector"]), Recognizer(**state["recognizer"])
        self._classifier = state["classifier"] and Classifier(**state["classifier"])
