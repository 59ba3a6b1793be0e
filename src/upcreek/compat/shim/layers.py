"""`paddle.nn.Layer`, so that a program's own layer can wrap a loaded model, and the layers that have no weights."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from upcreek.compat.eager import METHODS, on_tensors
from upcreek.compat.refusals import MissingAttributeError, refusal
from upcreek.compat.shim.absent import Inert
from upcreek.compat.tensor_functions import movement, reductions
from upcreek.errors import UnsupportedError

FUNCTIONAL = {
    **{name: METHODS[name] for name in ("softmax", "sigmoid", "tanh")},
    **{name: on_tensors(name, function) for name, function in (reductions.FUNCTIONAL | movement.FUNCTIONAL).items()},
    "relu": on_tensors("relu", lambda x: np.maximum(x, 0)),
}


class Layer:
    """It is always in evaluation mode."""

    training = False

    def __init__(self, name_scope: str | None = None, dtype: object = "float32") -> None:
        pass

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.forward(*arguments, **keywords)

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        raise UnsupportedError(f"{type(self).__name__} defines no forward")

    def eval(self) -> Layer:
        return self

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        setattr(self, name, sublayer)
        return sublayer

    add_parameter = add_sublayer

    def register_buffer(self, name: str, tensor: Any, persistable: bool = True) -> None:
        setattr(self, name, tensor)

    def create_parameter(self, *arguments: Any, **keywords: Any) -> Inert:
        return Inert()

    def __getattr__(self, name: str) -> NoReturn:
        raise MissingAttributeError(refusal(f"{type(self).__name__}.{name}"))


class _Activation(Layer):
    _function: str

    def __init__(self, name: object = None) -> None:
        pass

    def forward(self, x: Any) -> Any:
        return FUNCTIONAL[self._function](x)


class _AlongAxis(_Activation):
    def __init__(self, axis: int = -1, name: object = None) -> None:
        self._axis = axis

    def forward(self, x: Any) -> Any:
        return FUNCTIONAL[self._function](x, self._axis)


LAYERS = {"Layer": Layer} | {
    name: type(name, (base,), {"_function": function})
    for name, base, function in [
        ("Sigmoid", _Activation, "sigmoid"),
        ("Tanh", _Activation, "tanh"),
        ("ReLU", _Activation, "relu"),
        ("Softmax", _AlongAxis, "softmax"),
        ("LogSoftmax", _AlongAxis, "log_softmax"),
    ]
}
