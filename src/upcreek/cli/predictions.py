"""Runs a classifier or a detector on a picture as its `inference.yml` or `infer_cfg.yml` says, for `upcreek run`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from upcreek import ModelError
from upcreek.formats.places import SettingsFile
from upcreek.ir import Array
from upcreek.pictures.settings import Settings, read_settings
from upcreek.pictures.steps import Fit, Resize

if TYPE_CHECKING:
    from PIL.Image import Image

_Found = list[dict[str, Any]]


def usable_settings(file: SettingsFile | None) -> Settings | None:
    """The model can still run without them, as it does where there are none, so a fault is only a warning."""
    try:
        settings = read_settings(*file) if file else None
        if not (settings and settings.unknown_steps):
            return settings
        fault = f"{settings.path} has steps that upcreek does not: {', '.join(settings.unknown_steps)}"
    except ModelError as error:
        fault = str(error)
    warnings.warn(f"{fault}. The picture is prepared by the options alone", stacklevel=1)
    return None


def prepare(picture: Image, settings: Settings) -> tuple[Array, dict[str, Array]]:
    """A batch of one, and the inputs by which a detector brings its boxes back to the picture's own pixels."""
    pixels, resized = np.asarray(picture)[..., :: -1 if settings.is_bgr else 1], picture.size[::-1]
    for step in settings.steps:
        pixels = step(pixels)
        resized = (pixels.shape[0], pixels.shape[1]) if isinstance(step, Resize | Fit) else resized
    sizes = {"im_shape": np.array([resized]), "scale_factor": np.array([resized]) / picture.size[::-1]}
    return pixels.transpose(2, 0, 1)[None], sizes


def predictions(outputs: Sequence[Any], settings: Settings, threshold: float | None) -> dict[str, _Found]:
    """Nothing, unless the outputs have the form that the settings imply. A detector without NMS does not."""
    first = np.asarray(outputs[0])
    if settings.task == "classifier" and first.ndim == 2 and len(first) == 1:
        return {"labels": _top_labels(first[0], settings)}
    if settings.task == "detector" and first.ndim == 2 and first.shape[1] in (6, 7):
        least = settings.numbers["draw_threshold"] if threshold is None else threshold
        rows = first[(first[:, 0] >= 0) & (first[:, 1] >= least) & np.isfinite(first).all(1)]
        return {"boxes": [_found(settings, row[0], row[1]) | {"box": row[2:6]} for row in _best_first(rows)]}
    return {}


def _best_first(rows: Array) -> list[list[float]]:
    return rows[np.argsort(-rows[:, 1], kind="stable")].tolist()


def _top_labels(scores: Array, settings: Settings) -> _Found:
    if settings.labels and len(settings.labels) != len(scores):
        fault = f"{settings.path} has {len(settings.labels)} labels, and the model {len(scores)} classes"
        warnings.warn(f"{fault}, so they go by their numbers", stacklevel=1)
        settings = replace(settings, labels=[])
    best = np.argsort(-scores, kind="stable")[: max(int(settings.numbers.get("topk", 1)), 1)]
    return [_found(settings, index, float(scores[index])) for index in best if np.isfinite(scores[index])]


def _found(settings: Settings, class_: float, score: float) -> dict[str, Any]:
    index = int(class_)
    return {
        "class": index,
        "label": settings.labels[index] if index < len(settings.labels) else str(index),
        "score": score,
    }


def describe(found: dict[str, _Found]) -> Iterator[str]:
    for kind, items in found.items():
        yield f"{kind}:" if items else f"no {kind}"
        for item in items:
            place = "  at ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*item["box"]) if "box" in item else ""
            yield f"  {item['score']:.3f}  {item['label']}{place}"


def drawn(picture: Image, found: dict[str, _Found], format_: str) -> bytes:
    """A classifier's best label goes in the corner."""
    from upcreek.pictures.drawing import draw_boxes

    whole = {"box": [0, 0, picture.width - 1, picture.height - 1]}
    boxes = []
    for item in found.get("boxes") or [label | whole for label in found.get("labels", [])[:1]]:
        left, top, right, bottom = np.clip(item["box"], 0, picture.size * 2).tolist()
        # The built-in font has only Latin letters.
        caption = item["label"] if item["label"].isascii() and item["label"].isprintable() else f"class {item['class']}"
        boxes.append(([(left, top), (right, top), (right, bottom), (left, bottom)], f"{caption} {item['score']:.2f}"))
    return draw_boxes(picture, boxes, format_)
