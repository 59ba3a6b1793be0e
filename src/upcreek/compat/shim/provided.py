"""Everything that the shim provides, module by module."""

from __future__ import annotations

import hashlib
import importlib
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

import upcreek
from upcreek import inference
from upcreek.compat import devices, tensorrt
from upcreek.compat.eager import METHODS, EagerTensor, on_tensors, to_tensor
from upcreek.compat.refusals import refusal
from upcreek.compat.settings import PREDICTOR_KEYS
from upcreek.compat.shim import batches, fluid, install_check, jit, layers, lod, modes, program, static
from upcreek.compat.shim.absent import absent
from upcreek.compat.tensor_functions import creation
from upcreek.errors import UnsupportedError


def _returning(value: object) -> Callable[..., Any]:
    return lambda *arguments, **keywords: value


def _seed(seed: int) -> None:
    PREDICTOR_KEYS.restart(int(seed))
    creation.seed(int(seed))


def _set_default_dtype(d: Any) -> None:
    if np.dtype(d) != np.float32:
        raise UnsupportedError(refusal(f"The default type {np.dtype(d)}"))


def _md5file(fname: str) -> str:
    return hashlib.md5(Path(fname).read_bytes(), usedforsecurity=False).hexdigest()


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
_FUNCTIONS = METHODS | {name: on_tensors(name, function) for name, function in creation.FUNCTIONS.items()}
_GRADIENT_MODES = dict.fromkeys(("no_grad", "no_grad_", "enable_grad", "set_grad_enabled"), modes.decorator)
_GRAPH_MODES = dict.fromkeys(("dygraph_only", "static_only", "dygraph_not_support"), modes.decorator)
_ONE_PROCESS = {"rank": 0, "local_rank": 0, "world_size": 1, "nranks": 1, "device_id": 0, "dev_id": 0}
_EXECUTOR = {"Executor": static.Executor, "scope_guard": modes.scope, "global_scope": absent("paddle.static", "Scope")}
_PROGRAMS = {
    "Program": program.Program,
    "Variable": program.Variable,
    **dict.fromkeys(("default_main_program", "default_startup_program"), program.Program),
    **dict.fromkeys(("program_guard", "name_scope"), modes.scope),
    "cpu_places": lambda device_count=None: [devices.CPUPlace()] * (device_count or 1),
}
_STATIC = {**_EXECUTOR, **_PROGRAMS, "CompiledProgram": static.CompiledProgram}
_LOD_TENSORS = dict.fromkeys(("LoDTensor", "DenseTensor", "Tensor"), lod.LoDTensor)
_FLUID = {
    **_BUILD,
    **_PLACES,
    **_STATIC,
    **_LOD_TENSORS,
    "create_lod_tensor": lod.create_lod_tensor,
    "DataFeeder": lod.DataFeeder,
}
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
    **_LOD_TENSORS,
}
_FLUID_MODULES: dict[str, dict[str, Any]] = {
    "": _FLUID,
    ".core": _CORE,
    ".io": {"load_inference_model": static.load_fluid_model},
    ".executor": _EXECUTOR,
    ".compiler": {"CompiledProgram": static.CompiledProgram},
    ".framework": {**_PROGRAMS, **_GRAPH_MODES, "in_dygraph_mode": modes.in_dynamic_mode},
    ".lod_tensor": {"create_lod_tensor": lod.create_lod_tensor},
    ".data_feeder": {"DataFeeder": lod.DataFeeder},
    ".wrapped_decorator": {"signature_safe_contextmanager": contextmanager},
    ".unique_name": {"guard": modes.scope},
    ".install_check": {"run_check": install_check.run_check},
    ".dygraph": {**_GRADIENT_MODES, "guard": modes.scope, "Layer": layers.Layer, "to_variable": to_tensor},
    ".dygraph.base": {**_GRADIENT_MODES, "guard": modes.scope, "to_variable": to_tensor},
    ".dygraph.jit": {"load": jit.load},
}

PROVIDED: dict[str, dict[str, Any]] = {
    "paddle": {
        "__version__": devices.PADDLE_VERSION,
        "__git_commit__": _COMMIT,
        "Tensor": EagerTensor,
        "to_tensor": to_tensor,
        "is_tensor": lambda x: isinstance(x, EagerTensor),
        **_FUNCTIONS,
        **_GRADIENT_MODES,
        "is_grad_enabled": _no,
        "finfo": np.finfo,
        "iinfo": np.iinfo,
        "set_default_dtype": _set_default_dtype,
        "get_default_dtype": _returning("float32"),
        **{name: vars(modes)[name] for name in ("enable_static", "disable_static", "in_dynamic_mode")},
        **_BUILD,
        **_PLACES,
        **_CURRENT_DEVICE,
        **{name: np.dtype(name) for name in _DTYPES},
        **dict.fromkeys(("disable_signal_handler", "set_flags"), _nothing),
        "seed": _seed,
    },
    "paddle.tensor": _FUNCTIONS,
    "paddle.linalg": {name: METHODS[name] for name in ("norm", "matmul")},
    "paddle.autograd": _GRADIENT_MODES,
    "paddle.io": {"BatchSampler": batches.BatchSampler, "DataLoader": batches.DataLoader},
    "paddle.dataset": {},
    "paddle.dataset.common": {"md5file": _md5file},
    "paddle.nn": layers.LAYERS,
    "paddle.nn.functional": layers.FUNCTIONAL,
    "paddle.jit": {
        "load": jit.load,
        "TranslatedLayer": jit.TranslatedLayer,
        **dict.fromkeys(("to_static", "not_to_static"), modes.decorator),
        **dict.fromkeys(("ignore_module", "enable_to_static", "set_verbosity", "set_code_level"), _nothing),
    },
    "paddle.jit.marker": {"unified": modes.decorator},
    "paddle.static": {**_STATIC, "load_inference_model": static.load_inference_model, "InputSpec": jit.InputSpec},
    "paddle.static.io": {"load_inference_model": static.load_inference_model},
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
    "paddle.amp": {"is_float16_supported": _no, "is_bfloat16_supported": _no, "auto_cast": modes.scope},
    "paddle.distributed": {
        "is_initialized": _no,
        "get_rank": _returning(0),
        "get_world_size": _returning(1),
        "ParallelEnv": lambda: SimpleNamespace(**_ONE_PROCESS),
    },
    "paddle.framework": {
        "use_pir_api": _returning(True),
        "in_dynamic_mode": modes.in_dynamic_mode,
        **_GRADIENT_MODES,
        **_GRAPH_MODES,
    },
    "paddle.utils": {
        "try_import": _try_import,
        "run_check": install_check.run_check,
        "deprecated": modes.scope,
        "require_version": _nothing,
    },
    "paddle.utils.install_check": {"run_check": install_check.run_check},
    "paddle.utils.cpp_extension": {},
    "paddle.utils.cpp_extension.cpp_extension": {"CUDA_HOME": None},
    "paddle.utils.unique_name": {"guard": modes.scope},
    **{f"paddle.{root}{name}": names for root in ("fluid", "base") for name, names in _FLUID_MODULES.items()},
}
