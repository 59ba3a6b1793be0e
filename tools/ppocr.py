"""Runs PP-OCR's models on a picture, for the tools that compare one form of a model with another."""

import numpy as np
from PIL import Image

import upcreek

TEXT_THRESHOLD = 0.3
"""PaddleOCR's own: a pixel with a higher score is text."""


def predict(model: upcreek.Model, picture: Image.Image, mean, deviation) -> np.ndarray:
    blue_first = np.asarray(picture)[..., ::-1] / 255
    return model.run(((blue_first - mean) / deviation).transpose(2, 0, 1)[None].astype("float32"))[0][0]


def is_upside_down(model: upcreek.Model, line: Image.Image) -> bool:
    return bool(predict(model, line.resize((192, 48)), 0.5, 0.5).argmax())


def text_mask(model: upcreek.Model, page: Image.Image) -> np.ndarray:
    return predict(model, page, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[0] > TEXT_THRESHOLD
