"""Whichever of TensorRT 10, 11 and TensorRT-RTX is installed, and what it says when something fails."""

from __future__ import annotations

import importlib
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeVar

from upcreek.errors import DeviceError

SETTING = "UPCREEK_TENSORRT"
"""The environment variable that names the module to use, where both are installed."""

_MODULES = ("tensorrt", "tensorrt_rtx")

Result = TypeVar("Result")


class Refused(Exception):
    """A call gave None or False. TensorRT tells its logger why."""


def checked(result: Result) -> Result:
    if result is None or result is False:
        raise Refused
    return result


class Library:
    def __init__(self, trt: Any) -> None:
        self.trt, self.is_rtx = trt, trt.__name__ == "tensorrt_rtx"
        self.version = tuple(map(int, trt.__version__.split(".")[:3]))
        if not self.is_rtx and self.version < (10,):
            raise DeviceError(f"{self} is too old: install TensorRT 10 or later, or set {SETTING}=tensorrt_rtx")
        self.has_isnan = hasattr(trt.UnaryOperation, "ISNAN")
        """It came in TensorRT 10.1."""
        self._errors = errors = deque[str](maxlen=100)

        class Logger(trt.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(trt.ILogger.Severity.ERROR):
                    errors.append(message)

        self.logger = Logger()

    @contextmanager
    def trying(self, action: str) -> Iterator[None]:
        """Turn a failure into a DeviceError with TensorRT's first error message, which causes the later ones."""
        self._errors.clear()
        try:
            yield
        except (Refused, RuntimeError, TypeError, ValueError) as error:
            cause = self._errors[0] if self._errors else str(error) or "it gave no reason"
            raise DeviceError(f"{self} cannot {action}: {cause}") from error

    def __str__(self) -> str:
        return f"TensorRT{'-RTX' * self.is_rtx} {self.trt.__version__}"


@cache
def open_library() -> Library:
    chosen = os.environ.get(SETTING)
    if chosen and chosen not in _MODULES:
        raise DeviceError(f"{SETTING} must be {' or '.join(_MODULES)}, not {chosen!r}")
    if not (name := next(filter(find_spec, [chosen] if chosen else _MODULES), None)):
        raise DeviceError(f"{chosen or 'TensorRT'} is not installed: pip install 'upcreek[tensorrt]'")
    try:
        return Library(importlib.import_module(name))
    except (ImportError, OSError) as error:
        raise DeviceError(f"{name} is installed, but does not load: {error}") from error
