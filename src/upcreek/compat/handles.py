"""`paddle.inference.Tensor`: the handles through which a predictor's inputs are set and its outputs read."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from upcreek.compat.eager import EagerTensor
from upcreek.compat.enums import DataType, data_type_of
from upcreek.engine.feed import read_feed
from upcreek.errors import InputError
from upcreek.ir import Array
from upcreek.ir.signature import Declaration
from upcreek.model import TensorInfo
from upcreek.ragged import Ragged


class Tensor:
    """An input or an output of one predictor. It lasts from run to run, and so do an input's data and offsets."""

    _data: Array | None
    _shape: tuple[int, ...]
    _lod: list[list[int]]

    def __init__(self, info: TensorInfo, *, is_input: bool) -> None:
        self._info, self._is_input = info, is_input
        self._clear()

    def reshape(self, shape: Sequence[int]) -> None:
        """Read the data in this shape. `copy_from_cpu` sets the shape itself, so it needs no call before it."""
        self._require_input("reshape")
        try:
            self._shape = tuple(map(operator.index, shape))
        except TypeError:
            raise InputError(f"the shape of {self._label} must be a list of integers, not {shape!r}") from None

    def copy_from_cpu(self, data: Any) -> None:
        self._require_input("copy_from_cpu")
        self._hold(data, copy=True)

    def share_external_data(self, data: Any) -> None:
        """Use a tensor or an array without a copy, so that each run reads what it then holds."""
        self._require_input("share_external_data")
        self._hold(data, copy=False)

    def copy_to_cpu(self) -> Array:
        return self._array().copy()

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Set the levels of offsets, such as `[[0, 3, 7]]`."""
        self._require_input("set_lod")
        self._lod = Ragged((), lod).offsets

    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._lod]

    def shape(self) -> list[int]:
        return list(self._shape)

    def type(self) -> DataType:
        dtype = self._info.dtype if self._data is None else self._data.dtype
        return DataType.FLOAT32 if dtype is None else data_type_of(dtype)

    @property
    def _label(self) -> str:
        return f"{'input' if self._is_input else 'output'} {self._info.name!r}"

    def _require_input(self, method: str) -> None:
        if not self._is_input:
            raise InputError(f"{method} is for inputs, and {self._label} can only be read")

    def _clear(self) -> None:
        self._data, self._shape, self._lod = None, (0,), []

    def _hold(self, value: Any, *, copy: bool = False) -> None:
        """Take an array, or a `Ragged` or tensor, whose offsets then replace ours."""
        lod = self._lod
        if isinstance(value, EagerTensor):
            value, lod = value._array, value.lod() or lod
        elif isinstance(value, Ragged):
            value, lod = value.data, value.offsets
        if not isinstance(value, np.ndarray):
            name = self._info.name
            value = read_feed({name: Declaration(self._info.dtype, None)}, {name: value})[name].data
        self._data = np.array(value, order="C") if copy else value
        self._shape, self._lod = value.shape, lod

    def _array(self) -> Array:
        if self._data is None:
            advice = "call copy_from_cpu on its handle" if self._is_input else "it gets them from a successful run"
            raise InputError(f"{self._label} holds no data: {advice}")
        if self._shape == self._data.shape:
            return self._data
        size = math.prod(self._shape)
        if size > self._data.size or min(self._shape, default=0) < 0:
            raise InputError(
                f"{self._label} was given the shape {self.shape()}, but holds data of shape {list(self._data.shape)}"
            )
        return self._data.reshape(-1)[:size].reshape(self._shape)

    def _value(self) -> Array | Ragged:
        return Ragged(self._array(), self._lod) if self._lod else self._array()
