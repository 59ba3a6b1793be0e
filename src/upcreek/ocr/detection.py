"""Finds the lines of a page. The model, DBNet, gives each pixel's probability of lying in the core of a line."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from upcreek.deriving import Derivation, PictureModel
from upcreek.errors import ModelError
from upcreek.model import Model
from upcreek.ocr.models import settings_of
from upcreek.ocr.quads import Quad, as_input, resized, sides
from upcreek.pictures.settings import IMAGENET
from upcreek.pictures.steps import Pixels

_STRIDE = 32
_FIRST_SHARE, _FIRST_PIXELS = 1 / 8, (450_000, 1_500_000)
"""The first look has this share of the page's pixels, within these bounds. It shows 6-point print at 300 dpi."""
_MOST_PIXELS = 12_000_000
_LEAST_SHORT_SIDE = 448
"""A very long picture is not shrunk below this, whatever its area."""
_MOST_FIRST_ENLARGEMENT, _MOST_ENLARGEMENT = 2, 3
_LEAST_GAIN = 1.25
"""A second look is worth its time only if it is this much closer."""
_FAINTEST_INK = 12
"""Of 255 levels."""
_LEAST_HEIGHT, _GOOD_HEIGHT = 12, 20
"""Of a line's box, in the model's pixels. Lower lines run together, or are missed."""
_LEAST_CORE = 2
_MARGIN_BELOW = 128
"""A picture with a side under this is likely to be cut close to its text, which the model then misses."""


@dataclass(frozen=True)
class Detector:
    model: Model
    is_bgr: bool = True
    thresh: float = 0.3
    """The probability over which a pixel is in a core."""
    box_thresh: float = 0.5
    """The least mean probability of a core."""
    unclip_ratio: float = 1.6
    """A core grows on each side by this many times its area over its perimeter."""
    use_dilation: bool = True

    @staticmethod
    def of(opened: PictureModel) -> Detector:
        settings = settings_of(opened, "text detector")
        model = opened.derive(Derivation(None, None, *((settings and settings.normalize) or IMAGENET).affine))
        if (shape := model.outputs[0].shape) is not None and (len(shape) != 4 or shape[1] not in (1, None)):
            raise ModelError(f"{opened.path} is not a text detector, which gives one probability for each pixel")
        if not (settings and settings.task):
            return Detector(model)
        numbers = dict(settings.numbers)
        return Detector(model, settings.is_bgr, use_dilation=bool(numbers.pop("use_dilation", 0)), **numbers)

    def find(self, pixels: Pixels) -> list[Quad]:
        if not (marked := _marked_part(pixels)):
            return []
        rows, columns = marked
        return [quad + np.array([columns.start, rows.start]) for quad in self._find_in(pixels[marked])]

    def _find_in(self, pixels: Pixels) -> list[Quad]:
        """Time grows with the model's pixels, so look at a small copy first, and closer only if the lines are low."""
        height, width, _ = pixels.shape
        most = min(_MOST_ENLARGEMENT, math.sqrt(_MOST_PIXELS / (height * width)))
        first_pixels = np.clip(height * width * _FIRST_SHARE, *_FIRST_PIXELS)
        scale = max(math.sqrt(first_pixels / (height * width)), min(1, _LEAST_SHORT_SIDE / min(height, width)))
        scale = min(scale, most, _MOST_FIRST_ENLARGEMENT)
        quads = self._find_at(pixels, scale)
        if not quads and (closer := min(2.5 * scale, most, 1)) >= _LEAST_GAIN * scale:
            quads, scale = self._find_at(pixels, closer), closer  # the lines may have been too low to be seen at all
        while quads and (low := _low_height(quads)) * scale < _LEAST_HEIGHT:
            if (closer := min(_GOOD_HEIGHT / low, 2 * scale, most)) < _LEAST_GAIN * scale:
                break
            quads, scale = self._find_at(pixels, closer), closer
        return quads

    def _find_at(self, pixels: Pixels, scale: float) -> list[Quad]:
        size = np.array(pixels.shape[1::-1])
        margin = _STRIDE * bool(size.min() * scale < _MARGIN_BELOW)
        wanted = np.maximum((size * scale / (1 if margin else _STRIDE)).round().astype(int), 1)
        width, height = wanted = wanted * (1 if margin else _STRIDE)
        small = resized(pixels, height, width)
        if margin:
            after, paper = margin + -wanted % _STRIDE, _paper(small).tolist()
            small = cv2.copyMakeBorder(small, margin, after[1], margin, after[0], cv2.BORDER_CONSTANT, value=paper)
        (probabilities,) = self.model.run(as_input(small, is_bgr=self.is_bgr))
        return [(quad - margin) * size / wanted for quad in self._quads(probabilities[0, 0])]

    def _quads(self, probabilities: Pixels) -> list[Quad]:
        cores: Pixels = (probabilities > self.thresh).view(np.uint8)
        if self.use_dilation:
            cores = cv2.dilate(cores, np.ones((2, 2), np.uint8))
        quads = []
        for outline in cv2.findContours(cores, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            centre, (length, height), degrees = cv2.minAreaRect(outline)
            if min(length, height) < _LEAST_CORE or _mean_inside(probabilities, outline) < self.box_thresh:
                continue
            quarters = round(degrees / 90)
            length, height = (height, length) if quarters % 2 else (length, height)
            angle = math.radians(degrees - 90 * quarters)
            growth = self.unclip_ratio * length * height / (length + height)
            along = np.array([math.cos(angle), math.sin(angle)]) * (length + growth) / 2
            down = np.array([-math.sin(angle), math.cos(angle)]) * (height + growth) / 2
            middle = np.array(centre) + (0 if self.use_dilation else 0.5)  # dilation itself moves it by half a pixel
            quads.append(middle + np.array([-along - down, along - down, along + down, down - along]))
        return quads


def _mean_inside(probabilities: Pixels, outline: Pixels) -> float:
    left, top, width, height = cv2.boundingRect(outline)
    inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline], (1,), offset=(-left, -top))
    return cv2.mean(probabilities[top : top + height, left : left + width], inside)[0]


def _marked_part(pixels: Pixels) -> tuple[slice, slice] | None:
    """The page without its blank margins, though with some paper left around. None if it is all blank."""
    paper = _paper(pixels)
    is_paper = cv2.inRange(pixels, paper - _FAINTEST_INK, paper + _FAINTEST_INK)
    left, top, width, height = cv2.boundingRect(cv2.bitwise_not(is_paper, is_paper))
    if not width:
        return None
    spare = _STRIDE + min(width, height) // 8
    return slice(max(top - spare, 0), top + height + spare), slice(max(left - spare, 0), left + width + spare)


def _paper(pixels: Pixels) -> Pixels:
    """The page's usual colour."""
    height, width, _ = pixels.shape
    return np.median(pixels[:: max(height // 32, 1), :: max(width // 32, 1)], (0, 1))


def _low_height(quads: list[Quad]) -> float:
    """That of the page's lower lines. A speck does not count by itself, but one long line of small print does."""
    heights, lengths = np.sort([sides(quad) for quad in quads]).T
    return min(float(np.quantile(heights, 0.2)), heights[lengths > 6 * heights].min(initial=np.inf))
