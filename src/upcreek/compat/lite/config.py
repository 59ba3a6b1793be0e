"""Lite's two configs: `MobileConfig` for an optimised `.nb` file, and `CxxConfig` for a model as Paddle saved it."""

from __future__ import annotations

import os
from typing import Any, NoReturn

from upcreek.compat.config import Config
from upcreek.compat.lite.enums import PowerMode
from upcreek.errors import UnsupportedError

_TUNING = (
    "set_opencl_",
    "set_metal_",
    "set_nnadapter_",
    "set_valid_places",
    "set_passes_internal",
    "add_discarded_pass",
)
"""How the names start of the settings that choose and tune Lite's kernels."""


class LiteConfig:
    """Whichever places it names, the model runs on `cpu`."""

    def __init__(self) -> None:
        self._config, self._power_mode = Config(), PowerMode.LITE_POWER_NO_BIND

    def set_model_dir(self, folder: Any) -> None:
        self._config._settings.folder = os.fsdecode(folder)

    def model_dir(self) -> str:
        return self._config.model_dir()

    def set_model_buffer(self, graph: bytes, graph_size: int, weights: bytes, weights_size: int) -> None:
        self._config.set_model_buffer(graph, graph_size, weights, weights_size)

    def is_model_from_memory(self) -> bool:
        return self._config.model_from_memory()

    def set_threads(self, threads: int) -> None:
        self._config.set_cpu_math_library_num_threads(threads)

    def threads(self) -> int:
        return self._config.cpu_math_library_num_threads()

    def set_power_mode(self, mode: PowerMode) -> None:
        self._power_mode = mode

    def power_mode(self) -> PowerMode:
        return self._power_mode

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(_TUNING):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return lambda *arguments, **keywords: None


class MobileConfig(LiteConfig):
    def set_model_from_file(self, path: Any) -> None:
        self._config._settings.buffers = None
        self._config.set_prog_file(path)

    def set_model_from_buffer(self, content: bytes) -> None:
        self.set_model_buffer(content, len(content), b"", 0)


class CxxConfig(LiteConfig):
    def set_model_file(self, path: Any) -> None:
        self._config.set_prog_file(path)

    def model_file(self) -> str:
        return self._config.prog_file()

    def set_param_file(self, path: Any) -> None:
        self._config.set_params_file(path)

    def param_file(self) -> str:
        return self._config.params_file()


def refuse_optimizing(*arguments: Any, **keywords: Any) -> NoReturn:
    raise UnsupportedError(
        "this `paddlelite` is upcreek's shim, which runs models but does not write optimised ones. "
        "Give the model itself to a CxxConfig, or convert it with real Paddle Lite"
    )


class Opt:
    """Lite's converter."""

    __init__ = refuse_optimizing
