"""As much of `paddle.Tensor` as carries arrays to and from a predictor, and the error for everything beyond."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from upcreek.errors import UnsupportedError
from upcreek.ir import Array, DType


def refusal(name: str) -> str:
    return (
        f"{name} is not provided. This `paddle` is upcreek's shim, which runs exported models through "
        "paddle.inference (and Fluid's AnalysisConfig) and answers questions about devices and versions. It has no "
        "training, eager arithmetic, layers or graph building: use NumPy, or run this code on real Paddle"
    )


class _MissingAttributeError(UnsupportedError, AttributeError):
    """Lets `hasattr` answer."""


class EagerTensor:
    """An array with a name and offsets. It computes nothing."""

    stop_gradient = True

    def __init__(self, value: Any = (), *, name: str = "", lod: Any = ()) -> None:
        self._array: Array = np.asarray(value)
        self.name = name
        self.set_lod(lod)

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    def numpy(self) -> Array:
        return self._array.copy()

    def tolist(self) -> Any:
        return self._array.tolist()

    def item(self, *position: int) -> Any:
        return self._array.item(*position)

    def cpu(self) -> EagerTensor:
        return self

    def set(self, array: Any, place: object = None) -> None:
        self._array = np.array(array)

    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._lod]

    def set_lod(self, lod: Any) -> None:
        self._lod = [list(level) for level in lod]

    def __len__(self) -> int:
        return len(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self._array, dtype) if copy is False else np.array(self._array, dtype)

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype},\n{self._array})"

    def __getattr__(self, name: str) -> NoReturn:
        raise _MissingAttributeError(refusal(f"paddle.Tensor.{name}"))


def _refuse_operator(self: EagerTensor, *operands: object) -> NoReturn:
    raise UnsupportedError(refusal("Computing with a paddle.Tensor, or indexing one,") + ". Its .numpy() is an array")


_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]
# Left to Python, `==` would compare identities and give a wrong answer.
_OTHERS = ["eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert", "getitem", "setitem"]
for _name in [*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS]:
    setattr(EagerTensor, f"__{_name}__", _refuse_operator)


def to_tensor(data: Any, dtype: DTypeLike | None = None, place: object = None, stop_gradient: bool = True) -> Any:
    """A copy of `data`. As in Paddle, Python's floats become float32 and an array keeps its type."""
    if not stop_gradient:
        raise UnsupportedError(refusal("paddle.to_tensor(stop_gradient=False)"))
    array = np.array(data, dtype)
    if dtype is None and array.dtype == np.float64 and not hasattr(data, "dtype"):
        array = array.astype(np.float32)
    return EagerTensor(array)
