"""Launches a program's kernels on one stream: one by one for a new shape, and as a CUDA graph for one that repeats."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from upcreek.backends.cuda.compiler import Binary
from upcreek.backends.cuda.program import Program
from upcreek.backends.cuda.runner.launch_config import LaunchConfig, LaunchConfigs
from upcreek.backends.nvidia import Gpu, Stream
from upcreek.errors import DeviceError

MOST_GRAPHS = 32
_DEFAULT_SHARED_MEMORY = 48 << 10


class Function:
    """A kernel that the driver has loaded."""

    def __init__(self, gpu: Gpu, name: str, binary: Binary) -> None:
        self.threads, self.shared_memory = binary.threads, binary.shared_memory
        if binary.shared_memory > gpu.shared_memory:
            raise DeviceError(f"{gpu.name} has too little shared memory for {name}, which needs {self.shared_memory}")
        module = gpu.call("cuModuleLoadData", binary.cubin)
        gpu.release_with(self, "cuModuleUnload", module)
        self.handle = gpu.call("cuModuleGetFunction", module, name.encode())
        if binary.shared_memory > _DEFAULT_SHARED_MEMORY:
            limit = gpu.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            gpu.call("cuFuncSetAttribute", self.handle, limit, binary.shared_memory)


class Launcher:
    def __init__(self, stream: Stream, program: Program, configs: LaunchConfigs, functions: Sequence[Function]) -> None:
        self.stream, self.program, self.configs, self.functions = stream, program, configs, functions
        # Each argument has eight bytes. A narrower one is the first four, as CUDA's hosts are all little-endian.
        self.arguments = np.zeros(configs.starts[-1], np.int64)
        self._pointers = self.arguments.ctypes.data + 8 * np.arange(len(self.arguments), dtype=np.int64)
        self.parameters = [self._pointers.ctypes.data + 8 * start for start in configs.starts]
        """For each launch, the address of its pointers to arguments. The driver copies those when it is given them."""
        self._recent: OrderedDict[LaunchConfig, _CudaGraph | None] = OrderedDict()

    def launch(self, config: LaunchConfig, regions: list[int]) -> None:
        if config not in self._recent:
            self._recent[config] = None
            if len(self._recent) > MOST_GRAPHS:
                self._recent.popitem(last=False)
            self._launch_each(config, regions)
        elif config.grids:
            self._recent.move_to_end(config)
            # It is out of the cache while it changes, so that a failure cannot leave it half changed.
            graph, self._recent[config] = self._recent[config], None
            graph = graph or _CudaGraph(self, config, regions)
            graph.launch(self, config, regions)
            self._recent[config] = graph

    def fill(self, config: LaunchConfig, regions: list[int]) -> None:
        np.add(config.offsets, np.array(regions, np.int64)[self.configs.regions], out=self.arguments)

    def _launch_each(self, config: LaunchConfig, regions: list[int]) -> None:
        self.fill(config, regions)
        call, stream = self.stream.gpu.call, self.stream.handle
        for number, blocks in config.grids.items():
            f = self.functions[number]
            grid, block = (blocks, 1, 1), (f.threads, 1, 1)
            call("cuLaunchKernel", f.handle, *grid, *block, f.shared_memory, stream, self.parameters[number], 0)


class _CudaGraph:
    """It is built node by node, and not captured from a stream, so that independent branches run concurrently."""

    def __init__(self, launcher: Launcher, config: LaunchConfig, regions: list[int]) -> None:
        gpu, launches = launcher.stream.gpu, launcher.program.launches
        launcher.fill(config, regions)
        self._regions, self._arguments = regions, launcher.arguments.copy()
        graph = gpu.call("cuGraphCreate", 0)
        gpu.release_with(self, "cuGraphDestroy", graph)
        self._nodes: dict[int, tuple[Any, Any]] = {}

        def dependencies(waits: int) -> Iterator[Any]:
            while waits:
                last = waits.bit_length() - 1
                waits &= ~(1 << last)
                if last in self._nodes:
                    waits &= ~launches[last].after
                    yield self._nodes[last][0]

        for number, blocks in config.grids.items():
            function, node = launcher.functions[number], gpu.api.CUDA_KERNEL_NODE_PARAMS()
            node.func, node.sharedMemBytes = function.handle, function.shared_memory
            node.gridDimX, node.gridDimY, node.gridDimZ = blocks, 1, 1
            node.blockDimX, node.blockDimY, node.blockDimZ = function.threads, 1, 1
            node.kernelParams = launcher.parameters[number]
            before = list(dependencies(launches[number].after))
            self._nodes[number] = gpu.call("cuGraphAddKernelNode", graph, before or None, len(before), node), node
        self._handle = gpu.call("cuGraphInstantiate", graph, 0)
        gpu.release_with(self, "cuGraphExecDestroy", self._handle)

    def launch(self, launcher: Launcher, config: LaunchConfig, regions: list[int]) -> None:
        """Inputs and outputs on the GPU are used in place, so the nodes that access them may need new addresses."""
        gpu = launcher.stream.gpu
        if regions != self._regions:
            launcher.fill(config, regions)
            for number in self._nodes.keys() & launcher.configs.owners[launcher.arguments != self._arguments].tolist():
                gpu.call("cuGraphExecKernelNodeSetParams", self._handle, *self._nodes[number])
            self._regions, self._arguments = regions, launcher.arguments.copy()
        gpu.call("cuGraphLaunch", self._handle, launcher.stream.handle)
