"""The steps that prepare a picture for a model. Each takes and gives [height, width, channels]."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from upcreek.errors import InputError
from upcreek.limits import PAGE_PIXELS

Pixels: TypeAlias = NDArray[Any]

_UNSMOOTHED: dict[str, Literal["nearest", "linear", "cubic"]] = {
    "nearest": "nearest",
    "bilinear": "linear",
    "bicubic": "cubic",
}


@dataclass(frozen=True)
class Resize:
    height: int
    width: int | None
    """None keeps the proportions."""
    method: str = "bilinear"
    antialias: bool = False
    """As Pillow does. The toolkits mostly use OpenCV, which does not."""

    def __call__(self, pixels: Pixels) -> Pixels:
        from PIL import Image

        from upcreek import ops

        height = self.height
        width = self.width or max(round(pixels.shape[1] * height / pixels.shape[0]), 1)
        PAGE_PIXELS.check(height * width)
        if self.antialias or self.method not in _UNSMOOTHED:
            method = Image.Resampling[self.method.upper().replace("AREA", "BOX")]
            planes = [Image.fromarray(plane).resize((width, height), method) for plane in pixels.transpose(2, 0, 1)]
            return np.dstack([np.asarray(plane) for plane in planes])
        alignment: Literal["origin", "centres"] = "origin" if self.method == "nearest" else "centres"
        op = ops.Resize((0, 1), (height, width), _UNSMOOTHED[self.method], alignment, (None, None))
        resized = op.compute(pixels.astype(np.float32))
        return resized.round().clip(0, 255).astype(np.uint8) if pixels.dtype == np.uint8 else resized

    def __str__(self) -> str:
        return f"resize to {self.height} high" + (f" and {self.width} wide" if self.width else "") + f", {self.method}"


@dataclass(frozen=True)
class Fit:
    """Keeps the proportions, and takes the largest size whose shorter and longer sides are within these."""

    shorter: int | None
    longer: int | None
    method: str = "bilinear"
    antialias: bool = False
    multiple: int = 1

    def __call__(self, pixels: Pixels) -> Pixels:
        sides = pixels.shape[:2]
        scale = min(bound / side for bound, side in zip((self.shorter, self.longer), sorted(sides)) if bound)
        height, width = (max(round(side * scale / self.multiple), 1) * self.multiple for side in sides)
        return Resize(height, width, self.method, self.antialias)(pixels)

    def __str__(self) -> str:
        bounds = (f"{name} side to {n}" for name, n in (("shorter", self.shorter), ("longer", self.longer)) if n)
        return f"resize the {' or the '.join(bounds)}, {self.method}"


@dataclass(frozen=True)
class CentreCrop:
    height: int
    width: int

    def __call__(self, pixels: Pixels) -> Pixels:
        top, left = (pixels.shape[0] - self.height) // 2, (pixels.shape[1] - self.width) // 2
        if min(top, left) < 0:
            raise InputError(f"the picture is too small to {self}")
        return pixels[top : top + self.height, left : left + self.width]

    def __str__(self) -> str:
        return f"crop the middle {self.height} x {self.width}"


@dataclass(frozen=True)
class Pad:
    """Below and on the right, to at least this size and to a multiple."""

    height: int
    width: int
    multiple: int = 1
    fill: tuple[float, ...] = (0, 0, 0)

    def __call__(self, pixels: Pixels) -> Pixels:
        height, width, _ = pixels.shape
        sides = (max(height, self.height), max(width, self.width))
        padded = np.full((*(side + -side % self.multiple for side in sides), 3), self.fill, np.float32)
        padded[:height, :width] = pixels
        return padded

    def __str__(self) -> str:
        return f"pad to a multiple of {self.multiple}" if self.multiple > 1 else f"pad to {self.height} x {self.width}"


@dataclass(frozen=True)
class Normalize:
    mean: tuple[float, ...]
    std: tuple[float, ...]
    scale: float = 1 / 255

    @property
    def affine(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each channel's factor, and what is then added."""
        return tuple(self.scale / std for std in self.std), tuple(-mean / std for mean, std in zip(self.mean, self.std))

    def __call__(self, pixels: Pixels) -> Pixels:
        factors, shifts = np.array(self.affine, np.float32)
        return pixels * factors + shifts

    def __str__(self) -> str:
        return f"scale by {self.scale:.4g}, subtract {list(self.mean)} and divide by {list(self.std)}"


Step: TypeAlias = Resize | Fit | CentreCrop | Pad | Normalize
