"""A user's NumPy function as the definition of an operator. `upcreek.extend` is its public face."""

from __future__ import annotations

import inspect
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, wraps
from typing import Any

import numpy as np

from upcreek.errors import InputError, ModelError, UnsupportedError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle import registry
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.ir import Array, DType, Symbol
from upcreek.ir.sizes import Expression


@dataclass(frozen=True)
class CustomOperator:
    name: str
    function: Callable[..., Any]
    inputs: Sequence[str]
    outputs: Sequence[str]
    shape: Callable[..., Any] | None
    dtype: Any

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @property
    def _dtypes(self) -> Sequence[Any]:
        """One for each output."""
        return self.dtype if isinstance(self.dtype, list | tuple) else [self.dtype] * len(self.outputs)

    def pack(self) -> bytes:
        """What the pickle of a model holds of it."""
        import cloudpickle  # as `shape` is usually a lambda, and a notebook's functions cannot be imported

        try:
            return cloudpickle.dumps({item.name: getattr(self, item.name) for item in fields(self)})
        except (pickle.PicklingError, TypeError) as error:
            raise UnsupportedError(f"the custom operator {self.name!r} cannot be pickled: {error}") from error

    @staticmethod
    def unpack(name: str, packed: bytes, python: str) -> CustomOperator:
        """The operator that was pickled, or failing that, this process's own definition."""
        try:
            # Functions may be stored as bytecode, which would crash another version of Python.
            if python != sys.implementation.cache_tag:
                raise ImportError(f"it was pickled on {python}")
            return CustomOperator(**pickle.loads(packed))
        except (ImportError, AttributeError) as error:
            if (own := registry.custom.get((name, False))) is None:
                raise ModelError(
                    f"the model's custom operator {name!r} cannot be restored ({error}): "
                    "register it with upcreek.extend.operator before you unpickle the model"
                ) from error
            return CustomOperator.behind(own)

    @staticmethod
    def behind(spelling: registry.Spelling) -> CustomOperator:
        return vars(spelling.definition.function)["custom"]

    def define(self) -> registry.Definition:
        """With a spelling for ProgramDesc, and then one for PIR."""
        parameters = list(self.signature.parameters.values())
        positional = [item for item in parameters if item.kind is not item.KEYWORD_ONLY]
        self._check(parameters, positional)
        annotations: dict[str, Any] = dict.fromkeys(self.signature.parameters, Any)
        for item, slot in zip(positional, self.inputs):
            annotations[item.name] = list[Tensor] if "@VECTOR" in slot else Tensor

        def definition(g: Lowering, /, **given: Any) -> tuple[Tensor, ...]:
            attributes = {item.name: given.get(item.name, item.default) for item in parameters}
            return self._lower(g, [attributes.pop(item.name) for item in positional], attributes)

        # The registry reads a schema from a signature that starts with the builder.
        builder = inspect.Parameter("_builder", inspect.Parameter.POSITIONAL_ONLY)
        vars(definition)["__signature__"] = inspect.Signature([builder, *parameters])
        vars(definition)["custom"] = self
        definition.__annotations__, definition.__doc__ = annotations, self.function.__doc__
        offsets = None if self.shape else positional[0].name
        defined = registry.Definition(definition, self.inputs, self.outputs, {}, frozenset(), offsets)
        defined.spellings.extend(registry.Spelling(self.name, is_pir, defined) for is_pir in (False, True))
        return defined

    def _check(self, parameters: Sequence[inspect.Parameter], positional: Sequence[inspect.Parameter]) -> None:
        if not (isinstance(self.name, str) and self.name.isidentifier()):
            raise InputError(f"{self.name!r} is not an operator's name: give one such as 'custom_relu', with no prefix")
        if any(isinstance(slots, str) or not slots for slots in (self.inputs, self.outputs)):
            raise InputError(f"{self.name}: inputs and outputs must each be a list of one or more names")
        starred = any(item.kind in (item.VAR_POSITIONAL, item.VAR_KEYWORD) for item in parameters)
        if starred or len(positional) != len(self.inputs):
            raise InputError(
                f"{self.name}: the function must take an array for each of the inputs {list(self.inputs)}, "
                "then a * and each attribute by name"
            )
        if len(self._dtypes) != len(self.outputs):
            raise InputError(f"{self.name}: dtype must be one type, or one for each of {list(self.outputs)}")
        if self.shape is not None and not callable(self.shape):
            raise InputError(f"{self.name}: shape must be a function of the inputs' shapes, such as lambda x: (2, 3)")
        try:
            for dtype in self._dtypes:
                np.dtype(dtype)
        except TypeError as error:
            raise InputError(f"{self.name}: dtype must be one of NumPy's types: {error}") from None

    def _lower(self, g: Lowering, arguments: list[Any], attributes: dict[str, Any]) -> tuple[Tensor, ...]:
        tensors = list(_leaves(arguments))
        if not tensors:
            raise ModelError("it has no inputs")
        dtypes = [tensors[0].dtype if dtype is None else np.dtype(dtype) for dtype in self._dtypes]
        shapes = [tensors[0].shape] * len(dtypes) if self.shape is None else self._shapes(g, arguments, attributes)

        @wraps(self.function)
        def compute(*arrays: Array) -> list[Array]:
            remaining = (np.broadcast_to(array, array.shape) for array in arrays)  # read-only views
            results = self.function(*_map(lambda _: next(remaining), arguments), **attributes)
            return list(map(_owned, self._each_output(results, "the function"), dtypes))

        types = [(dtype, [Symbol() if n is None else n for n in shape]) for dtype, shape in zip(dtypes, shapes)]
        return g.opaque(compute, tensors, types)

    def _shapes(self, g: Lowering, arguments: list[Any], attributes: dict[str, Any]) -> list[Any]:
        assert self.shape is not None
        try:
            shapes = self.shape(*_map(lambda x: x.shape, arguments), **attributes)
        except Exception:
            # Users write for integers. What symbols cannot do, such as a comparison, gets the sizes of this run.
            shapes = self.shape(*_map(lambda x: tuple(map(g.pin, x.shape)), arguments), **attributes)
        shapes = self._each_output(shapes, "shape")
        if not all(isinstance(shape, Iterable) and all(map(_is_size, shape)) for shape in shapes):
            raise ModelError(
                f"shape gave {shapes[0] if len(shapes) == 1 else shapes}, not sizes, with None for unknown ones"
            )
        return shapes

    def _each_output(self, results: Any, source: str) -> list[Any]:
        if len(self.outputs) == 1:
            return [results]
        if not isinstance(results, list | tuple) or len(results) != len(self.outputs):
            raise ModelError(f"{source} must give one result for each of the outputs {list(self.outputs)}")
        return list(results)


def _is_size(size: Any) -> bool:
    return size is None or isinstance(size, Expression) or (isinstance(size, int | np.integer) and int(size) >= 0)


def _leaves(arguments: Sequence[Any]) -> Iterator[Tensor]:
    """The tensors among arguments, each of which is a tensor, a list of them, or the default of an absent input."""
    for item in arguments:
        if isinstance(item, list):
            yield from _leaves(item)
        elif isinstance(item, Tensor):
            yield item


def _map(change: Callable[[Tensor], Any], arguments: Sequence[Any]) -> list[Any]:
    return [
        _map(change, item) if isinstance(item, list) else change(item) if isinstance(item, Tensor) else item
        for item in arguments
    ]


def _owned(result: Any, dtype: DType) -> Array:
    """A copy, since the function may keep its result, in the declared width of the same kind of number."""
    array = np.asarray(result)
    if array.dtype.kind != dtype.kind:
        raise ModelError(f"the function gave {array.dtype}, not {dtype}: declare the output's type with dtype=")
    return array.astype(dtype)
