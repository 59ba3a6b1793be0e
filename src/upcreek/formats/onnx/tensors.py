"""ONNX's element types and tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from upcreek.errors import ModelError, UnsupportedError
from upcreek.limits import MAX_RANK

_SUPPORTED = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE"
_DTYPES = {code: helper.tensor_dtype_to_np_dtype(code) for code in map(TensorProto.DataType.Value, _SUPPORTED.split())}


def text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="replace")


def dtype_of(code: int) -> np.dtype[Any]:
    if code in _DTYPES:
        return _DTYPES[code]
    if code and code in TensorProto.DataType.values():
        raise UnsupportedError(f"the element type {TensorProto.DataType.Name(code).lower()} is not supported")
    raise ModelError(f"{code} is not an element type")


def read_tensor(tensor: TensorProto, external: Callable[[str], bytes]) -> NDArray[Any]:
    """`external` gives the content of a file of external data, by its location."""
    dtype, shape = dtype_of(tensor.data_type), list(tensor.dims)
    try:
        if len(shape) > MAX_RANK or min(shape, default=0) < 0:
            raise ValueError(f"its shape is {shape[:MAX_RANK]}")
        if tensor.data_location != TensorProto.EXTERNAL:
            array = numpy_helper.to_array(tensor)
        else:
            place = {text(entry.key): text(entry.value) for entry in tensor.external_data}
            count, content = math.prod(shape), external(place.get("location", ""))
            if int(place.get("length", count * dtype.itemsize)) != count * dtype.itemsize:
                raise ValueError(f"{place['length']} bytes are not {count} elements")
            array = np.frombuffer(content, dtype, count, int(place.get("offset", 0))).reshape(shape)
    except (ValueError, OverflowError) as error:
        raise ModelError(f"the tensor {text(tensor.name)!r} is truncated or damaged: {error}") from error
    # Kernels take a bool to be 0 or 1, and a file may hold any byte.
    return np.asarray(array.view(np.uint8) != 0) if dtype.kind == "b" else np.require(array, requirements="A")
