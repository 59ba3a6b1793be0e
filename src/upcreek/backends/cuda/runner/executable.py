"""A compiled partition: the executable that the `cuda` back end gives the runtime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from upcreek.backends.cuda.compiler import Binary
from upcreek.backends.cuda.kernel import KernelSource
from upcreek.backends.cuda.program import Program
from upcreek.backends.cuda.runner.context import ExecutionContext
from upcreek.backends.cuda.runner.launch_config import LaunchConfigs
from upcreek.backends.cuda.runner.launcher import Function, Launcher
from upcreek.backends.nvidia import DeviceMemory, Gpu, Stream
from upcreek.ir import Array, Bindings

_MOST_SHAPES = 256


class PartitionExecutable:
    def __init__(self, gpu: Gpu, program: Program, binaries: Mapping[KernelSource, Binary]) -> None:
        self.program, self._gpu, self._configs = program, gpu, LaunchConfigs(program)
        self._config_for = lru_cache(_MOST_SHAPES)(self._configs.make)
        self._idle: list[ExecutionContext] = []
        with gpu:
            functions = {source: Function(gpu, source.name, binary) for source, binary in binaries.items()}
            self._weights = _upload(gpu, program.weights)
        self._functions = [functions[launch.source] for launch in program.launches]
        program.weights.clear()

    def __call__(self, inputs: Sequence[Any], bindings: Bindings) -> list[Any]:
        config = self._config_for(tuple([bindings[symbol] for symbol in self.program.symbols]))
        with self._gpu:
            try:
                context = self._idle.pop()
            except IndexError:
                launcher = Launcher(Stream(self._gpu), self.program, self._configs, self._functions)
                context = ExecutionContext(launcher, self._weights.address)
            try:
                return context.run(config, inputs)
            finally:
                self._idle.append(context)


def _upload(gpu: Gpu, weights: Sequence[tuple[int, Array]]) -> DeviceMemory:
    memory, stream = DeviceMemory(gpu, max((start + array.nbytes for start, array in weights), default=0)), Stream(gpu)
    for start, array in weights:
        dense = np.require(array, requirements="C")
        stream.upload(memory.address + start, dense.ctypes.data, dense.nbytes)
        stream.synchronize()
    return memory
