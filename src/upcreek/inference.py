"""The API of `paddle.inference`, on upcreek.

    from upcreek import inference      # was: from paddle import inference

docs/migrating.md says how Paddle's settings map to upcreek.
"""

from typing import Any, NoReturn

from upcreek.compat.config import Config, InternalUtils, XpuConfig
from upcreek.compat.devices import get_trt_runtime_version, get_version
from upcreek.compat.enums import DataType, PlaceType, PrecisionType, get_num_bytes_of_data_type
from upcreek.compat.handles import Tensor
from upcreek.compat.predictor import Predictor, PredictorPool, create_predictor
from upcreek.errors import UnsupportedError

__all__ = [
    "Config",
    "DataType",
    "InternalUtils",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "XpuConfig",
    "convert_to_mixed_precision",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
]

get_trt_compile_version = get_trt_runtime_version


def convert_to_mixed_precision(*arguments: Any, **keywords: Any) -> NoReturn:
    raise UnsupportedError(
        "convert_to_mixed_precision is not provided: open the original model, and give PrecisionType.Half to "
        "enable_use_gpu or enable_tensorrt_engine"
    )
