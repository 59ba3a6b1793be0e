"""The back ends, by device name. Each is imported only when it is asked for."""

from __future__ import annotations

import pkgutil
import re
from dataclasses import replace

from upcreek.errors import DeviceError
from upcreek.runtime import Backend, Options

DEVICES = {
    "cpu": "upcreek.backends.cpu:CpuBackend",
    "reference": "upcreek.backends.reference:ReferenceBackend",
    "cuda": "upcreek.backends.cuda:CudaBackend",
    "tensorrt": "upcreek.backends.tensorrt:TensorRTBackend",
    "litert": "upcreek.backends.litert:LiteRtBackend",
    "mlu": "upcreek.backends.mlu:MluBackend",
}


def open_backends(device: str, options: Options) -> list[Backend]:
    """The back ends of `fallback_order`, ready to compile."""
    backends = fallback_order(device, options)
    for backend in backends:
        backend.connect()
    return backends


def fallback_order(device: str, options: Options) -> list[Backend]:
    """The device's back end, then those that take what it declines. The device need not be there."""
    parts = re.fullmatch(r"(\w+)(?::([0-9]+))?", device) if isinstance(device, str) else None
    if parts is None:
        raise DeviceError(f"{device!r} is not a device: give a name such as 'cpu', and for a numbered one ':N'")
    name, index = parts[1], int(parts[2] or 0)
    if name in ("cpu", "reference") and index:
        raise DeviceError(f"there is no device {device!r}: use {name!r}")
    first = backend_class(name)(replace(options, index=index))
    rest = {"reference": [], "cpu": ["reference"]}.get(name, ["cpu", "reference"])
    on_host = Options(threads=options.threads)
    return [first, *(backend_class(other)(on_host) for other in rest)]


def backend_class(name: str) -> type[Backend]:
    if name not in DEVICES:
        raise DeviceError(f"there is no device {name!r}: the devices are {', '.join(DEVICES)}")
    return pkgutil.resolve_name(DEVICES[name])
