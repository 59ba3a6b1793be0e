"""Opens the three models of a reader."""

from __future__ import annotations

import os
from typing import Any, TypeAlias

from upcreek.deriving import PictureModel
from upcreek.errors import ModelError
from upcreek.pictures.settings import Settings, read_settings

Place: TypeAlias = str | os.PathLike[str]

DEFAULTS = {"detector": "PaddlePaddle/PP-OCRv5_mobile_det", "recognizer": "PaddlePaddle/PP-OCRv5_mobile_rec"}


def open_or_default(role: str, place: Place | None, **options: Any) -> PictureModel:
    if place is not None:
        return PictureModel(place, **options)
    try:
        return PictureModel(f"hf://{DEFAULTS[role]}", **options)
    except ModelError as error:
        links = " and ".join(f"https://huggingface.co/{name}" for name in DEFAULTS.values())
        raise ModelError(
            f"the default {role} could not be had from the Hugging Face Hub. Download the files of {links}, and give "
            f"their folders as --detector and --recognizer, or as Reader(detector=..., recognizer=...). "
            f"HF_ENDPOINT names a mirror. The cause: {error}"
        ) from error


def settings_of(opened: PictureModel, task: str) -> Settings | None:
    settings = read_settings(*opened.settings_file) if opened.settings_file else None
    if settings and settings.task not in (task, None):
        raise ModelError(f"{opened.path} is given as PP-OCR's {task}, but {settings.path.name} says: {settings.task}")
    return settings
