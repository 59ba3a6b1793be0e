"""A quad is a rectangle at any angle, as an array of four corners: clockwise, with the text along the first edge."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from upcreek.pictures.steps import Pixels

Quad: TypeAlias = NDArray[Any]

_LONGEST_WARP = 32_000
"""OpenCV warps no picture with a side of 32,767 or more."""


def sides(quad: Quad) -> tuple[float, float]:
    """Its length along the text, and its height across it."""
    return math.dist(quad[0], quad[1]), math.dist(quad[0], quad[3])


def quarter_turns(quad: Quad) -> int:
    """How far clockwise its text is turned, to the nearest quarter: 0 is upright, and 2 upside down."""
    across, down = quad[1] - quad[0]
    return round(math.atan2(down, across) / (math.pi / 2)) % 4


def turned(quad: Quad, quarters: int) -> Quad:
    """The same rectangle, for text that runs so many quarter turns further clockwise."""
    return np.roll(quad, -quarters, 0)


def part_of(quad: Quad, start: float, end: float) -> Quad:
    """Between two shares of its length."""
    return quad[[0, 0, 3, 3]] + np.array([[start], [end], [end], [start]]) * (quad[[1, 1, 2, 2]] - quad[[0, 0, 3, 3]])


def bounds_of(quad: Quad) -> list[int]:
    """Left, top, right and bottom."""
    return [round(edge) for edge in (*quad.min(0), *quad.max(0))]


def resized(pixels: Pixels, height: int, width: int) -> Pixels:
    """Halving first keeps thin strokes, which interpolation alone would skip."""
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def cut_out(pixels: Pixels, quad: Quad, height: int, width: int) -> Pixels:
    """A quad's part of a picture, upright and at this size."""
    limits = np.array(pixels.shape[1::-1])
    low = np.clip(np.floor(quad.min(0)).astype(int) - 2, 0, limits - 1)
    high = np.clip(np.ceil(quad.max(0)).astype(int) + 2, low + 1, limits)
    part, corners = pixels[low[1] : high[1], low[0] : high[0]], quad - low
    if (shrink := min(1.5 * height / sides(quad)[1], _LONGEST_WARP / max(high - low))) < 1:
        size = np.maximum(((high - low) * shrink).round().astype(int), 1)
        part, corners = resized(part, size[1], size[0]), corners * size / (high - low)
    along, down = (corners[1] - corners[0]) / width, (corners[3] - corners[0]) / height
    # OpenCV counts from the centres of pixels, and a quad from their corners.
    matrix = np.column_stack([along, down, corners[0] + (along + down - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(part, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def padded_to(line: Pixels, width: int) -> Pixels:
    """A line that is narrower ends in grey, as it did in training."""
    return cv2.copyMakeBorder(line, 0, 0, 0, max(width - line.shape[1], 0), cv2.BORDER_CONSTANT, value=(128,) * 3)


def as_input(pixels: Pixels, *, is_bgr: bool) -> Pixels:
    """An RGB picture as a derived model takes it."""
    planes = cv2.split(pixels)
    return np.stack(planes[::-1] if is_bgr else planes)[None]
