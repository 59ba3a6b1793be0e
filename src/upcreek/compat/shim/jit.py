"""`paddle.jit.load`: an exported model as a layer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from upcreek.compat.eager import EagerTensor
from upcreek.compat.shim.layers import Layer
from upcreek.compat.shim.loading import open_saved
from upcreek.compat.shim.lod import as_input
from upcreek.compat.shim.program import Program, declared_shape
from upcreek.errors import InputError
from upcreek.model import Model


@dataclass(eq=False)
class InputSpec:
    shape: Any
    dtype: Any = "float32"
    name: str | None = None
    stop_gradient: bool = False

    def __post_init__(self) -> None:
        self.shape = declared_shape(self.shape)


class TranslatedLayer(Layer):
    def __init__(self, model: Model) -> None:
        self._model, self._names = model, model._source.summary.stored_order

    def forward(self, *inputs: Any) -> Any:
        """Take a tensor or an array for each input. Give one tensor, or a list if the model has several outputs."""
        if len(inputs) != len(self._names):
            raise InputError(f"give a tensor for each of the inputs {self._names}, not {len(inputs)}")
        results = self._model.run(dict(zip(self._names, map(as_input, inputs))))
        outputs = [EagerTensor(item, name=info.name, copy=False) for info, item in zip(self._model.outputs, results)]
        return outputs[0] if len(outputs) == 1 else outputs

    def program(self) -> Program:
        return Program(self._model)

    def _input_spec(self) -> list[InputSpec]:
        inputs = {info.name: info for info in self._model.inputs}
        return [InputSpec(inputs[name].shape, inputs[name].dtype, name) for name in self._names]


def load(path: Any, *, model_filename: Any = None, params_filename: Any = None) -> TranslatedLayer:
    """Open a model on the current device."""
    return TranslatedLayer(open_saved(path, model_filename, params_filename, None))
