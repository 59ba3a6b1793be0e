"""`paddle.static.Program`: a loaded model, whose variables and operators a script can look up but not change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from upcreek.compat.refusals import MissingAttributeError, refusal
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


class Block:
    def __init__(self, variables: Mapping[str, stored.Variable], operators: list[Operator] | None) -> None:
        self._stored, self._operators = variables, operators
        self.vars = {name: _variable(name, item, persistable=item.persistable) for name, item in variables.items()}

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def var(self, name: str) -> Variable:
        if name not in self.vars:
            raise InputError(f"the block has no variable {name!r}: its `vars` has those that there are")
        return self.vars[name]

    @property
    def ops(self) -> list[Operator]:
        if self._operators is None:
            raise UnsupportedError(refusal("Block.ops, for a model that is not a ProgramDesc,"))
        return list(self._operators)

    def __getattr__(self, name: str) -> NoReturn:
        raise MissingAttributeError(refusal(f"Block.{name}"))


class Program:
    """`Program()` is empty, and stays so."""

    def __init__(self, model: Model | None = None) -> None:
        self._model = model
        self._feed_names = list(model._source.summary.stored_order) if model else []
        self._outputs = [_variable(name, item) for name, item in model._source.summary.outputs] if model else []
        self._fetching: dict[tuple[str, ...], Model] = {}

    @cached_property
    def blocks(self) -> list[Block]:
        return _read_blocks(self._source.program()) if self._model else [Block({}, [])]

    @property
    def num_blocks(self) -> int:
        return len(self.blocks)

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def global_block(self) -> Block:
        return self.blocks[0]

    current_block = global_block

    def list_vars(self) -> Iterator[Variable]:
        return (variable for block in self.blocks for variable in block.vars.values())

    def clone(self, for_test: bool = False) -> Program:
        return self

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
            model = self._fetching.get(tuple(wanted)) or self._compile_for(tuple(wanted))
        results = dict(zip(wanted, model.run(feed)))
        return [results[name] for name in names]

    def _compile_for(self, names: tuple[str, ...]) -> Model:
        assert self._model
        variables = self.global_block()._stored
        if missing := [name for name in names if name not in variables]:
            raise InputError(
                f"the program's global block has no variable {missing[0]!r}. "
                f"Its outputs are {[item.name for item in self._outputs]}, and list_vars() gives the others"
            )
        with delaying_forks():
            source = self._source.fetching([variables[name] for name in names])
            model = Model(source, self._model._plans.backends, PREDICTOR_KEYS)
        self._fetching = dict([*self._fetching.items(), (names, model)][-_MAX_FETCH_LISTS:])
        return model

    @property
    def _source(self) -> PaddleSource:
        if not (self._model and isinstance(self._model._source, PaddleSource)):
            raise UnsupportedError("only a Paddle model has variables to look up")
        return self._model._source


def _read_blocks(program: stored.Program) -> list[Block]:
    def operators(block: stored.Block) -> list[Operator]:
        return [Operator(item.type, item.inputs, item.outputs) for item in block.operations]

    # PIR names only inputs, outputs and weights. Its other values go by their numbers, as `%7`.
    ends = program.inputs | dict(program.outputs)
    renamed = {variable.name for variable in ends.values()} - ends.keys()
    assigned = [name for item in program.block.operations for name in item.output_names]
    variables = {name: stored.Variable(name) for name in assigned} | program.block.variables
    variables = {name: item for name, item in variables.items() if name not in renamed} | ends
    if program.format != "ProgramDesc":
        return [Block(variables, None)]
    feeds = [Operator("feed", {"X": ["feed"]}, {"Out": [name]}) for name in reversed(program.inputs)]
    fetches = [Operator("fetch", {"X": [name]}, {"Out": ["fetch"]}) for name, _ in program.outputs]
    inner = [Block(block.variables, operators(block)) for item in program.block.walk() for block in item.blocks]
    return [Block(variables, [*feeds, *operators(program.block), *fetches]), *inner]


def _variable(name: str, declared: Any, *, persistable: bool = False) -> Variable:
    return Variable(name, declared_shape(declared.shape), declared.dtype, declared.levels, persistable)
