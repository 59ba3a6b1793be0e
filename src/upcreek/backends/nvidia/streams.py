"""Streams: queues of work on a GPU. One serves one thread at a time."""

from __future__ import annotations

from upcreek.backends.nvidia.driver import Gpu

DEFAULT_STREAM = 1
"""The legacy default stream, as the driver, DLPack and `__cuda_array_interface__` all number it."""


class Stream:
    """Its copies take addresses, and are complete only after `synchronize`. Host addresses should be pinned."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.handle = gpu.call("cuStreamCreate", int(gpu.api.CUstream_flags.CU_STREAM_NON_BLOCKING))
        gpu.release_with(self, "cuStreamDestroy", self.handle)
        self._event = gpu.call("cuEventCreate", int(gpu.api.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        gpu.release_with(self, "cuEventDestroy", self._event)

    def upload(self, device: int, host: int, size: int) -> None:
        if size:
            self.gpu.call("cuMemcpyHtoDAsync", device, host, size, self.handle)

    def download(self, host: int, device: int, size: int) -> None:
        if size:
            self.gpu.call("cuMemcpyDtoHAsync", host, device, size, self.handle)

    def copy(self, destination: int, source: int, size: int) -> None:
        if size:
            self.gpu.call("cuMemcpyDtoDAsync", destination, source, size, self.handle)

    def follow(self, other: int) -> None:
        """Make what is queued from now on wait for all that another stream has queued so far."""
        self.gpu.call("cuEventRecord", self._event, other)
        self.gpu.call("cuStreamWaitEvent", self.handle, self._event, 0)

    def synchronize(self) -> None:
        self.gpu.call("cuStreamSynchronize", self.handle)
