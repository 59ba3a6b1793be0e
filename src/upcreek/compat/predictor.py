"""`paddle.inference.Predictor`, and the functions that make one."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, overload

from upcreek.compat.config import Config
from upcreek.compat.eager import EagerTensor
from upcreek.compat.handles import Tensor
from upcreek.compat.shape_ranges import RangeCollector
from upcreek.errors import InputError, UnsupportedError


class Predictor:
    """A model and one set of handles, for one thread at a time. Its clones share the model."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise InputError(f"a predictor is made from a Config, not from {type(config).__name__}")
        settings = config._effective_settings()
        self._model = settings.open_model()
        self._collector = RangeCollector(settings.ranges_file) if settings.collecting else None
        self._make_handles()

    def get_input_names(self) -> list[str]:
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        return list(self._output_names)

    def get_input_handle(self, name: str) -> Tensor:
        return _find("input", name, self._inputs)

    def get_output_handle(self, name: str) -> Tensor:
        return _find("output", name, self._outputs)

    @overload
    def run(self) -> None: ...
    @overload
    def run(self, inputs: Sequence[Any]) -> list[Any]: ...
    def run(self, inputs: Sequence[Any] | None = None) -> list[Any] | None:
        """Run on what the input handles hold, or on a list of arrays or tensors, and then return a list of tensors.

        The list is in the order of `get_input_names`, unless each tensor has the name of an input.
        """
        if inputs is None:
            self._execute()
            return None
        outputs = self._execute(inputs, [getattr(item, "name", "") for item in self._checked(inputs)])
        return [EagerTensor(handle._array(), name=handle._info.name, lod=handle.lod()) for handle in outputs]

    def clone(self) -> Predictor:
        """A predictor for another thread. It costs no compiling and no copy of the weights."""
        other = copy.copy(self)
        other._make_handles()
        return other

    def try_shrink_memory(self) -> int:
        """Frees nothing: programs call it after every run, and the next needs the same plans and buffers."""
        return 0

    def clear_intermediate_tensor(self) -> None:
        """No intermediate tensor outlasts a run."""

    def register_output_hook(self, hook: object) -> NoReturn:
        raise UnsupportedError("there are no hooks, since operators are fused and compiled, not run one by one")

    register_input_hook = register_output_hook

    def _make_handles(self) -> None:
        inputs = {info.name: info for info in self._model.inputs}
        self._inputs = {name: Tensor(inputs[name], is_input=True) for name in self._model._source.summary.stored_order}
        self._outputs = {info.name: Tensor(info, is_input=False) for info in self._model.outputs}
        self._output_names = [info.name for info in self._model.outputs]

    def _checked(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if not isinstance(inputs, list | tuple) or len(inputs) != len(self._inputs):
            found = len(inputs) if isinstance(inputs, list | tuple) else type(inputs).__name__
            raise InputError(f"give a list with a tensor for each of the inputs {list(self._inputs)}, not {found}")
        return inputs

    def _execute(self, values: Sequence[Any] = (), names: Sequence[str] = ()) -> list[Tensor]:
        """Put any `values` in the input handles, run, and return the output handles in fetch order."""
        # After a failure, the last run's outputs must not pass for this one's.
        for handle in self._outputs.values():
            handle._clear()
        for name, value in zip(names if set(names) == self._inputs.keys() else self._inputs, values):
            self._inputs[name]._clear()
            self._inputs[name]._hold(value)
        results = self._model.run({name: handle._value() for name, handle in self._inputs.items()})
        if self._collector:
            self._collector.note({name: tuple(handle.shape()) for name, handle in self._inputs.items()})
        outputs = [self._outputs[name] for name in self._output_names]
        for handle, result in zip(outputs, results):
            handle._hold(result)
        return outputs


def create_predictor(config: Config) -> Predictor:
    """Open the Config's device and model, and compile it."""
    return Predictor(config)


class PredictorPool:
    """A predictor and its clones, one for each thread."""

    def __init__(self, config: Config, size: int) -> None:
        if size < 1:
            raise InputError(f"a pool needs at least one predictor, not {size}")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        if not 0 <= index < len(self._predictors):
            raise InputError(f"the pool has {len(self._predictors)} predictors, so there is none at index {index}")
        return self._predictors[index]

    retrive = retrieve  # Paddle 2's spelling


def _find(kind: str, name: str, handles: Mapping[str, Tensor]) -> Tensor:
    if name not in handles:
        raise InputError(f"the model has no {kind} {name!r}: its {kind}s are {list(handles)}")
    return handles[name]
