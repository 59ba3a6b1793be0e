"""NVIDIA's driver, through cuda-bindings: finding a GPU, and turning each status into a DeviceError."""

from __future__ import annotations

import importlib
import weakref
from contextlib import suppress
from functools import cache
from typing import Any

from upcreek.errors import DeviceError

_NO_DRIVER = "no NVIDIA driver was found: install one, or in a container pass the GPU in with --gpus all"
_TOO_NEW = "the driver is older than the compiler that made a kernel: update the driver"
_ADVICE = {
    "CUDA_ERROR_STUB_LIBRARY": _NO_DRIVER,
    "CUDA_ERROR_NO_DEVICE": "the NVIDIA driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES",
    "CUDA_ERROR_NOT_INITIALIZED": "CUDA does not survive a fork: start processes with the 'spawn' method",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "the driver's library and kernel module differ: restart the machine",
    "CUDA_ERROR_OUT_OF_MEMORY": "the GPU has no memory left: free some, or run a smaller batch",
    "CUDA_ERROR_INVALID_IMAGE": _TOO_NEW,
    "CUDA_ERROR_NO_BINARY_FOR_GPU": _TOO_NEW,
}


class OutOfMemory(DeviceError):
    """The one failure after which the GPU is as usable as before."""


class Gpu:
    """A GPU and its primary context, which PyTorch and CuPy use too. `with gpu:` makes it the thread's current one."""

    def __init__(self, index: int) -> None:
        try:
            self.api: Any = importlib.import_module("cuda.bindings.driver")
        except ImportError as error:
            raise DeviceError(
                "NVIDIA GPUs need cuda-bindings, which the extras `cuda` and `tensorrt` install"
            ) from error
        try:
            self.call("cuInit", 0)
        except (RuntimeError, OSError) as error:
            raise DeviceError(_NO_DRIVER) from error
        if index >= (count := self.call("cuDeviceGetCount")):
            raise DeviceError(f"there is no GPU {index}: the driver sees {count}, numbered from 0")
        self.index, self._device = index, self.call("cuDeviceGet", index)
        self.name: str = self.call("cuDeviceGetName", 256, self._device).partition(b"\0")[0].decode()
        self.capability = 10 * self._ask("COMPUTE_CAPABILITY_MAJOR") + self._ask("COMPUTE_CAPABILITY_MINOR")
        """As in sm_90."""
        self.multiprocessors = self._ask("MULTIPROCESSOR_COUNT")
        self.shared_memory = self._ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.driver_version: int = self.call("cuDriverGetVersion")
        self._context = self.call("cuDevicePrimaryCtxRetain", self._device)

    def call(self, function: str, *arguments: Any) -> Any:
        """Call a function of the driver, and give its result if it has one."""
        status, *results = getattr(self.api, function)(*arguments)
        if status:
            kind = OutOfMemory if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else DeviceError
            raise kind(f"{_ADVICE.get(status.name, 'the GPU failed')} ({function} gave {status.name})")
        return results[0] if results else None

    def release_with(self, owner: object, function: str, handle: Any) -> weakref.finalize[Any, Any]:
        """Call `function(handle)` once: when the owner is collected, or when what this returns is called."""
        release = weakref.finalize(owner, self._release, function, handle)
        release.atexit = False
        return release

    def __enter__(self) -> None:
        self.call("cuCtxPushCurrent", self._context)

    def __exit__(self, *_: object) -> None:
        self.api.cuCtxPopCurrent()

    def __str__(self) -> str:
        major, minor = divmod(self.driver_version // 10, 100)
        return f"{self.name} (sm_{self.capability}), with a driver for CUDA {major}.{minor}"

    def _ask(self, attribute: str) -> int:
        which = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{attribute}")
        return self.call("cuDeviceGetAttribute", which, self._device)

    def _release(self, function: str, handle: Any) -> None:
        # A GPU that has failed, or a forked child, has nothing to free.
        with suppress(DeviceError), self:
            self.call(function, handle)


open_gpu = cache(Gpu)
"""The GPU of an index, opened once in a process."""
