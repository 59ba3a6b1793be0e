"""`paddle.Tensor`, with enough arithmetic for the work around a model."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import cache
from inspect import signature
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from upcreek.compat.devices import CPUPlace, Place, as_place
from upcreek.compat.refusals import MissingAttributeError, refusal
from upcreek.compat.tensor_functions import elementwise, movement, reductions
from upcreek.errors import InputError, UnsupportedError
from upcreek.ir import Array, DType


class EagerTensor:
    """An array in host memory, with a name and offsets. It records no gradients."""

    stop_gradient = True
    __array_priority__ = 100  # so `array + tensor` is a tensor

    def __init__(self, value: Any = (), *, name: str = "", lod: Any = (), copy: bool = True) -> None:
        self._array: Array = np.array(value) if copy else np.asarray(value)
        self.name = name
        self.set_lod(lod)

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    @property
    def place(self) -> Place:
        return CPUPlace()

    @property
    def T(self) -> EagerTensor:
        return _view(self._array.T)

    def dim(self) -> int:
        return self.ndim

    def numpy(self) -> Array:
        return self._array.copy()

    def tolist(self) -> Any:
        return self._array.tolist()

    def item(self, *position: int) -> Any:
        return self._array.item(*position)

    def cpu(self) -> EagerTensor:
        return self

    def contiguous(self) -> EagerTensor:
        return self

    def to(self, *targets: Any, device: Any = None, dtype: Any = None, blocking: object = None) -> EagerTensor:
        """Every tensor lies in host memory, so a place need only exist."""
        for target in filter(lambda item: item is not None, (*targets, device)):
            if isinstance(target, Place) or str(target).partition(":")[0] in ("cpu", "gpu", "mlu"):
                as_place(target)
            else:
                dtype = target
        return self if dtype is None else METHODS["astype"](self, dtype)

    def detach(self) -> EagerTensor:
        return _view(self._array)

    def set(self, array: Any, place: object = None) -> None:
        self._array = np.array(array)

    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._lod]

    def set_lod(self, lod: Any) -> None:
        self._lod = [list(level) for level in lod]

    def __getitem__(self, index: Any) -> EagerTensor:
        part, rest = _split_index(self._array, _unwrap(index))
        return _view(part[rest])

    def __setitem__(self, index: Any, value: Any) -> None:
        part, rest = _split_index(self._array, _unwrap(index))
        part[rest] = _unwrap(value)

    def __iter__(self) -> Iterator[EagerTensor]:
        return map(_view, self._array)

    def __len__(self) -> int:
        return len(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.item() if self._array.size == 1 else self._array)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification or not self.ndim else repr(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self._array, dtype) if copy is False else np.array(self._array, dtype)

    def __array_function__(self, function: Callable[..., Any], types: object, arguments: Any, keywords: Any) -> Any:
        """Without this, `np.sum(tensor)` would call the method `sum` with NumPy's keywords."""
        return function(*_unwrap(arguments), **_unwrap(keywords))

    def __repr__(self) -> str:
        data = np.array2string(self._array, separator=", ", prefix=" " * 7)
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, place=Place(cpu), stop_gradient=True,\n       {data})"

    def __getattr__(self, name: str) -> NoReturn:
        raise MissingAttributeError(refusal(f"paddle.Tensor.{name}"))


def to_tensor(data: Any, dtype: DTypeLike | None = None, place: object = None, stop_gradient: bool = True) -> Any:
    """A copy of `data`."""
    if not stop_gradient:
        raise UnsupportedError(refusal("paddle.to_tensor(stop_gradient=False)"))
    return on_tensors("to_tensor", _copy)(data, dtype)


def _copy(data: Any, dtype: DTypeLike | None) -> Array:
    return elementwise.as_array(data, dtype).copy()


def on_tensors(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function of arrays take and give tensors, and raise upcreek's errors."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        keywords.pop("name", None)
        if "dim" in keywords and name not in _WITHOUT_DIM:
            keywords["axis"] = keywords.pop("dim")
        try:
            _signature(function).bind(*arguments, **keywords)
        except TypeError as error:
            raise UnsupportedError(refusal(f"This form of paddle.{name} ({error})")) from None
        try:
            with np.errstate(all="ignore"):
                return _wrap(function(*_unwrap(arguments), **_unwrap(keywords)))
        except (ValueError, TypeError, IndexError, OverflowError, AttributeError) as error:
            raise InputError(f"paddle.{name}: {error}") from error

    call.__name__ = call.__qualname__ = name
    return call


_signature = cache(signature)
_WITHOUT_DIM = ("max", "min", "sort", "split", "gather")
"""Paddle 3 takes PyTorch's `dim` for `axis`, but these then refuse or mean something else."""


def _unwrap(value: Any) -> Any:
    if isinstance(value, EagerTensor):
        return value._array
    if isinstance(value, slice):
        return slice(
            *(end.item() if isinstance(end, EagerTensor) else end for end in (value.start, value.stop, value.step))
        )
    if isinstance(value, dict):
        return {key: _unwrap(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_unwrap, value))
    return value


def _wrap(result: Any) -> Any:
    if not isinstance(result, list | tuple):
        return _view(result)
    return getattr(result, "_make", type(result))(map(_view, result))  # the first for a named tuple


def _view(array: Any) -> EagerTensor:
    return EagerTensor(array, copy=False)


def _split_index(array: Array, index: Any) -> tuple[Array, Any]:
    """A view, and what remains to index it by.

    Paddle applies integers before lists and masks. NumPy applies them together, which can move an axis to the front.
    """
    items = index if isinstance(index, tuple) else (index,)
    is_array = [isinstance(item, list | np.ndarray) and np.ndim(item) > 0 for item in items]
    if not any(is_array):
        return array, index
    first: list[Any] = []
    rest = []
    for item, selects in zip(items, is_array):
        is_integer = not selects and item is not None and item is not ... and not isinstance(item, slice | bool)
        axes = np.ndim(item) if selects and np.asarray(item).dtype == bool else 1
        first += [slice(None)] * axes if selects else [operator.index(item) if is_integer else item]
        rest += [] if is_integer else [item if selects or item is ... else slice(None)]
    return array[tuple(first)], tuple(rest)


METHODS = {
    name: on_tensors(name, function)
    for name, function in (elementwise.FUNCTIONS | reductions.FUNCTIONS | movement.FUNCTIONS).items()
}
"""Each is both `paddle.name(x, ...)` and `x.name(...)`."""

_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    **{name: name for name in ("mod", "pow", "matmul")},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
}
_ORDER = {"lt": "less_than", "le": "less_equal", "gt": "greater_than", "ge": "greater_equal"}
_UNARY = {"neg": "neg", "abs": "abs", "invert": "bitwise_not"}


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: function(y, x)


def _equality(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: NotImplemented if y is None or isinstance(y, str) else function(x, y)


for _name, _method in {
    **METHODS,
    **{f"__{symbol}__": METHODS[name] for symbol, name in (_ARITHMETIC | _ORDER | _UNARY).items()},
    **{f"__r{symbol}__": _reflected(METHODS[name]) for symbol, name in _ARITHMETIC.items()},
    "__eq__": _equality(METHODS["equal"]),
    "__ne__": _equality(METHODS["not_equal"]),
}.items():
    setattr(EagerTensor, _name, _method)
