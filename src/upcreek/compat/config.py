"""`paddle.inference.Config`. It only records settings: files and devices are opened by `create_predictor`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, TypeAlias

from upcreek.compat.enums import PrecisionType
from upcreek.compat.settings import Settings
from upcreek.compat.switches import Switches
from upcreek.errors import InputError

_Path: TypeAlias = str | bytes | os.PathLike[str]
_Shapes: TypeAlias = Mapping[str, Sequence[int]]


class XpuConfig(SimpleNamespace):
    """Takes any attribute."""


class Config(Switches):
    """`Config()`, `Config(folder)`, `Config(graph_file, weights_file)`, `Config(folder, prefix)` or `Config(other)`."""

    Precision = PrecisionType
    Float32 = PrecisionType.Float32
    Int8 = PrecisionType.Int8
    Half = PrecisionType.Half
    Bfloat16 = PrecisionType.Bfloat16

    def __init__(self, model: _Path | Config | None = None, weights: _Path | None = None, /) -> None:
        super().__init__()
        self._settings = Settings()
        self._pool_megabytes = 100
        if isinstance(model, Config):
            vars(self).update(deepcopy(vars(model)))
        elif model is not None:
            self.set_model(model, weights)

    def set_model(self, model: _Path, weights: _Path | None = None, /) -> None:
        settings, first = self._settings, _text(model)
        settings.buffers = None
        if weights is None:
            settings.folder, settings.graph_file, settings.weights_file = first, "", ""
        elif os.path.isdir(first):
            prefix = os.path.join(first, _text(weights))
            only_older = os.path.exists(f"{prefix}.pdmodel") and not os.path.exists(f"{prefix}.json")
            settings.graph_file = prefix + (".pdmodel" if only_older else ".json")
            settings.weights_file = f"{prefix}.pdiparams"
        else:
            settings.graph_file, settings.weights_file = first, _text(weights)

    def set_prog_file(self, path: _Path) -> None:
        self._settings.graph_file = _text(path)

    def set_params_file(self, path: _Path) -> None:
        self._settings.weights_file = _text(path)

    def set_model_buffer(self, graph: bytes, graph_size: int, weights: bytes, weights_size: int) -> None:
        """Take the model from the contents of its two files."""
        self._settings.buffers = _head("graph", graph, graph_size), _head("weights", weights, weights_size)

    def model_dir(self) -> str:
        return self._settings.folder

    def prog_file(self) -> str:
        return self._settings.graph_file

    def params_file(self) -> str:
        return self._settings.weights_file

    def model_from_memory(self) -> bool:
        return self._settings.buffers is not None

    def set_cpu_math_library_num_threads(self, threads: int) -> None:
        """Use at most this many threads. Without the call, a predictor uses every core."""
        self._settings.threads = max(threads, 1)

    def cpu_math_library_num_threads(self) -> int:
        return self._settings.threads or 1

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int, device_id: int = 0, precision_mode: PrecisionType = PrecisionType.Float32
    ) -> None:
        self._pool_megabytes = memory_pool_init_size_mb
        self._choose("cuda", device_id, precision_mode)

    def disable_gpu(self) -> None:
        self._settings.tensorrt.enabled = False
        if self.use_gpu():
            self._choose("cpu")

    def use_gpu(self) -> bool:
        return self._settings.device == "cuda"

    def gpu_device_id(self) -> int:
        return self._settings.index

    def memory_pool_init_size_mb(self) -> int:
        return self._pool_megabytes

    def fraction_of_gpu_memory_for_pool(self) -> float:
        """No memory is set aside."""
        return 0.0

    def enable_custom_device(
        self, device_type: str, device_id: int = 0, precision: PrecisionType = PrecisionType.Float32
    ) -> None:
        """Use the upcreek device of this name, such as "mlu"."""
        self._choose(device_type, device_id, precision)

    def enable_npu(self, device_id: int = 0) -> None:
        self._choose("npu", device_id)

    def enable_ipu(self, *arguments: Any, **keywords: Any) -> None:
        self._choose("ipu")

    def enable_xpu(self, *arguments: Any, **keywords: Any) -> None:
        self._choose("xpu", self._settings.index)

    def set_xpu_device_id(self, device_id: int = 0) -> None:
        self._settings.index = device_id

    def use_xpu(self) -> bool:
        return self._settings.device == "xpu"

    xpu_device_id = gpu_device_id

    def enable_tensorrt_engine(
        self,
        workspace_size: int = 1 << 30,
        max_batch_size: int = 1,
        min_subgraph_size: int = 3,
        precision_mode: PrecisionType = PrecisionType.Float32,
        use_static: bool = False,
        use_calib_mode: bool = True,
        use_cuda_graph: bool = False,
    ) -> None:
        """Use TensorRT, on the GPU that `enable_use_gpu` names."""
        tensorrt = self._settings.tensorrt
        tensorrt.enabled, tensorrt.precision = True, _precision(precision_mode)
        tensorrt.workspace_size, tensorrt.min_subgraph_size = workspace_size, min_subgraph_size

    def tensorrt_engine_enabled(self) -> bool:
        return self._settings.tensorrt.enabled

    def tensorrt_precision_mode(self) -> PrecisionType:
        return self._settings.tensorrt.precision

    def set_trt_dynamic_shape_info(
        self,
        min_input_shape: _Shapes | None = None,
        max_input_shape: _Shapes | None = None,
        optim_input_shape: _Shapes | None = None,
        disable_trt_plugin_fp16: bool = False,
    ) -> None:
        smallest, usual, largest = (
            {name: tuple(shape) for name, shape in (shapes or {}).items()}
            for shapes in (min_input_shape, optim_input_shape, max_input_shape)
        )
        self._settings.tensorrt.shapes = {
            name: (smallest.get(name, ()), usual.get(name, ()), largest.get(name, ()))
            for name in smallest | usual | largest
        }

    def tensorrt_dynamic_shape_enabled(self) -> bool:
        return bool(self._settings.tensorrt.shapes)

    def exp_disable_tensorrt_ops(self, operators: Iterable[str]) -> None:
        self._settings.tensorrt.excluded_operators += operators

    def collect_shape_range_info(self, path: _Path) -> None:
        """Write the range of each input's shapes to a file, for `enable_tuned_tensorrt_dynamic_shape`."""
        self._settings.ranges_file, self._settings.collecting = _text(path), True

    def shape_range_info_collected(self) -> bool:
        return self._settings.collecting

    def shape_range_info_path(self) -> str:
        return self._settings.ranges_file

    def enable_tuned_tensorrt_dynamic_shape(
        self, shape_range_info_path: _Path = "", allow_build_at_runtime: bool = True
    ) -> None:
        self._settings.ranges_file = _text(shape_range_info_path) or self._settings.ranges_file
        self._switches |= {"tuned": True, "rebuild": allow_build_at_runtime}

    def summary(self) -> str:
        """The model, and the device, threads, precision and shapes that the settings map to."""
        model = "in memory" if self.model_from_memory() else self.prog_file() or self.model_dir()
        rows = {"model": model} | self._effective_settings().choices()._asdict()
        return "".join(f"{name}: {value!s}\n" for name, value in rows.items())

    def _effective_settings(self) -> Settings:
        """On the processor, oneDNN's switches choose the precision, unless oneDNN is disabled."""
        if self._settings.device == "cpu" and self.mkldnn_enabled():
            for switch, precision in (("int8", PrecisionType.Int8), ("bfloat16", PrecisionType.Bfloat16)):
                if self._switches.get(switch):
                    return replace(self._settings, precision=precision)
        return self._settings

    def _choose(self, device: str, index: int = 0, precision: PrecisionType = PrecisionType.Float32) -> None:
        self._settings.device, self._settings.index, self._settings.precision = device, index, _precision(precision)


class InternalUtils:
    @staticmethod
    def disable_tensorrt_half_ops(config: Config, operators: Iterable[str]) -> None:
        config._settings.tensorrt.fp32_operators += sorted(operators)

    @staticmethod
    def set_transformer_posid(config: Config, name: str) -> None:
        """Accepted, and has no effect."""

    set_transformer_maskid = set_transformer_posid


def _text(path: _Path) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputError(f"a path must be a string or a path, not {type(path).__name__}")
    return os.fsdecode(path)


def _head(what: str, contents: bytes, size: int) -> bytes:
    """Paddle takes text as its UTF-8 bytes, and a PIR graph is often read as text."""
    try:
        data = contents.encode() if isinstance(contents, str) else bytes(memoryview(contents))
    except TypeError:
        raise InputError(f"the {what} buffer must be bytes, not {type(contents).__name__}") from None
    if not 0 <= size <= len(data):
        raise InputError(f"the {what} buffer holds {len(data)} bytes, but its size is given as {size}")
    return data[:size]


def _precision(given: PrecisionType) -> PrecisionType:
    try:
        return PrecisionType(given)
    except ValueError:
        raise InputError(f"the precision must be a PrecisionType, not {given!r}") from None
