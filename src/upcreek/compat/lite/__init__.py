"""`paddlelite.lite`: Paddle Lite's Python interface, as of 2.12."""

from upcreek.compat.lite.config import CxxConfig, MobileConfig, Opt
from upcreek.compat.lite.enums import (
    CLPrecisionType,
    CLTuneMode,
    DataLayoutType,
    Place,
    PowerMode,
    PrecisionType,
    TargetType,
)
from upcreek.compat.lite.predictor import CxxPredictor, LightPredictor, Tensor, create_paddle_predictor

__all__ = [
    "CLPrecisionType",
    "CLTuneMode",
    "CxxConfig",
    "CxxPredictor",
    "DataLayoutType",
    "LightPredictor",
    "MobileConfig",
    "Opt",
    "Place",
    "PowerMode",
    "PrecisionType",
    "TargetType",
    "Tensor",
    "create_paddle_predictor",
]
