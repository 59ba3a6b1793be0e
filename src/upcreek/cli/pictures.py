"""Turns a picture file into a model's input. Pillow comes from the `images` extra."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from upcreek import InputError, TensorInfo, UnsupportedError
from upcreek.cli.text import show_type
from upcreek.ir import Array

if TYPE_CHECKING:
    from PIL.Image import Image


class Channels(str, Enum):
    RGB = "rgb"
    BGR = "bgr"
    GREY = "grey"


@dataclass(frozen=True)
class Preparation:
    """What the command line asks for. None leaves the choice to the model's declaration."""

    height: int | None = None
    width: int | None = None
    multiple: int = 1
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    channels: Channels | None = None


def parse_numbers(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"--mean and --std take numbers such as 0.5 or 0.485,0.456,0.406, not {text!r}")
    return numbers


def read_picture(path: Path, info: TensorInfo, preparation: Preparation) -> Array:
    """A batch of one picture, with its channels first unless the model plainly takes them last."""
    picture = open_picture(path)
    from PIL.Image import Resampling

    shape = (None,) * 4 if info.shape is None else info.shape
    dtype = np.dtype(np.float32) if info.dtype is None else info.dtype
    if len(shape) != 4 or not (dtype.kind == "f" or dtype == np.uint8):
        declared, kind = show_type(dtype.name, shape), ".npz" if info.levels else ".npy"
        raise InputError(f"{path} is a picture, but input {info.name!r} takes {declared}: give it a {kind} file")
    channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
    count, height, width = (shape[3], *shape[1:3]) if channels_last else shape[1:]
    channels = preparation.channels or (Channels.GREY if count == 1 else Channels.RGB)
    height, width = _size(picture, preparation.height or height, preparation.width or width, preparation.multiple)
    picture = picture.convert("L" if channels is Channels.GREY else "RGB")
    pixels = np.atleast_3d(np.asarray(picture.resize((width, height), Resampling.BILINEAR)))
    pixels = _normalize(pixels[..., ::-1] if channels is Channels.BGR else pixels, dtype, preparation)
    return (pixels if channels_last else pixels.transpose(2, 0, 1))[None]


def open_picture(path: Path) -> Image:
    """The picture as a viewer shows it: upright, and with white behind any transparent parts."""
    if not find_spec("PIL"):
        raise UnsupportedError(f"{path} is not a .npy or .npz file: if it is a picture, pip install 'upcreek[images]'")
    from PIL import Image

    from upcreek.pictures.decoding import DAMAGE, count_frames, on_backdrop, upright

    try:
        with Image.open(path) as stored:
            if (count := count_frames(stored)) > 1:
                raise InputError(f"{path} has {count} pages or frames, and an input is one: save each as its own file")
            picture = upright(stored)
    except DAMAGE as error:
        raise InputError(f"{path} is not a .npy, a .npz or a readable picture: {error}") from error
    if picture.mode in ("I", "F"):
        raise InputError(f"{path} has 32-bit pixels, whose range is unknown: scale them and save them as .npy")
    return on_backdrop(picture, "white")


def _size(picture: Image, height: int | None, width: int | None, multiple: int) -> tuple[int, int]:
    scale = height / picture.height if height else width / picture.width if width else 1

    def free(size: int) -> int:
        return max(round(size * scale / multiple), 1) * multiple

    return height or free(picture.height), width or free(picture.width)


def _normalize(pixels: Array, dtype: np.dtype[np.generic], preparation: Preparation) -> Array:
    mean, std, count = preparation.mean, preparation.std, pixels.shape[-1]
    if dtype == np.uint8:
        if (mean, std) != ((0,), (1,)):
            raise InputError("the model takes pixels as bytes, so --mean and --std do not apply")
        return pixels
    if not {len(mean), len(std)} <= {1, count} or 0 in std:
        raise InputError(f"--mean and --std take one number or one a channel ({count}), and --std cannot be 0")
    return (pixels / 255 - mean) / std
