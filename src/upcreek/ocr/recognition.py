"""Reads one line. The model gives the likeliest class at each step along it, which CTC's rule turns into text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from upcreek.deriving import Derivation, PictureModel
from upcreek.errors import InputError, ModelError
from upcreek.model import Model
from upcreek.ocr.dictionary import Dictionary, class_names, split_lines
from upcreek.ocr.models import settings_of
from upcreek.ocr.page import Word
from upcreek.ocr.quads import Quad, as_input, cut_out, padded_to, part_of, sides
from upcreek.pictures.settings import CENTRED, Settings
from upcreek.pictures.steps import Pixels, Resize

_USUAL_HEIGHT = 48
_STRIDE = 8
_LEAST_WIDTH = 32
_WIDEST, _OVERLAP = 3200, 320
"""A longer line is read in parts, since the models make more mistakes on it."""
_IDEOGRAPHS = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_WORD = re.compile(rf"([{_IDEOGRAPHS}]|[^\s{_IDEOGRAPHS}]+)\s*")
_SAMPLES = ("01  23  45  67  89", "bd  fg  hj  qr  tw")
"""No character comes twice in one, and none looks like a letter of another script."""

_Steps: TypeAlias = Pixels
"""Three rows, with a column for each step: its place in pixels, its likeliest class, and that one's probability."""


class Reading(NamedTuple):
    text: str
    score: float
    words: tuple[Word, ...]
    quad: Quad


@dataclass(frozen=True)
class Recognizer:
    model: Model
    names: list[str]
    """Of its classes."""
    height: int
    is_bgr: bool

    @staticmethod
    def of(opened: PictureModel, given: Dictionary | None) -> Recognizer:
        settings = settings_of(opened, "text recogniser")
        heights = [step.height for step in (settings.steps if settings else ()) if isinstance(step, Resize)]
        height = opened.height or next(iter(heights), _USUAL_HEIGHT)
        model = opened.derive(Derivation(height, None, *CENTRED.affine, picks_best=True))
        is_bgr = settings.is_bgr if settings and settings.task else True
        try:
            samples = {text: model.run(as_input(_drawn(text, height), is_bgr=is_bgr)) for text in _SAMPLES}
            best, _, classes = samples[_SAMPLES[0]]
            if best.ndim != 2:
                raise InputError("it does not give a class for each step along a line")
        except InputError as error:
            raise ModelError(f"{opened.path} is not a text recogniser for lines of any length: {error}") from error
        source, entries = given or _own_dictionary(opened, settings)
        if not (names := class_names(entries, int(classes))):
            faults = [f"it has {len(entries):,} entries, and the model has {classes - 2:,} and a space"]
        else:
            misreadings = (_misreading(names, text, *outputs[:2]) for text, outputs in samples.items())
            if not (faults := list(filter(None, misreadings))):
                return Recognizer(model, names, height, is_bgr)
        raise (InputError if given else ModelError)(f"{source} is not the dictionary of {opened.path}: {faults[0]}")

    def read(self, pixels: Pixels, quad: Quad) -> Reading:
        length, height = sides(quad)
        width = max(round(length * self.height / height / _STRIDE), 1) * _STRIDE
        starts = range(0, max(width - _OVERLAP, 1), _WIDEST - _OVERLAP)
        steps = reduce(_joined, (self._steps(pixels, quad, x, min(x + _WIDEST, width), width) for x in starts))
        places, classes, probabilities = steps[:, emitting(steps[1])]
        pieces = [self.names[int(index)] for index in classes]
        if not (text := "".join(pieces)).strip():
            return Reading("", 0, (), quad)
        centres = np.repeat(places / width, list(map(len, pieces)))
        return Reading(text.strip(), min(float(probabilities.mean()), 1), _words(text, centres), quad)

    def _steps(self, pixels: Pixels, quad: Quad, start: int, stop: int, width: int) -> _Steps:
        """For a part of a line that is `width` wide at the model's height."""
        part = cut_out(pixels, part_of(quad, start / width, stop / width), self.height, stop - start)
        part = padded_to(part, _LEAST_WIDTH)
        (best,), (probabilities,), _ = self.model.run(as_input(part, is_bgr=self.is_bgr))
        return np.stack([start + (np.arange(len(best)) + 0.5) * part.shape[1] / len(best), best, probabilities])


def _own_dictionary(opened: PictureModel, settings: Settings | None) -> Dictionary:
    if settings and settings.labels:
        return Dictionary(str(settings.path), settings.labels)
    if "character" in opened.metadata:
        return Dictionary("its metadata", split_lines(opened.metadata["character"]))
    advice = "give its file, such as ppocr_keys_v1.txt, as --characters or Reader(characters=...)"
    raise InputError(f"{opened.path} comes without a dictionary: {advice}")


def _joined(first: _Steps, second: _Steps) -> _Steps:
    """Two overlapping parts, joined near the middle of what they share, at a character that both have at one step."""
    shared = min(int((first[0] >= second[0, 0]).sum()), second.shape[1])
    ours, theirs = first[1, first.shape[1] - shared :], second[1, :shared]
    costs = np.abs(np.arange(shared) - shared / 2) + shared * ((ours != theirs) | (ours == 0))
    seam = int(costs.argmin()) if shared else 0
    return np.hstack([first[:, : first.shape[1] - shared + seam], second[:, seam:]])


def emitting(best: Pixels) -> Pixels:
    """CTC's rule: a step gives a character unless it is blank or repeats the step before."""
    return (np.diff(best, prepend=0) != 0) & (best != 0)


def _words(text: str, centres: Pixels) -> tuple[Word, ...]:
    """A word reaches half the usual distance between characters beyond its first and last, but not into another."""
    reach = float(np.median(np.diff(centres))) / 2 if len(centres) > 1 else 1
    halfway = np.concatenate([[0], (centres[1:] + centres[:-1]) / 2, [1]]).clip(0, 1)
    words = []
    for match in _WORD.finditer(text):
        first, stop = match.span(1)
        start, end = float(halfway[first]), float(halfway[stop])
        if not first or text[first - 1].isspace():
            start = max(start, min(float(centres[first]) - reach, end))
        if stop == len(text) or text[stop].isspace():
            end = min(end, max(float(centres[stop - 1]) + reach, start))
        words.append((match[1] + " " * (match.end() > stop and match.end() < len(text)), start, end))
    return tuple(words)


def _drawn(text: str, height: int) -> Pixels:
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.load_default(0.75 * height)
    picture = Image.new("RGB", (round(font.getlength(text)) + height // 2, height), "white")
    ImageDraw.Draw(picture).text((height // 4, height // 2), text, "black", font, anchor="lm")
    return np.asarray(picture)


def _misreading(names: list[str], sample: str, best: Pixels, probabilities: Pixels) -> str | None:
    """A dictionary of the right length may still be shifted, or another model's. A sample that is read shows that."""
    read = best[emitting(best) & (probabilities > 0.5)].tolist()
    last, wanted = len(names) - 1, sample.replace(" ", "")
    marks = [index for index in read if index != last]
    if len(set(marks)) != len(marks) or len(marks) != len(wanted):
        return None  # the model itself cannot read it
    if last in read and not names[last].isspace():
        return "it has one entry too many, since the model's last class is a space"
    text = "".join(names[index] for index in marks)
    is_wrong = set(wanted) <= set(names) and sum(a == b for a, b in zip(text.lower(), wanted)) < len(wanted) // 2
    return f"with it, {wanted} reads as {text}" if is_wrong else None
