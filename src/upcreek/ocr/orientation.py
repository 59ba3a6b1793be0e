"""Says whether a line is upside down."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from upcreek.deriving import Derivation, PictureModel
from upcreek.errors import ModelError
from upcreek.model import Model
from upcreek.ocr.models import settings_of
from upcreek.ocr.quads import Quad, as_input, cut_out, padded_to, sides
from upcreek.pictures.settings import CENTRED
from upcreek.pictures.steps import Pixels, Resize

_USUAL_HEIGHT, _USUAL_WIDTH = 48, 192


@dataclass(frozen=True)
class Classifier:
    model: Model
    height: int
    width: int
    is_bgr: bool
    stretches: bool
    """PaddleX's classifiers take a line stretched to their width, and PaddleOCR's take it padded."""

    @staticmethod
    def of(opened: PictureModel) -> Classifier:
        settings = settings_of(opened, "classifier")
        resize = next((step for step in (settings.steps if settings else ()) if isinstance(step, Resize)), None)
        # PaddleOCR's declares 32 x 100, but was trained on the usual size.
        declared = (opened.height, opened.width) if (opened.height or 0) >= _USUAL_HEIGHT else (None, None)
        height, width = (resize.height, resize.width) if resize else declared
        height, width = height or _USUAL_HEIGHT, width or _USUAL_WIDTH
        model = opened.derive(Derivation(height, width, *((settings and settings.normalize) or CENTRED).affine))
        if model.run(np.zeros((1, 3, height, width), np.uint8))[0].shape != (1, 2):
            raise ModelError(f"{opened.path} is not a classifier of lines, which has the classes 0 and 180 degrees")
        return Classifier(
            model, height, width, settings.is_bgr if settings else True, stretches=bool(resize and resize.width)
        )

    def is_upside_down(self, pixels: Pixels, quad: Quad) -> bool:
        length, height = sides(quad)
        width = self.width if self.stretches else min(max(round(length * self.height / height), 1), self.width)
        line = padded_to(cut_out(pixels, quad, self.height, width), self.width)
        return bool(self.model.run(as_input(line, is_bgr=self.is_bgr))[0].argmax())
