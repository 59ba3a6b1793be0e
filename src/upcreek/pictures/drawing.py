"""Draws what a model found on a picture."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw, ImageFont

_COLOURS = ((0, 114, 178), (213, 94, 0), (0, 138, 100), (170, 68, 153))
_TINT = 30

Corners = Sequence[tuple[float, float]]


def draw_boxes(picture: Image.Image, boxes: Iterable[tuple[Corners, str]], format_: str = "PNG") -> bytes:
    """A file of the picture, with each box outlined and its caption beside its first corner."""
    canvas, side = picture.convert("RGB"), max(picture.size)
    pen, font = ImageDraw.Draw(canvas, "RGBA"), ImageFont.load_default(max(11, min(side, 3 * min(picture.size)) // 70))
    for number, (corners, caption) in enumerate(boxes):
        colour = _COLOURS[number % len(_COLOURS)]
        pen.polygon(corners, fill=(*colour, _TINT))
        pen.line([*corners, corners[0]], colour, max(1, round(min(picture.size) / 500)))
        _, _, width, height = font.getbbox(caption)
        x, y = corners[0]
        left, top = (x - width - 4, y) if x > width + 4 else (x, max(y - height - 2, 0))
        pen.rectangle((left, top, left + width + 3, top + height + 2), colour)
        pen.text((left + 2, top), caption, "white", font)
    canvas.save(file := io.BytesIO(), format_)
    return file.getvalue()
