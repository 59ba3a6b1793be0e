"""Run PaddlePaddle models without Paddle.

What this module exports is the public API, together with `upcreek.extend`. Every other module is private.
"""

from upcreek import extend
from upcreek.errors import DeviceError, InputError, ModelError, UnsupportedError, UpcreekError
from upcreek.model import Model, TensorInfo, load
from upcreek.ragged import Ragged

__version__ = "0.1.0"

__all__ = [
    "DeviceError",
    "InputError",
    "Model",
    "ModelError",
    "Ragged",
    "TensorInfo",
    "UnsupportedError",
    "UpcreekError",
    "extend",
    "load",
]
