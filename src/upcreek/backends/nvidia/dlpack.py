"""DLPack capsules, read and written through ctypes."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from upcreek.ir import DType

CUDA, CUDA_MANAGED = 2, 13
"""The kinds of device whose memory a GPU's kernels can read."""

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}


class Tensor(ctypes.Structure):
    """DLTensor, with which the struct in a capsule named "dltensor" starts."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )

    @property
    def dtype(self) -> DType:
        if self.code not in _KINDS or self.lanes != 1 or self.bits < 8:
            raise TypeError("NumPy has no such type of element")
        return np.dtype(f"{_KINDS[self.code]}{self.bits // 8}")


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def tensor_in(capsule: Any) -> Tensor:
    """The capsule is not consumed, so it keeps its memory alive for as long as it lives itself."""
    return Tensor.from_address(_pointer_in(capsule, b"dltensor"))


def capsule_for(owner: object, interface: dict[str, Any], device: int) -> Any:
    """A capsule of what an array interface describes, which keeps `owner` alive.

    NumPy writes it, since the function that frees it must be native. It never touches the elements.
    """
    capsule = np.asarray(_Described(interface, owner)).__dlpack__()
    tensor = tensor_in(capsule)
    tensor.device_type, tensor.device_id = CUDA, device
    return capsule


@dataclass
class _Described:
    __array_interface__: dict[str, Any]
    owner: object
