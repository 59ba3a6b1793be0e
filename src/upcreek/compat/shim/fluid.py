"""The predictor of Paddle 1, `paddle.fluid.core`, which passes its tensors as buffers of bytes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from upcreek.compat.config import Config
from upcreek.compat.enums import DataType, data_type_of
from upcreek.compat.predictor import Predictor
from upcreek.compat.shim.program import declared_shape
from upcreek.errors import InputError
from upcreek.ir import Array
from upcreek.ragged import Ragged


class PaddleBuf:
    """Bytes, made from their number, an array, or a list that is stored as float32."""

    def __init__(self, data: int | Sequence[float] | Array = 0) -> None:
        self.reset(np.zeros(data, np.uint8) if isinstance(data, int) else data)

    def reset(self, data: Sequence[float] | Array) -> None:
        self._bytes = (data if isinstance(data, np.ndarray) else np.array(data, np.float32)).tobytes()

    def resize(self, length: int) -> None:
        """Grow to `length` bytes. Paddle's buffers never shrink."""
        self._bytes = self._bytes.ljust(length, b"\0")

    def length(self) -> int:
        return len(self._bytes)

    def empty(self) -> bool:
        return not self._bytes

    def tolist(self, dtype: str) -> list[Any]:
        return self._elements(dtype).tolist()

    def float_data(self) -> list[float]:
        return self.tolist("float32")

    def int32_data(self) -> list[int]:
        return self.tolist("int32")

    def int64_data(self) -> list[int]:
        return self.tolist("int64")

    def _elements(self, dtype: str) -> Array:
        return np.frombuffer(self._bytes, dtype, len(self._bytes) // np.dtype(dtype).itemsize)


class PaddleTensor:
    """Programs set `data`, `dtype`, `shape`, `lod` and `name` one by one."""

    def __init__(self, data: Any = None, name: str = "", lod: Sequence[Sequence[int]] = (), copy: bool = True) -> None:
        self.name, self.lod = name, [list(level) for level in lod]
        self.data, self.dtype = PaddleBuf(), DataType.FLOAT32
        self.shape: list[int] = []
        if data is not None:
            array = np.asarray(data)
            array = array.astype(array.dtype.newbyteorder("="), copy=False)
            self.data, self.dtype, self.shape = PaddleBuf(array), data_type_of(array.dtype), list(array.shape)

    def as_ndarray(self) -> Array:
        elements, size = self.data._elements(self.dtype.name.lower()), math.prod(self.shape)
        if size > elements.size or min(self.shape, default=0) < 0:
            raise InputError(f"a PaddleTensor has the shape {self.shape}, but {elements.size} {elements.dtype} values")
        return elements[:size].reshape(self.shape).copy()


class AnalysisPredictor(Predictor):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._by_name = config.specify_input_name()

    get_input_tensor = Predictor.get_input_handle
    get_output_tensor = Predictor.get_output_handle

    def get_input_tensor_shape(self) -> dict[str, list[int]]:
        return {info.name: list(declared_shape(info.shape)) for info in self._model.inputs}

    def zero_copy_run(self, switch_stream: bool = False) -> bool:
        self._execute()
        return True

    def run(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:  # type: ignore[override]
        """The tensors' names count only after `switch_specify_input_names`."""
        if not all(isinstance(item, PaddleTensor) for item in self._checked(inputs)):
            raise InputError(f"give a PaddleTensor for each input, not {[type(item).__name__ for item in inputs]}")
        names = [item.name for item in inputs] if self._by_name else self.get_input_names()
        if set(names) != set(self.get_input_names()):
            raise InputError(f"the tensors are named {names}, but the model's inputs are {self.get_input_names()}")
        outputs = self._execute([Ragged(item.as_ndarray(), item.lod) for item in inputs], names)
        return [PaddleTensor(handle._array(), handle._info.name, handle.lod()) for handle in outputs]
