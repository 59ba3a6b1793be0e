"""Pictures as a viewer shows them."""

from __future__ import annotations

import struct

import numpy as np
from PIL import ExifTags, Image, ImageOps

DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError, struct.error, Image.DecompressionBombError)
"""What Pillow raises for a file that it cannot decode."""

_ONE_PICTURE_IN_FRAMES = ("MPO", "PSD")
"""A camera's JPEG has previews and depth maps as further frames, and a Photoshop file has its layers."""
_AT_MOST_16_BITS = ("PPM", "PNG")
"""Formats whose 16-bit grey Pillow may hold in 32-bit integers, from 0 to 65535."""


def count_frames(stored: Image.Image) -> int:
    return 1 if stored.format in _ONE_PICTURE_IN_FRAMES else getattr(stored, "n_frames", 1)


def exif_orientation(stored: Image.Image) -> int:
    """1 if it is stored upright, 2 to 4 if mirrored or upside down, and 5 to 8 if on its side."""
    tag = stored.getexif().get(ExifTags.Base.Orientation, 1)
    return int(tag) if tag in range(2, 9) else 1


def upright(stored: Image.Image) -> Image.Image:
    """A copy that is turned as its EXIF tag says, with 16-bit grey reduced to 8 bits."""
    stored.load()  # which itself turns a TIFF, and then removes the tag
    picture = stored.copy()
    if (orientation := exif_orientation(stored)) != 1:
        # Pillow writes the other tags back after turning a picture, which fails on one of the wrong type.
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        picture.info["exif"] = exif.tobytes()
        ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I;16") or (picture.mode == "I" and stored.format in _AT_MOST_16_BITS):
        # `convert` would clip it to white.
        return Image.fromarray((np.asarray(picture) / np.float32(257)).round().astype(np.uint8))
    return picture


def on_backdrop(picture: Image.Image, colour: str) -> Image.Image:
    """In RGB, with a colour behind any transparent parts."""
    if picture.mode in ("RGB", "L", "1") and "transparency" not in picture.info:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture.convert("RGBA")).convert("RGB")
