"""An execution context: the stream, arena, pinned memory and CUDA graphs that one run uses at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from upcreek.backends.cuda.kernel import INT64, WIDEST_ACCESS
from upcreek.backends.cuda.runner.launch_config import LaunchConfig
from upcreek.backends.cuda.runner.launcher import Launcher
from upcreek.backends.nvidia import DeviceArray, DeviceMemory, PinnedMemory
from upcreek.backends.nvidia.memory import aligned, size_class


class ExecutionContext:
    def __init__(self, launcher: Launcher, weights: int) -> None:
        self._launcher, self._stream, self._gpu = launcher, launcher.stream, launcher.stream.gpu
        failures = len(launcher.program.failures)
        status = PinnedMemory(self._gpu, 2 * INT64.itemsize * failures)
        self._status, self._fixed = status.view(0, INT64, (failures, 2)), [0, weights, status.address]
        self._arena: DeviceMemory | None = None
        self._pinned: PinnedMemory | None = None

    def run(self, config: LaunchConfig, inputs: Sequence[Any]) -> list[Any]:
        """If any input is on the GPU, the outputs stay there.

        Inputs and outputs of the host are staged after the arena's slots, and in the same order in pinned memory.
        """
        stream, on_gpu = self._stream, any(isinstance(x, DeviceArray) for x in inputs)
        sizes = [0 if _is_usable(x) else x.nbytes for x in inputs]
        sizes += [0 if on_gpu else dtype.itemsize * math.prod(shape) for dtype, shape in config.outputs]
        starts = list(accumulate(map(aligned, sizes), initial=0))
        arena, pinned = self._reserve(config.slots[-1] + starts[-1], starts[-1])
        staging, count = arena + config.slots[-1], len(inputs)
        outputs = [DeviceArray.empty(self._gpu, *type_) for type_ in config.outputs if on_gpu]
        results = [y.address for y in outputs] if on_gpu else [staging + start for start in starts[count:-1]]
        try:
            sources = [self._stage_input(x, pinned, start, staging + start) for x, start in zip(inputs, starts)]
            self._status.fill(0)
            self._launcher.launch(config, [*self._fixed, *sources, *results, *[arena + at for at in config.slots]])
            stream.download(pinned.address + starts[count], staging + starts[count], starts[-1] - starts[count])
        finally:
            stream.synchronize()
        for failure, (failed, detail) in zip(self._launcher.program.failures, self._status.tolist()):
            if failed:
                raise failure(config.bindings, detail)
        return (
            outputs if on_gpu else [pinned.view(at, *type_).copy() for at, type_ in zip(starts[count:], config.outputs)]
        )

    def _stage_input(self, x: Any, pinned: PinnedMemory, start: int, address: int) -> int:
        """Copy an input to `address` unless kernels can read it in place, and give the address that they read."""
        if not isinstance(x, DeviceArray):
            np.copyto(pinned.view(start, x.dtype, x.shape), x)
            self._stream.upload(address, pinned.address + start, x.nbytes)
            return address
        if x.pending:
            self._stream.follow(x.pending)
        if _is_usable(x):
            return x.address
        self._stream.copy(address, x.address, x.nbytes)
        return address

    def _reserve(self, on_device: int, on_host: int) -> tuple[int, PinnedMemory]:
        """A buffer is freed before a larger one is allocated, so that both never take memory at once."""
        if self._arena is None or self._arena.size < on_device:
            self._arena = None
            self._arena = DeviceMemory(self._gpu, size_class(on_device))
        if self._pinned is None or self._pinned.size < on_host:
            self._pinned = None
            self._pinned = PinnedMemory(self._gpu, size_class(on_host))
        return self._arena.address, self._pinned


def _is_usable(x: Any) -> bool:
    return isinstance(x, DeviceArray) and x.address % WIDEST_ACCESS == 0
