"""`paddle.static.Program`: a loaded model, whose variables and operators a script can look up but not change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from upcreek.compat.eager import MissingAttributeError, refusal
from upcreek.compat.settings import PREDICTOR_KEYS
from upcreek.errors import InputError, UnsupportedError
from upcreek.formats.paddle import program as stored
from upcreek.frontends.paddle.source import PaddleSource
from upcreek.ir import DType
from upcreek.model import Model
from upcreek.runtime.forking import delaying_forks

_MAX_FETCH_LISTS = 8
"""How many models with intermediate outputs a program keeps. Each has its own packed weights."""


def declared_shape(shape: Iterable[int | None] | None) -> tuple[int, ...]:
    return tuple(-1 if size is None else size for size in shape or ())


@dataclass(frozen=True)
class Variable:
    name: str
    shape: tuple[int, ...] = ()
    dtype: DType | None = None
    lod_level: int = 0
    persistable: bool = False

    def __getattr__(self, name: str) -> NoReturn:
        raise MissingAttributeError(refusal(f"Variable.{name}"))


@dataclass(frozen=True)
class Operator:
    type: str
    _inputs: Mapping[str, Sequence[str]] = field(repr=False)
    _outputs: Mapping[str, Sequence[str]] = field(repr=False)

    def input(self, name: str) -> list[str]:
        return list(self._inputs.get(name, ()))

    def output(self, name: str) -> list[str]:
        return list(self._outputs.get(name, ()))

    @property
    def input_arg_names(self) -> list[str]:
        return [name for slot in sorted(self._inputs) for name in self._inputs[slot]]

    @property
    def output_arg_names(self) -> list[str]:
        return [name for slot in sorted(self._outputs) for name in self._outputs[slot]]

    def __getattr__(self, name: str) -> NoReturn:
        raise MissingAttributeError(refusal(f"Operator.{name}"))


class Program:
    """It is also its own global block. `Program()` is empty, and stays so."""

    def __init__(self, model: Model | None = None) -> None:
        self._model = model
        self._feed_names = list(model._source.summary.stored_order) if model else []
        self._outputs = [_variable(name, item) for name, item in model._source.summary.outputs] if model else []
        self._fetching: dict[tuple[str, ...], Model] = {}

    def global_block(self) -> Program:
        return self

    current_block = global_block

    @property
    def blocks(self) -> list[Program]:
        if self._model and any(operation.blocks for operation in self._stored.block.operations):
            raise UnsupportedError(refusal("Program.blocks, for a model with control flow,"))
        return [self]

    def block(self, index: int) -> Program:
        return self.blocks[index] if index else self

    def clone(self, for_test: bool = False) -> Program:
        return self

    @cached_property
    def vars(self) -> dict[str, Variable]:
        return {name: _variable(name, item, persistable=item.persistable) for name, item in self._named.items()}

    def list_vars(self) -> Iterator[Variable]:
        return iter(self.vars.values())

    def has_var(self, name: str) -> bool:
        return name in self._named

    def var(self, name: str) -> Variable:
        if name not in self._named:
            raise InputError(
                f"the program's global block has no variable {name!r}. "
                f"Its outputs are {[item.name for item in self._outputs]}, and list_vars() gives the others"
            )
        return self.vars[name]

    @cached_property
    def ops(self) -> list[Operator]:
        if not self._model:
            return []
        if self._stored.format != "ProgramDesc":
            raise UnsupportedError(refusal(f"Block.ops, for a {self._stored.format} model,"))
        return [
            *(Operator("feed", {"X": ["feed"]}, {"Out": [name]}) for name in reversed(self._feed_names)),
            *(Operator(item.type, item.inputs, item.outputs) for item in self._stored.block.operations),
            *(Operator("fetch", {"X": [item.name]}, {"Out": ["fetch"]}) for item in self._outputs),
        ]

    def __getattr__(self, name: str) -> NoReturn:
        raise MissingAttributeError(refusal(f"Program.{name}"))

    def _run(self, feed: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
        """The values of these variables. Any but the saved outputs need a model that is compiled for them."""
        assert self._model
        wanted = [item.name for item in self._outputs]
        if set(names) <= set(wanted):
            model = self._model
        else:
            wanted = sorted(set(names))
            model = self._model_for(tuple(wanted))
        results = dict(zip(wanted, model.run(feed)))
        return [results[name] for name in names]

    def _model_for(self, names: tuple[str, ...]) -> Model:
        assert self._model
        if not (model := self._fetching.get(names)):
            variables = [self._named[self.var(name).name] for name in names]
            with delaying_forks():
                model = Model(self._source.fetching(variables), self._model._plans.backends, PREDICTOR_KEYS)
            self._fetching = dict([*self._fetching.items(), (names, model)][-_MAX_FETCH_LISTS:])
        return model

    @property
    def _source(self) -> PaddleSource:
        if not (self._model and isinstance(self._model._source, PaddleSource)):
            raise UnsupportedError("only a Paddle model has variables to look up")
        return self._model._source

    @property
    def _stored(self) -> stored.Program:
        return self._source.program()

    @cached_property
    def _named(self) -> dict[str, stored.Variable]:
        """PIR names only inputs, outputs and weights. Its other values go by their numbers, as `%7`."""
        if not self._model:
            return {}
        program = self._stored
        ends = program.inputs | dict(program.outputs)
        renamed = {variable.name for variable in ends.values()} - ends.keys()
        assigned = [name for item in program.block.operations for names in item.outputs.values() for name in names]
        variables = {name: stored.Variable(name) for name in assigned} | program.block.variables
        return {name: item for name, item in variables.items() if name not in renamed} | ends


def _variable(name: str, declared: Any, *, persistable: bool = False) -> Variable:
    return Variable(name, declared_shape(declared.shape), declared.dtype, declared.levels, persistable)
