"""Everything that the shim provides, module by module."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

import upcreek
from upcreek import inference
from upcreek.compat import devices, tensorrt
from upcreek.compat.eager import EagerTensor, to_tensor
from upcreek.compat.settings import PREDICTOR_KEYS
from upcreek.compat.shim import fluid


def _returning(value: object) -> Callable[..., Any]:
    return lambda *arguments, **keywords: value


@contextmanager
def _without_gradients() -> Iterator[None]:
    yield


def _no_grad(function: Callable[..., Any] | None = None) -> Any:
    """A context or a decorator, with or without brackets. Nothing records gradients in any case."""
    return function or _without_gradients()


def _try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"{module_name} is needed, and cannot be imported: {error}") from error


_nothing, _no = _returning(None), _returning(False)
_COMMIT = f"upcreek-{upcreek.__version__}"
_DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]

_BUILD = {
    "is_compiled_with_cuda": devices.has_gpu,
    "is_compiled_with_custom_device": lambda device_type: device_type in devices.custom_devices(),
    **{f"is_compiled_with_{name}": _no for name in ("rocm", "xpu", "ipu", "npu", "cinn", "distribute")},
}
_PLACES = {"CPUPlace": devices.CPUPlace, "CUDAPlace": devices.CUDAPlace, "CustomPlace": devices.Place}
_CURRENT_DEVICE = {"get_device": devices.get_device, "set_device": devices.set_device}
_FLUID = {**_BUILD, **_PLACES, "Executor": fluid.Executor, "LoDTensor": EagerTensor}
_CORE = {
    **_BUILD,
    **_PLACES,
    "get_cuda_device_count": devices.gpu_count,
    "AnalysisConfig": inference.Config,
    "AnalysisPredictor": fluid.AnalysisPredictor,
    "create_paddle_predictor": fluid.AnalysisPredictor,
    "ZeroCopyTensor": inference.Tensor,
    "PaddleTensor": fluid.PaddleTensor,
    "PaddleBuf": fluid.PaddleBuf,
    "PaddleDType": inference.DataType,
    "PaddlePlace": inference.PlaceType,
    "LoDTensor": EagerTensor,
    "DenseTensor": EagerTensor,
}

PROVIDED: dict[str, dict[str, Any]] = {
    "paddle": {
        "__version__": devices.PADDLE_VERSION,
        "__git_commit__": _COMMIT,
        "Tensor": EagerTensor,
        "to_tensor": to_tensor,
        "is_tensor": lambda x: isinstance(x, EagerTensor),
        "no_grad": _no_grad,
        "in_dynamic_mode": _returning(True),
        **_BUILD,
        **_PLACES,
        **_CURRENT_DEVICE,
        **{name: np.dtype(name) for name in _DTYPES},
        **dict.fromkeys(("enable_static", "disable_static", "disable_signal_handler", "set_flags"), _nothing),
        "seed": lambda seed: PREDICTOR_KEYS.restart(int(seed)),
    },
    "paddle.inference": {"__all__": inference.__all__} | {name: vars(inference)[name] for name in inference.__all__},
    "paddle.tensorrt": {},
    "paddle.tensorrt.export": {
        name: vars(tensorrt)[name] for name in ("Input", "PrecisionMode", "TensorRTConfig", "convert")
    },
    "paddle.version": {
        "full_version": devices.PADDLE_VERSION,
        "commit": _COMMIT,
        **dict(zip(("major", "minor", "patch"), devices.PADDLE_VERSION.split("."))),
        # Paddle's word for a library that it was built without.
        **dict.fromkeys(("cuda", "cudnn"), _returning("False")),
    },
    "paddle.device": {
        **_BUILD,
        **_CURRENT_DEVICE,
        "get_all_custom_device_type": devices.custom_devices,
        "get_cudnn_version": _nothing,
        "synchronize": _nothing,  # a run has finished when it returns
    },
    "paddle.device.cuda": {"device_count": devices.gpu_count, "synchronize": _nothing, "empty_cache": _nothing},
    "paddle.amp": {"is_float16_supported": _no, "is_bfloat16_supported": _no},
    "paddle.distributed": {"get_rank": _returning(0), "get_world_size": _returning(1)},
    "paddle.framework": {"use_pir_api": _returning(True)},
    "paddle.utils": {"try_import": _try_import},
    "paddle.fluid": _FLUID,
    "paddle.fluid.core": _CORE,
    "paddle.base": _FLUID,
    "paddle.base.core": _CORE,
}
