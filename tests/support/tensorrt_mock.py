"""TensorRT with no GPU. The real builder builds each network, and the evaluator then runs in place of its engine.

The mocks hold the back end to the rules of the real things: shapes within the profile, an aligned address of its
own in device memory for each tensor, a current GPU, and no result before the stream is synchronised.
"""

import ctypes
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from tests.support.tensorrt_evaluator import Evaluator, Invalid
from upcreek.backends import tensorrt
from upcreek.backends.nvidia import Gpu
from upcreek.backends.nvidia.driver import OutOfMemory
from upcreek.backends.tensorrt import engine
from upcreek.backends.tensorrt.library import open_library


class HostGpu(Gpu):
    """Its memory is the host's, and its streams do their work when they are synchronised."""

    def __init__(self):
        from cuda.bindings import driver

        self.api, self.index, self.name, self.capability, self.driver_version = driver, 0, "A mock GPU", 86, 13000
        self.blocks, self.on_device, self.queues, self.room = {}, set(), {1: []}, 1 << 32
        self._threads = threading.local()

    def __enter__(self):
        self._threads.depth = getattr(self._threads, "depth", 0) + 1

    def __exit__(self, *_):
        self._threads.depth -= 1

    def require_current(self):
        assert getattr(self._threads, "depth", 0), "the GPU is not current"

    def call(self, function, *arguments):
        self.require_current()
        match function, arguments:
            case "cuMemAlloc" | "cuMemHostAlloc", (size, *_):
                if size > self.room:
                    raise OutOfMemory("the GPU has no memory left")
                block = np.full(size + 256, 0xEE, np.uint8)
                block = block[-block.ctypes.data % 256 :][:size]
                self.blocks[block.ctypes.data] = block
                self.on_device |= {block.ctypes.data} if function == "cuMemAlloc" else set()
                return block.ctypes.data
            case "cuMemFree" | "cuMemFreeHost", (address,):
                self.on_device.discard(address)
                del self.blocks[address]
            case "cuStreamCreate", _:
                queue = []
                self.queues[id(queue)] = queue
                return id(queue)
            case "cuMemcpyHtoDAsync" | "cuMemcpyDtoHAsync", (target, source, size, stream):
                self.bytes_at(target if "HtoD" in function else source, size)
                self.queues[stream].append(lambda: ctypes.memmove(target, source, size))
            case "cuStreamSynchronize", (stream,):
                while self.queues[stream]:
                    self.queues[stream].pop(0)()
            case _:
                assert function in ("cuEventCreate", "cuEventDestroy", "cuStreamDestroy")
        return None

    def bytes_at(self, address, size):
        start = max(start for start in list(self.on_device) if start <= address)
        found = self.blocks[start][address - start :][:size]
        assert len(found) == size, "it is not all device memory"
        return found


@dataclass
class Built:
    """One engine, with the part of ICudaEngine that the back end uses."""

    evaluator: Evaluator
    profile: dict
    tf32: bool
    gpu: HostGpu
    contexts: int = 0

    @property
    def num_io_tensors(self):
        return len(self.evaluator.inputs + self.evaluator.outputs)

    def get_tensor_name(self, index):
        return (self.evaluator.inputs + self.evaluator.outputs)[index]

    def get_tensor_dtype(self, name):
        trt, dtype = self.evaluator.trt, self.evaluator.types[name][0]
        return getattr(trt, dtype.name)

    def get_tensor_mode(self, name):
        return getattr(self.evaluator.trt.TensorIOMode, "INPUT" if name in self.evaluator.inputs else "OUTPUT")

    def create_execution_context(self):
        self.gpu.require_current()
        self.contexts += 1
        return Context(self)

    def takes(self, name, shape):
        low, _, high = self.profile.get(name) or [self.evaluator.types[name][1]] * 3
        return len(shape) == len(low) and all(a <= size <= b for a, size, b in zip(low, shape, high))


class Context:
    """The part of IExecutionContext that the back end uses."""

    def __init__(self, built):
        self.built, self.evaluator, self.gpu = built, built.evaluator, built.gpu
        self.shapes, self.addresses, self.allocators, self.inferred = {}, {}, {}, None

    def set_input_shape(self, name, shape):
        self.shapes[name], self.inferred = tuple(self.evaluator.trt.Dims(shape)), None
        return self.built.takes(name, shape)

    def get_tensor_shape(self, name):
        dtype_of, declared = {n: t[0] for n, t in self.evaluator.types.items()}, self.evaluator.types[name][1]
        if -1 not in declared or name in self.evaluator.data_dependent:
            return declared
        if self.inferred is None:
            self.inferred = self.evaluator({n: np.zeros(self.shapes[n], dtype_of[n]) for n in self.evaluator.inputs})
        return self.inferred[name].shape

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return address % 256 == 0

    def set_output_allocator(self, name, allocator):
        self.allocators[name] = allocator
        return isinstance(allocator, self.evaluator.trt.IOutputAllocator)

    def execute_async_v3(self, stream):
        self.gpu.require_current()
        assert len(set(self.addresses.values())) == len(self.addresses)
        self.gpu.queues[stream].append(lambda: self._execute(stream))
        return True

    def _array(self, name, shape):
        dtype = self.evaluator.types[name][0]
        return self.gpu.bytes_at(self.addresses[name], int(np.prod(shape)) * dtype.itemsize).view(dtype).reshape(shape)

    def _execute(self, stream):
        outputs = self.evaluator({name: self._array(name, self.shapes[name]) for name in self.evaluator.inputs})
        for name, output in outputs.items():
            if allocator := self.allocators.get(name):
                self.addresses[name] = allocator.reallocate_output_async(name, 0, output.nbytes, 256, stream)
                allocator.notify_shape(name, self.evaluator.trt.Dims(output.shape))
            self._array(name, output.shape)[...] = output


class MockTensorRT:
    def __init__(self, monkeypatch):
        self.gpu, self.trt = HostGpu(), open_library().trt
        self.builds, self.plans, profiles = [], {}, []
        self.build, add = self.trt.Builder.build_serialized_network, self.trt.IBuilderConfig.add_optimization_profile

        def add_profile(config, profile):
            profiles.append(profile)
            return add(config, profile)

        def build_and_copy(builder, network, config):
            self.profile = profile = profiles.pop()
            if (plan := self.build(builder, network, config)) is not None:
                evaluator = Evaluator(self.trt, network)
                free = [name for name in evaluator.inputs if -1 in evaluator.types[name][1]]
                ranges = {name: [tuple(shape) for shape in profile.get_shape(name)] for name in free}
                self.builds.append(Built(evaluator, ranges, config.get_flag(self.trt.BuilderFlag.TF32), self.gpu))
                self.plans[bytes(plan)] = self.builds[-1]
            return plan

        monkeypatch.setattr(self.trt.IBuilderConfig, "add_optimization_profile", add_profile)
        monkeypatch.setattr(self.trt.Builder, "build_serialized_network", build_and_copy)
        monkeypatch.setattr(engine, "_runtime", lambda _: SimpleNamespace(deserialize_cuda_engine=self.plans.get))
        monkeypatch.setattr(tensorrt, "open_gpu", lambda _: self.gpu)

    def run_file(self, path, inputs):
        """The outputs of an exported engine, by name."""
        built = self.plans[path.read_bytes()]
        if strays := [name for name in built.evaluator.inputs if not built.takes(name, inputs[name].shape)]:
            raise Invalid(f"{strays} are outside the profile")
        return built.evaluator(inputs)
