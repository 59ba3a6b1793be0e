"""Runs a serialized engine on a GPU, which must be the thread's current device."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from upcreek.backends.nvidia import DeviceArray, DeviceMemory, Gpu, PinnedMemory, Stream
from upcreek.backends.nvidia.memory import aligned, size_class
from upcreek.backends.tensorrt.library import Library, checked
from upcreek.errors import DeviceError
from upcreek.ir import Array, DType


class Engine:
    """Each run that is under way has an execution context of its own, which the next run uses again."""

    def __init__(self, library: Library, gpu: Gpu, serialized: bytes) -> None:
        self.library, self.gpu, trt = library, gpu, library.trt
        with library.trying("load an engine"):
            self.native = native = checked(_runtime(library).deserialize_cuda_engine(serialized))
            names = [native.get_tensor_name(index) for index in range(native.num_io_tensors)]
            self.types: dict[str, DType] = {name: np.dtype(trt.nptype(native.get_tensor_dtype(name))) for name in names}
            self.inputs = [name for name in names if native.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
            self.outputs = [name for name in names if name not in self.inputs]
            self._idle = [_ExecutionContext(self)]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        with self.library.trying("run an engine"):
            try:
                context = self._idle.pop()
            except IndexError:
                context = _ExecutionContext(self)
            outputs = context.run({name: inputs[name] for name in self.inputs})
        self._idle.append(context)  # one that has failed is dropped
        return outputs


@cache
def _runtime(library: Library) -> Any:
    """It must outlive its engines."""
    return library.trt.Runtime(library.logger)


class _ExecutionContext:
    """Inputs and then outputs lie in one device buffer and in one pinned buffer, so each direction takes one copy."""

    def __init__(self, engine: Engine) -> None:
        self._trt, self._gpu, self._types, self._outputs = engine.library.trt, engine.gpu, engine.types, engine.outputs
        self._native = checked(engine.native.create_execution_context())
        self._stream = Stream(engine.gpu)
        self._allocators: dict[str, Any] = {}
        self._reserve(0)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        native, stream = self._native, self._stream
        for name, array in inputs.items():
            checked(native.set_input_shape(name, array.shape))
        shapes = {name: array.shape for name, array in inputs.items()}
        for name in self._outputs:
            if -1 not in (shape := tuple(native.get_tensor_shape(name))) and name not in self._allocators:
                shapes[name] = shape
            elif name not in self._allocators:
                self._allocators[name] = _allocator_class(self._trt)(self._gpu)
                checked(native.set_output_allocator(name, self._allocators[name]))
        # Even an empty tensor needs an address of its own.
        sizes = (aligned(max(math.prod(shape) * self._types[name].itemsize, 1)) for name, shape in shapes.items())
        offsets = [0, *itertools.accumulate(sizes)]
        inputs_end, end = offsets[len(inputs)], offsets[-1]
        if end > self._device.size:
            self._reserve(end)
        views = {}
        for (name, shape), offset in zip(shapes.items(), offsets):
            checked(native.set_tensor_address(name, self._device.address + offset))
            views[name] = self._pinned.view(offset, self._types[name], shape)
        for name, array in inputs.items():
            views.pop(name)[...] = array
        try:
            stream.upload(self._device.address, self._pinned.address, inputs_end)
            checked(native.execute_async_v3(int(stream.handle)))
            stream.download(self._pinned.address + inputs_end, self._device.address + inputs_end, end - inputs_end)
        finally:
            stream.synchronize()
        outputs = {name: view.copy() for name, view in views.items()}
        return outputs | {name: allocator.fetch(self._types[name]) for name, allocator in self._allocators.items()}

    def _reserve(self, size: int) -> None:
        self._device, self._pinned = (
            DeviceMemory(self._gpu, size_class(size)),
            PinnedMemory(self._gpu, size_class(size)),
        )


@cache
def _allocator_class(trt: Any) -> Any:
    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        """Memory for an output whose size depends on data, which TensorRT asks for in the middle of a run."""

        def __init__(self, gpu: Gpu) -> None:
            super().__init__()
            self._gpu, self._memory = gpu, DeviceMemory(gpu, size_class(0))
            self._shape: tuple[int, ...] = ()

        def reallocate_output(self, name: str, address: int, size: int, alignment: int) -> int:
            try:
                if size > self._memory.size:
                    self._memory = DeviceMemory(self._gpu, size_class(size))
            except DeviceError:
                return 0  # which fails the run; an exception cannot pass through TensorRT
            return self._memory.address

        def reallocate_output_async(self, name: str, address: int, size: int, alignment: int, stream: int) -> int:
            return self.reallocate_output(name, address, size, alignment)

        def notify_shape(self, name: str, shape: Any) -> None:
            self._shape = tuple(shape)

        def fetch(self, dtype: DType) -> Array:
            return np.asarray(DeviceArray(self._gpu, self._memory.address, dtype, self._shape, self._memory))

    return Allocator
