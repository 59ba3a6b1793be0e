"""What programs ask Paddle about its build and its devices, answered from the back ends that open here."""

from __future__ import annotations

from itertools import count

import upcreek
from upcreek.backends import open_backends
from upcreek.errors import DeviceError
from upcreek.runtime import Options

PADDLE_VERSION = "3.3.1"
"""The release whose interface is followed. Programs choose their calls by it."""

_CUSTOM_DEVICES = ("mlu",)
_chosen: str | None = None


def get_version() -> str:
    return f"version: {PADDLE_VERSION}\ncommit: upcreek-{upcreek.__version__}\nbranch: upcreek\n"


def get_trt_runtime_version() -> tuple[int, ...]:
    """(0, 0, 0) where TensorRT cannot be used."""
    if not usable("tensorrt"):
        return (0, 0, 0)
    from upcreek.backends.tensorrt.library import open_library

    # Programs test for at least 8.6 or 10, and TensorRT-RTX, which counts from 1, has the interface of 10.
    return (10, 0, 0) if open_library().is_rtx else open_library().version


def usable(device: str) -> bool:
    try:
        open_backends(device, Options())
    except DeviceError:
        return False
    return True


def has_gpu() -> bool:
    return usable("cuda")


def gpu_count() -> int:
    return next(index for index in count() if not usable(f"cuda:{index}"))


def custom_devices() -> list[str]:
    return [name for name in _CUSTOM_DEVICES if usable(name)]


def get_device() -> str:
    """As in Paddle, the first GPU if there is one. Programs read this to fill in a Config, which alone decides."""
    return _chosen or ("gpu:0" if has_gpu() else "cpu")


def set_device(device: Place | str) -> Place:
    global _chosen
    place = as_place(device)
    _chosen = place.name
    return place


def as_place(place: Place | str | None) -> Place:
    """From a place or its name. None means the current device."""
    if isinstance(place, Place):
        return place
    kind, _, index = (place or get_device()).partition(":")
    return Place(kind, index or 0)


class Place:
    """A device that is there."""

    def __init__(self, kind: str, index: int | str = 0) -> None:
        self.device, self.index = "cuda" if kind == "gpu" else kind, index
        open_backends(f"{self.device}:{index}", Options())
        self.name = kind if kind == "cpu" else f"{kind}:{index}"

    def is_cpu_place(self) -> bool:
        return self.device == "cpu"

    def is_gpu_place(self) -> bool:
        return self.device == "cuda"

    def __repr__(self) -> str:
        return f"Place({self.name})"


class CPUPlace(Place):
    def __init__(self) -> None:
        super().__init__("cpu")


class CUDAPlace(Place):
    def __init__(self, index: int) -> None:
        super().__init__("gpu", index)
