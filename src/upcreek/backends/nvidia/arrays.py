"""Arrays in a GPU's memory, which pass to and from other libraries by DLPack and `__cuda_array_interface__`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from upcreek.backends.nvidia import dlpack
from upcreek.backends.nvidia.driver import Gpu
from upcreek.backends.nvidia.memory import PooledMemory
from upcreek.backends.nvidia.streams import DEFAULT_STREAM
from upcreek.errors import DeviceError, InputError
from upcreek.ir import Array, DType


@dataclass(eq=False, repr=False)
class DeviceArray:
    """A dense array on a GPU. `np.asarray` copies it to the host; `torch.from_dlpack` and its like copy nothing."""

    _gpu: Gpu
    address: int
    dtype: DType
    shape: tuple[int, ...]
    _owner: object
    pending: int | None = None
    """A stream that may still be writing it."""

    @staticmethod
    def empty(gpu: Gpu, dtype: DType, shape: Sequence[int]) -> DeviceArray:
        pooled = PooledMemory(gpu, math.prod(shape) * dtype.itemsize)
        return DeviceArray(gpu, pooled.memory.address, dtype, tuple(shape), pooled)

    @staticmethod
    def of(gpu: Gpu, elements: Array) -> DeviceArray:
        """A copy of an array of the host."""
        elements = np.require(elements, requirements="C")
        with gpu:
            array = DeviceArray.empty(gpu, elements.dtype, elements.shape)
            if elements.size:
                gpu.call("cuMemcpyHtoDAsync", array.address, elements.ctypes.data, elements.nbytes, DEFAULT_STREAM)
                gpu.call("cuStreamSynchronize", DEFAULT_STREAM)
        return array

    @staticmethod
    def adopt(gpu: Gpu, given: Any) -> DeviceArray | None:
        """Another library's array, without a copy, or None if it is not on a GPU.

        The message of an InputError lacks its subject: the caller puts the input's name before it.
        """
        try:
            if isinstance(given, DeviceArray):
                array, strides, index = given, None, given._gpu.index
            elif hasattr(given, "__dlpack_device__"):
                kind, index = given.__dlpack_device__()
                if kind not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
                    return None
                array, strides = _from_dlpack(gpu, given)
            elif hasattr(given, "__cuda_array_interface__"):
                array, strides = _from_interface(gpu, given)
                index = _locate(gpu, array)
            else:
                return None
        except (TypeError, ValueError, KeyError, BufferError, RuntimeError, DeviceError) as error:
            raise InputError(f"cannot be read as an array on the GPU: {error}") from error
        if index != gpu.index:
            raise InputError(f"is on GPU {index}, but the model is on GPU {gpu.index}")
        if strides is not None and array.size and not _is_dense(array, strides):
            raise InputError("has gaps or is transposed: pass a contiguous copy of it")
        return array

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on a GPU can reach NumPy only as a copy")
        elements, stream = np.empty(self.shape, self.dtype), self.pending or DEFAULT_STREAM
        if elements.size:
            with self._gpu:
                self._gpu.call("cuMemcpyDtoHAsync", elements.ctypes.data, self.address, self.nbytes, stream)
                self._gpu.call("cuStreamSynchronize", stream)
        return np.asarray(elements, dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._share() | {"data": (self.address if self.size else 0, False), "stream": self.pending}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._gpu.index

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """A model's outputs are complete, so no stream has to wait for them."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("an array on a GPU is shared only where it lies: np.asarray copies it to the host")
        return dlpack.capsule_for(self, self._share(), self._gpu.index)

    def __reduce__(self) -> Any:
        raise TypeError("an array on a GPU cannot be pickled or copied: np.asarray brings it to the host")

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} on cuda:{self._gpu.index}>"

    def _share(self) -> dict[str, Any]:
        if isinstance(self._owner, PooledMemory):
            self._owner.memory.shared = True
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": (self.address, False)}


def _from_dlpack(gpu: Gpu, given: Any) -> tuple[DeviceArray, Sequence[int] | None]:
    capsule = given.__dlpack__(stream=DEFAULT_STREAM)
    tensor = dlpack.tensor_in(capsule)
    dtype, shape = tensor.dtype, tuple(tensor.shape[: tensor.ndim])
    strides = [stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim]] if tensor.strides else None
    return DeviceArray(gpu, tensor.data + tensor.byte_offset, dtype, shape, capsule, DEFAULT_STREAM), strides


def _from_interface(gpu: Gpu, given: Any) -> tuple[DeviceArray, Sequence[int] | None]:
    interface = given.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ValueError("it has masked elements, which a model cannot skip")
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    # Before version 3 the interface named no stream.
    pending = interface.get("stream", DEFAULT_STREAM)
    return DeviceArray(gpu, interface["data"][0], dtype, shape, given, pending), interface.get("strides")


def _locate(gpu: Gpu, array: DeviceArray) -> int:
    if not array.size:
        return gpu.index
    attribute = gpu.api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    with gpu:
        return int(gpu.call("cuPointerGetAttribute", attribute, array.address))


def _is_dense(array: DeviceArray, strides: Sequence[int]) -> bool:
    dense = (math.prod(array.shape[axis + 1 :]) * array.dtype.itemsize for axis in range(array.ndim))
    return all(size == 1 or have == want for size, have, want in zip(array.shape, strides, dense))
