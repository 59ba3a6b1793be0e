"""Run PaddlePaddle models without Paddle.

What this module exports is the public API, together with `upcreek.ocr`, `upcreek.extend` and `upcreek.inference`.
Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING

from upcreek import extend
from upcreek.errors import DeadlineError, DeviceError, InputError, ModelError, UnsupportedError, UpcreekError
from upcreek.model import Model, TensorInfo, load
from upcreek.ragged import Ragged

if TYPE_CHECKING:
    from upcreek import inference
    from upcreek.compat import install_as_onnxruntime, install_as_paddle
else:

    def __getattr__(name):
        """OCR and other runtimes' interfaces load on first use."""
        if name in ("inference", "ocr"):
            return importlib.import_module(f"upcreek.{name}")
        if name in ("install_as_onnxruntime", "install_as_paddle"):
            return getattr(importlib.import_module("upcreek.compat"), name)
        raise AttributeError(f"module 'upcreek' has no attribute {name!r}")


__version__ = "0.1.0"

__all__ = [
    "DeadlineError",
    "DeviceError",
    "InputError",
    "Model",
    "ModelError",
    "Ragged",
    "TensorInfo",
    "UnsupportedError",
    "UpcreekError",
    "extend",
    "inference",
    "install_as_onnxruntime",
    "install_as_paddle",
    "load",
]
