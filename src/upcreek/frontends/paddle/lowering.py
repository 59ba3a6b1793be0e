"""Lowers a Program to a graph of core operators, for one signature."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from upcreek.errors import InputError, ModelError, UnsupportedError, UpcreekError
from upcreek.formats.paddle.program import Block, Operation, Program, Version
from upcreek.frontends.common import regions
from upcreek.frontends.common.arrays import Listed, TensorArray
from upcreek.frontends.common.scope import ScopedBuilder, declare, spread_variants
from upcreek.frontends.common.values import PerhapsAssigned, Sequences, Variant, map_data
from upcreek.frontends.paddle import arguments, flow, registry
from upcreek.frontends.paddle.precision import Precision
from upcreek.frontends.paddle.prepare import prepare
from upcreek.ir import Array, Value
from upcreek.ir.assumptions import Assumptions
from upcreek.ir.builder import ElementTypeError
from upcreek.ir.signature import Lowered, Signature

_UNDEFINED = 1.77113e27
"""What `paddle.jit.to_static` stores in a Python variable that has no value yet."""


class Lowering(ScopedBuilder):
    """The builder that a definition gets as `g`. It also knows the file and the operation at hand."""

    def __init__(self, program: Program, inputs: Sequence[Value], feed: Sequence[Array] | None) -> None:
        super().__init__(inputs, feed)
        self.program = program
        self.precision = Precision(program)
        self.operation = Operation("")
        self.following: deque[Operation] = deque()
        """The rest of the block. A definition may take operations from the front, to lower them itself."""
        self._needed: Collection[str] = ()
        self._omitted: dict[str, str] = {}
        """The results that definitions leave out, and the operation of each."""

    @property
    def is_pir(self) -> bool:
        return self.program.format == "PIR"

    @property
    def spelling(self) -> str:
        """The name by which the file calls the operator."""
        return self.operation.type.removesuffix("_") if self.is_pir else self.operation.type

    @property
    def position(self) -> int:
        return self._positions[id(self.operation)]

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {id(operation): position for position, operation in enumerate(self.program.block.walk())}

    def written_before(self, *version: int) -> bool:
        """Whether a Paddle older than this saved the file. Those that do not say count as the oldest."""
        writer: Version = self.program.writer
        return writer < version

    def read(self, name: str) -> Any:
        if name not in self.scope:
            if name not in self.program.weights:
                self.refuse_omitted(name)
                raise ModelError(f"it reads the variable {name!r}, which nothing has computed")
            self.scope[name] = Sequences(self.precision.widen(self, self.constant(self.program.weights[name])))
        content = self.scope[name]
        if not isinstance(content, PerhapsAssigned):
            return content
        complaint = f"it reads the variable {name!r}, which is only assigned in a block that did not run"
        if isinstance(content.content, Variant):
            return replace(content.content, tag=self.ensure(content.content.tag, content.assigned, complaint))
        if not isinstance(content.content, Sequences):
            return content.content
        return Sequences(self.ensure(content.content.data, content.assigned, complaint), content.content.offsets)

    def refuse_omitted(self, name: str) -> None:
        if name in self._omitted:
            raise UnsupportedError(f"the model uses {name!r}, a result of {self._omitted[name]} that is not supported")

    def read_later(self, names: Sequence[str]) -> list[str]:
        """Those of the variables whose content after the operation at hand may be read."""
        read, replaced = flow.follow(self.following)
        return [name for name in names if name in read or (name in self._needed and name not in replaced)]

    def load_weights(self, names: Sequence[str]) -> None:
        for name in self.program.weights.keys() & names:
            self.read(name)

    def is_undefined(self, content: Any) -> bool:
        array = content.data.constant if isinstance(content, Sequences) else None
        is_number = array is not None and array.size == 1 and array.dtype.kind == "f"
        return array is not None and is_number and bool(np.isclose(array.item(), _UNDEFINED))

    def run(self, block: Block, needed: Collection[str]) -> None:
        """Lower a block. Of the variables that it assigns, only those `needed` are sure to be right afterwards."""
        if not self.is_pir:
            for name, variable in block.variables.items():
                if variable.kind == "tensor_array":
                    self.scope.setdefault(name, Listed())
        outer = self.operation, self.origins, self.following, self._needed
        self.following, self._needed = deque(block.operations), needed
        try:
            while self.following:
                self.operation = self.following.popleft()
                self.origins = (describe(self.operation),)
                try:
                    self._lower(self.operation)
                except UpcreekError as error:
                    raise self._kind_of(error)(f"{self.origins[0]}: {error}") from error.__cause__
        finally:
            self.operation, self.origins, self.following, self._needed = outer

    def _variant_operand(self, operation: Operation) -> str | None:
        # These only pass their operands on, or leave it to their blocks to read them.
        if operation.blocks or operation.type in ("select_input", "select_output"):
            return None
        for name in operation.input_names:
            content = self.scope.get(name)
            if isinstance(content.content if isinstance(content, PerhapsAssigned) else content, Variant):
                return name
        return None

    def _kind_of(self, error: UpcreekError) -> type[UpcreekError]:
        """Inputs are converted to the types that the file declares, so the caller is not to blame for those."""
        if not isinstance(error, ElementTypeError):
            return type(error)
        is_declared = all(variable.dtype is not None for variable in self.program.inputs.values())
        return UnsupportedError if is_declared else InputError

    def _lower(self, operation: Operation) -> None:
        if variant := self._variant_operand(operation):
            assigned = self.read_later([*flow.assigned([operation]), *_in_place_operand(operation)])
            regions.for_each_type(self, variant, assigned, partial(self._lower, operation))
            return
        # ProgramDesc has one name for slicing a tensor and slicing a tensor array.
        sliced = operation.inputs.get("Input", ()) if operation.type == "slice" else ()
        on_array = any(isinstance(self.scope.get(name), TensorArray) for name in sliced)
        spelling = _spelling(self.program, "slice_array" if on_array else operation.type)
        assert spelling is not None
        definition = spelling.definition
        bound, offsets = arguments.bind(self, operation, spelling)
        returned = definition.function(self, **bound)
        results = dict(zip(definition.outputs, returned if isinstance(returned, tuple) else [returned]))
        if offsets and isinstance(first := results[definition.outputs[0]], Value) and first.rank:
            results[definition.outputs[0]] = Sequences(first, offsets)
        if spelling.is_pir:
            order = definition.outputs if spelling.results is None else spelling.results
            results = {str(position): results.get(slot) for position, slot in enumerate(order)}
            if (target := _in_place_operand(operation)) and results["0"] is not None:
                self._assign("0", target, [results["0"]])
        for slot, names in operation.outputs.items():
            if (result := results.get(slot)) is not None:
                self._assign(slot, names, result if isinstance(result, list) else [result])
            else:
                self._omitted.update(dict.fromkeys(names, operation.type))

    def _assign(self, slot: str, names: Sequence[str], contents: Sequence[Any]) -> None:
        if len(names) != len(contents):
            raise ModelError(f"its output {slot} names {len(names)} variables for {len(contents)} results")
        for name, content in zip(names, contents):
            held = Sequences(content) if isinstance(content, Value) else content
            if isinstance(held, Sequences):
                data = self.precision.result(self, self.operation, name, held.data)
                held = held if data is held.data else Sequences(data, held.offsets)
            self.scope[name] = held


def _in_place_operand(operation: Operation) -> tuple[str, ...]:
    """The operand in which a PIR operation that works in place leaves its result, for later readers too."""
    if not operation.type.endswith("_") or operation.type.endswith("batch_norm_"):
        return ()
    return operation.inputs.get("1" if operation.type == "assign_out_" else "0", ())


def describe(operation: Operation) -> str:
    """How messages name an operation: `conv2d (conv2d_3.tmp_0)`."""
    main = next((operation.outputs[slot] for slot in ("Out", "Output", "Y") if slot in operation.outputs), None)
    names = main or next(iter(operation.outputs.values()), ())
    return f"{operation.type} ({names[0]})" if names else operation.type


def _spelling(program: Program, name: str) -> registry.Spelling | None:
    return registry.find(name, is_pir=program.format == "PIR", own=program.definitions)


def find_unsupported(program: Program) -> list[str]:
    """Every operator that has no definition, and every setting that its definition does not know."""
    problems = []
    for operation in prepare(program).block.walk():
        if spelling := _spelling(program, operation.type):
            problems += [f"{operation.type} with {item}" for item in arguments.unknown_settings(operation, spelling)]
        else:
            problems.append(operation.type)
    return sorted(set(problems))


def require_supported(program: Program) -> None:
    if problems := find_unsupported(program):
        raise UnsupportedError(
            f"{program.path} uses operators that upcreek does not have: {'; '.join(problems)}. "
            "upcreek.extend.operator can add one of your own"
        )


def lower(
    program: Program,
    signature: Signature,
    feed: Sequence[Array] | None = None,
    *,
    for_any_size: bool = False,
    trace: list[Assumptions] | None = None,
) -> Lowered:
    """Lower a prepared program that `require_supported` accepts. `feed` holds an array for each graph input."""
    program = flow.name_in_place_results(program)
    fed = {name: declare(name, signature[name]) for name in program.inputs}
    with Lowering(program, [value for item in fed.values() for value in (item.data, *item.offsets)], feed) as g:
        g.for_any_size = for_any_size
        if trace is not None:
            trace.append(g.assumptions)
        for name, item in fed.items():
            g.scope[program.inputs[name].name] = Sequences(g.precision.widen(g, item.data), item.offsets)
        g.run(program.block, needed=[variable.name for _, variable in program.outputs])
        outputs, choices = spread_variants([_fetch(g, name, variable.name) for name, variable in program.outputs])
    graph = g.finish([value for item in outputs for value in (item.data, *item.offsets)])
    return Lowered(graph, g.assumptions, tuple(len(item.offsets) for item in outputs), choices)


def _fetch(g: Lowering, name: str, variable: str) -> Sequences | Variant:
    if variable not in g.scope and variable not in g.program.weights:
        g.refuse_omitted(variable)
        raise ModelError(f"nothing computes the output {name!r}")
    content = g.read(variable)
    if not isinstance(content, Sequences | Variant):
        raise UnsupportedError(f"the output {name!r} is not a tensor")
    return map_data(content, partial(g.precision.output, g, variable))
