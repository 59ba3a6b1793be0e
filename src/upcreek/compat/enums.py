"""The enumerations of `paddle.inference`, with Paddle's numbers."""

from __future__ import annotations

from enum import Enum, IntEnum

import numpy as np

from upcreek.errors import UnsupportedError
from upcreek.ir import DType


class Named(IntEnum):
    __str__ = Enum.__str__


class DataType(Named):
    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


class PrecisionType(Named):
    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


class PlaceType(Named):
    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


def data_type_of(dtype: DType) -> DataType:
    if dtype.name.upper() not in DataType.__members__:
        raise UnsupportedError(f"Paddle's DataType has no name for {dtype}")
    return DataType[dtype.name.upper()]


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    return 2 if dtype == DataType.BFLOAT16 else np.dtype(DataType(dtype).name.lower()).itemsize
