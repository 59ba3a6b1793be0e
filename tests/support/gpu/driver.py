"""The functions of NVIDIA's driver that upcreek calls, with the signatures of cuda.h and stricter rules.

Work waits in its stream until someone synchronises. New memory is full of NaN. Every access of a kernel must lie in
a live allocation. A graph's nodes run in the latest order that its edges allow.
"""

import ctypes
import itertools
import threading
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import NamedTuple

import numpy as np

from tests.support.gpu import interpreter

INVALID_VALUE, OUT_OF_MEMORY, STUB_LIBRARY, NO_DEVICE, ILLEGAL_ADDRESS, UNKNOWN = 1, 2, 34, 100, 700, 999
DEFAULT_STREAM, CONTEXT = 1, 0xC0

Handle = c_uint64


class NodeParameters(ctypes.Structure):
    _fields_ = (
        ("function", Handle),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_memory", c_uint),
        ("arguments", POINTER(Handle)),
        ("extra", Handle),
    )


class Allocation(NamedTuple):
    size: int
    pinned: bool
    memory: np.ndarray


def takes(*types, needs_context=True):
    def mark(function):
        function.types, function.needs_context = types, needs_context
        return function

    return mark


class Driver:
    present = False
    count, capability, multiprocessors, shared_memory, capacity = 1, 90, 132, 99 << 10, 1 << 34
    version = 13000
    runs_kernels = True

    def __init__(self):
        self.kernels, self.allocations, self.objects = {}, {}, {DEFAULT_STREAM: ("stream", [])}
        self.calls, self.complaints = [], []
        self.faults = {}
        """The status that each of these functions gives, the next time that it is called."""
        self._handles, self._lock, self._thread = itertools.count(0x1000, 16), threading.RLock(), threading.local()
        self._callbacks = {name: self._callback(name) for name in dir(self) if name.startswith("cu")}
        self._find = ctypes.CFUNCTYPE(c_void_p, c_char_p)(lambda name: _address(self._callbacks.get(name.decode())))
        self.finder = _address(self._find)

    def live(self, kind):
        return sum(found == kind for found, _ in list(self.objects.values()))

    @property
    def used(self):
        return sum(block.size for block in list(self.allocations.values()) if not block.pinned)

    def _callback(self, name):
        function = getattr(self, name)

        def call(*arguments):
            with self._lock:
                self.calls.append(name)
                try:
                    assert self._contexts or not function.needs_context, f"{name} without a current context"
                    return self.faults.pop(name, 0) or function(*arguments) or 0
                except BaseException as error:
                    self.complaints.append(error)
                    return UNKNOWN

        return ctypes.CFUNCTYPE(c_int, *function.types)(call)

    @property
    def _contexts(self):
        return self._thread.__dict__.setdefault("contexts", [])

    def _new(self, result, kind, thing):
        result[0] = handle = next(self._handles)
        self.objects[handle] = kind, thing

    def _get(self, handle, kind):
        assert self.objects.get(handle, [None])[0] == kind, f"{handle:#x} is no live {kind}"
        return self.objects[handle][1]

    def _destroy(self, handle, kind):
        self._get(handle, kind)
        del self.objects[handle]

    # The device

    @takes(c_uint, needs_context=False)
    def cuInit(self, flags):
        assert flags == 0
        return STUB_LIBRARY if not self.present else 0 if self.count else NO_DEVICE

    @takes(POINTER(c_int), needs_context=False)
    def cuDriverGetVersion(self, version):
        version[0] = self.version

    @takes(POINTER(c_int), needs_context=False)
    def cuDeviceGetCount(self, count):
        count[0] = self.count

    @takes(POINTER(c_int), c_int, needs_context=False)
    def cuDeviceGet(self, device, index):
        assert 0 <= index < self.count
        device[0] = index

    @takes(c_void_p, c_int, c_int, needs_context=False)
    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"Simulated GPU\0".ljust(length, b"\xff"), length)

    @takes(POINTER(c_int), c_int, c_int, needs_context=False)
    def cuDeviceGetAttribute(self, value, attribute, device):
        major, minor = divmod(self.capability, 10)
        value[0] = {16: self.multiprocessors, 75: major, 76: minor, 97: self.shared_memory}[attribute]

    @takes(POINTER(Handle), c_int, needs_context=False)
    def cuDevicePrimaryCtxRetain(self, context, device):
        context[0] = CONTEXT

    @takes(Handle, needs_context=False)
    def cuCtxPushCurrent(self, context):
        assert context == CONTEXT
        self._contexts.append(context)

    @takes(POINTER(Handle))
    def cuCtxPopCurrent(self, context):
        context[0] = self._contexts.pop()

    @takes()
    def cuCtxSynchronize(self):
        for kind, queue in list(self.objects.values()):
            if kind == "stream":
                _drain(queue)

    # Memory

    def _allocate(self, result, size, pinned):
        assert size > 0
        if not pinned and self.used + size > self.capacity:
            return OUT_OF_MEMORY
        memory = np.full(size + 256, 0xFF, np.uint8)
        result[0] = address = memory.ctypes.data + -memory.ctypes.data % 256
        self.allocations[address] = Allocation(size, pinned, memory)
        return 0

    def _holding(self, address, size=1):
        blocks = list(self.allocations.items())
        return next((block for start, block in blocks if start <= address <= start + block.size - size), None)

    def _touch(self, addresses, width):
        if addresses.size:
            low, high = int(addresses.min()), int(addresses.max())
            assert low % width == 0 and self._holding(low, high + width - low), "a kernel strays from its memory"

    @takes(POINTER(Handle), c_size_t)
    def cuMemAlloc(self, result, size):
        return self._allocate(result, size, pinned=False)

    @takes(POINTER(Handle), c_size_t, c_uint)
    def cuMemHostAlloc(self, result, size, flags):
        assert flags == 2
        return self._allocate(result, size, pinned=True)

    @takes(Handle)
    def cuMemFree(self, address):
        assert not self.allocations.pop(address).pinned

    @takes(Handle)
    def cuMemFreeHost(self, address):
        assert self.allocations.pop(address).pinned

    @takes(POINTER(c_int), c_int, Handle)
    def cuPointerGetAttribute(self, ordinal, attribute, address):
        assert attribute == 9
        ordinal[0] = 0
        return 0 if self._holding(address) else INVALID_VALUE

    def _copy(self, destination, source, size, stream, on_device):
        def copy():
            for address, wanted in zip((destination, source), on_device):
                block = self._holding(address, size)
                assert wanted == bool(block and not block.pinned), "a copy has an end in the wrong memory"
            ctypes.memmove(destination, source, size)

        if not (self._holding(destination, size) and self._holding(source, size)):
            self.calls.append("a copy of pageable memory")
        self._get(stream, "stream").append(copy)

    @takes(Handle, Handle, c_size_t, Handle)
    def cuMemcpyHtoDAsync(self, *arguments):
        self._copy(*arguments, (True, False))

    @takes(Handle, Handle, c_size_t, Handle)
    def cuMemcpyDtoHAsync(self, *arguments):
        self._copy(*arguments, (False, True))

    @takes(Handle, Handle, c_size_t, Handle)
    def cuMemcpyDtoDAsync(self, *arguments):
        self._copy(*arguments, (True, True))

    # Streams

    @takes(POINTER(Handle), c_uint)
    def cuStreamCreate(self, result, flags):
        assert flags == 1, "a blocking stream would wait for the application's"
        self._new(result, "stream", [])

    @takes(Handle)
    def cuStreamDestroy(self, stream):
        assert not self._get(stream, "stream"), "a stream is dropped with work in it"
        self._destroy(stream, "stream")

    @takes(Handle)
    def cuStreamSynchronize(self, stream):
        _drain(self._get(stream, "stream"))

    @takes(POINTER(Handle), c_uint)
    def cuEventCreate(self, result, flags):
        self._new(result, "event", [])

    @takes(Handle)
    def cuEventDestroy(self, event):
        self._destroy(event, "event")

    @takes(Handle, Handle)
    def cuEventRecord(self, event, stream):
        self._get(event, "event")[:] = [self._get(stream, "stream")]

    @takes(Handle, Handle, c_uint)
    def cuStreamWaitEvent(self, stream, event, flags):
        (awaited,) = self._get(event, "event")
        self._get(stream, "stream").append(lambda: _drain(awaited))

    # Kernels

    @takes(POINTER(Handle), c_void_p)
    def cuModuleLoadData(self, result, image):
        assert ctypes.string_at(image, 4) == b"\x7fELF"
        self._new(result, "module", [])

    @takes(Handle)
    def cuModuleUnload(self, module):
        for function in self._get(module, "module"):
            self._destroy(function, "function")
        self._destroy(module, "module")

    @takes(POINTER(Handle), Handle, c_char_p)
    def cuModuleGetFunction(self, result, module, name):
        self._new(result, "function", {"name": name.decode(), "shared_memory": 48 << 10})
        self._get(module, "module").append(result[0])

    @takes(Handle, c_int, c_int)
    def cuFuncSetAttribute(self, function, attribute, value):
        assert attribute == 8 and value <= self.shared_memory
        self._get(function, "function")["shared_memory"] = value

    def _launch(self, function, grid, block, shared_memory, pointers, extra):
        """Check a launch and read its arguments now. What this gives runs it."""
        loaded = self._get(function, "function")
        source, binary = self.kernels[loaded["name"]]
        assert 0 < grid[0] < 2**31 and (*grid[1:], *block) == (1, 1, binary.threads, 1, 1) and not extra
        assert binary.shared_memory == shared_memory <= loaded["shared_memory"]
        types = [type_ for _, type_, _ in source.parameters] + ["*i8", "*i8"]
        *arguments, scratch, profile = (interpreter.read_argument(t, pointers[n]) for n, t in enumerate(types))
        assert scratch == profile == 0
        assert all(divisor == 1 or value % divisor == 0 for value, (_, _, divisor) in zip(arguments, source.parameters))
        blocks = grid[0] * self.runs_kernels
        return lambda: self._get(function, "function") and interpreter.run(source, blocks, arguments, self._touch)

    @takes(Handle, *[c_uint] * 7, Handle, POINTER(Handle), Handle)
    def cuLaunchKernel(self, function, *rest):
        *sizes, shared_memory, stream, pointers, extra = rest
        self._get(stream, "stream").append(self._launch(function, sizes[:3], sizes[3:], shared_memory, pointers, extra))

    # Graphs

    def _node(self, given):
        given = given.contents
        return self._launch(
            given.function, given.grid[:], given.block[:], given.shared_memory, given.arguments, given.extra
        )

    @takes(POINTER(Handle), c_uint)
    def cuGraphCreate(self, result, flags):
        assert flags == 0
        self._new(result, "graph", {})

    @takes(POINTER(Handle), Handle, POINTER(Handle), c_size_t, POINTER(NodeParameters))
    def cuGraphAddKernelNode(self, result, graph, dependencies, count, parameters):
        nodes, before = self._get(graph, "graph"), [dependencies[n] for n in range(count)]
        assert len(set(before)) == count and set(before) <= nodes.keys()
        result[0] = next(self._handles)
        nodes[result[0]] = set(before), self._node(parameters)

    @takes(POINTER(Handle), Handle, c_uint64)
    def cuGraphInstantiateWithFlags(self, result, graph, flags):
        assert flags == 0
        self._new(result, "executable graph", (graph, dict(self._get(graph, "graph"))))

    @takes(Handle, Handle, POINTER(NodeParameters))
    def cuGraphExecKernelNodeSetParams(self, executable, node, parameters):
        graph, nodes = self._get(executable, "executable graph")
        nodes[node] = self._get(graph, "graph")[node][0], self._node(parameters)

    @takes(Handle, Handle)
    def cuGraphLaunch(self, executable, stream):
        waiting = dict(self._get(executable, "executable graph")[1])
        while waiting:
            latest = max(node for node, (before, _) in waiting.items() if before.isdisjoint(waiting))
            self._get(stream, "stream").append(waiting.pop(latest)[1])

    @takes(Handle)
    def cuGraphExecDestroy(self, executable):
        self._destroy(executable, "executable graph")

    @takes(Handle)
    def cuGraphDestroy(self, graph):
        self._destroy(graph, "graph")


def _drain(queue):
    work, queue[:] = queue[:], []
    for item in work:
        item()


def _address(callback):
    return callback and ctypes.cast(callback, c_void_p).value
