"""Lite's predictors and their tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from upcreek.compat import handles
from upcreek.compat.lite.config import CxxConfig, LiteConfig, refuse_optimizing
from upcreek.compat.lite.enums import PrecisionType, TargetType
from upcreek.compat.predictor import Predictor
from upcreek.errors import InputError
from upcreek.ir import Array


class Tensor:
    """An input or an output. It lasts from run to run."""

    def __init__(self, handle: handles.Tensor) -> None:
        self._handle = handle

    def resize(self, shape: Sequence[int]) -> None:
        self._handle.reshape(shape)

    def shape(self) -> list[int]:
        return [] if self._handle._data is None and self._handle.shape() == [0] else self._handle.shape()

    def from_numpy(self, array: Any, place: object = None) -> None:
        self._handle.copy_from_cpu(array)

    def numpy(self) -> Array:
        """As in Lite, writing to an input's array changes the input. An output's array outlasts the next run."""
        return self._handle._array()

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        self._handle.set_lod(lod)

    def lod(self) -> list[list[int]]:
        return self._handle.lod()

    def target(self) -> TargetType:
        return TargetType.Host

    def precision(self) -> PrecisionType:
        if self._handle._data is None:
            return PrecisionType.Unk
        return PrecisionType[self._handle._data.dtype.name.upper().replace("FLOAT", "FP")]

    def _set_elements(self, data: Any, dtype: str) -> None:
        elements, shape = np.asarray(data, dtype), self.shape()
        if elements.size != math.prod(shape):
            raise InputError(f"{self._handle._label} has the shape {shape}, but got {elements.size} values: resize it")
        self.from_numpy(elements.reshape(shape))

    def _elements(self, dtype: str) -> list[Any]:
        if (array := self.numpy()).dtype != dtype:
            raise InputError(f"{self._handle._label} holds {array.dtype}, not {dtype}: read it with numpy()")
        return array.ravel().tolist()


def _add_accessors(name: str, dtype: str) -> None:
    setattr(Tensor, f"{name}_data", lambda self: self._elements(dtype))
    setattr(Tensor, f"set_{name}_data", lambda self, data, type=None: self._set_elements(data, dtype))


for _dtype in ("float32", "int8", "uint8", "int32", "int64"):
    _add_accessors("float" if _dtype == "float32" else _dtype, _dtype)


class LightPredictor:
    def __init__(self, config: LiteConfig) -> None:
        if not isinstance(config, LiteConfig):
            raise InputError(f"a predictor is made from a MobileConfig or a CxxConfig, not {type(config).__name__}")
        self._predictor = Predictor(config._config)

    def get_input_names(self) -> list[str]:
        return self._predictor.get_input_names()

    def get_output_names(self) -> list[str]:
        return self._predictor.get_output_names()

    def get_input(self, index: int) -> Tensor:
        return self.get_input_by_name(_name_at("input", index, self.get_input_names()))

    def get_output(self, index: int) -> Tensor:
        return self.get_output_by_name(_name_at("output", index, self.get_output_names()))

    def get_input_by_name(self, name: str) -> Tensor:
        return Tensor(self._predictor.get_input_handle(name))

    def get_output_by_name(self, name: str) -> Tensor:
        return Tensor(self._predictor.get_output_handle(name))

    def run(self) -> None:
        self._predictor.run()

    def get_version(self) -> str:
        return "v2.12"


class CxxPredictor(LightPredictor):
    save_optimized_model = save_optimized_pb_model = refuse_optimizing


def create_paddle_predictor(config: LiteConfig) -> LightPredictor:
    return CxxPredictor(config) if isinstance(config, CxxConfig) else LightPredictor(config)


def _name_at(kind: str, index: int, names: Sequence[str]) -> str:
    if not 0 <= index < len(names):
        raise InputError(f"the model has no {kind} at index {index}: its {kind}s are {list(names)}")
    return names[index]
