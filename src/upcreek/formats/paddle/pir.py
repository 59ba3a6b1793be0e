"""PIR, the json graph of Paddle 3.

The value with id 7 is named `%7`, the elements of a tuple `%7.0`, `%7.1`, and a weight keeps its own name. Each id
stands for a tuple of variables, so packing and unpacking tuples leaves no operation behind.
"""

from __future__ import annotations

import json
import warnings
from pathlib import Path
from typing import Any

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.byte_reader import blame
from upcreek.formats.paddle import pir_values
from upcreek.formats.paddle.pir_values import declaration, expect, member
from upcreek.formats.paddle.program import Block, Operation, Program, Variable
from upcreek.limits import NESTING

# The first release that writes each version. Development builds write 0.
_WRITERS = {0: (3, 0, 0), 1: (3, 0, 0), 2: (3, 1, 0), 3: (3, 2, 0), 4: (3, 3, 0)}
_DIALECTS = {"0": "builtin.", "1": "", "2": "cf.", "3": "", "pd_op": "", "custom_op": ""}
_REGIONS = {"while": ("body",), "if": ("true_block", "false_block")}

_Value = tuple[Variable, ...]


def read_graph(data: bytes, path: Path) -> tuple[Program, dict[str, Variable]]:
    """The program, and the declarations of the weights that it needs."""
    try:
        document = json.loads(data)
    except ValueError as error:
        raise ModelError(f"truncated or damaged: it is not valid JSON ({error})") from None
    version = _version(document, path)
    reader = _Reader(budget=len(data))
    block = reader.region(_only(member(member(document, "program", dict), "regions", list), "region"), depth=0)
    inputs = dict(_in_order(reader.inputs))
    outputs = _in_order(reader.fetches or reader.shadow_outputs)
    writer = _WRITERS[min(version, max(_WRITERS))]
    program = Program(path, "PIR", version, writer, block, inputs, outputs, {})
    if version > max(_WRITERS):
        program.warning = (
            f"PIR version {version} is newer than the {max(_WRITERS)} that upcreek knows; "
            "check the model's results, or upgrade upcreek"
        )
        warnings.warn(f"{path}: {program.warning}", stacklevel=2)
    return program, reader.weights


def _version(document: Any, path: Path) -> int:
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise ModelError("this JSON file is not a PIR graph; give the graph that paddle.jit.save wrote")
    version = member(header, "version", int)
    if version < 0:
        raise ModelError(f"damaged: its PIR version is {version}")
    program = member(document, "program", dict)
    if "regions" not in program and "Regions" in program:
        raise UnsupportedError("it was saved by a preview of Paddle 3; export it again with Paddle 3.0.0 or later")
    return version


def _in_order(columns: dict[int, tuple[str, Variable]]) -> list[tuple[str, Variable]]:
    return [columns[column] for column in sorted(columns)]


def _only(items: Any, what: str) -> Any:
    if len(items) != 1:
        raise ModelError(f"damaged: one {what} is expected, but there are {len(items)}")
    return items[0]


def _names(value: _Value) -> tuple[str, ...]:
    return tuple([variable.name for variable in value])


def _slots(values: list[_Value]) -> dict[str, tuple[str, ...]]:
    return {str(position): _names(value) for position, value in enumerate(values) if value}


def _singles(values: list[_Value]) -> _Value:
    if any(len(value) != 1 for value in values):
        raise UnsupportedError("a tuple or an absent value stands where one tensor is expected")
    return tuple([value[0] for value in values])


def _plain_name(stored: str) -> str:
    dialect, _, name = stored.partition(".")
    return _DIALECTS[dialect] + name if dialect in _DIALECTS else stored


class _Reader:
    def __init__(self, budget: int) -> None:
        # Every use of a tuple repeats its elements, so a small file could otherwise unfold into a huge program.
        self._budget = budget
        self.inputs: dict[int, tuple[str, Variable]] = {}
        self.fetches: dict[int, tuple[str, Variable]] = {}
        self.shadow_outputs: dict[int, tuple[str, Variable]] = {}
        self.weights: dict[str, Variable] = {}
        self._fed: dict[str, Variable] = {}
        self._defined: set[int] = set()
        # Only the values in scope, those of outer blocks first. Id 0 is an absent optional value.
        self._values: dict[int, _Value] = {0: ()}

    def region(self, region: object, depth: int) -> Block:
        NESTING.check(depth)
        stored = _only(member(region, "blocks", list), "block")
        block, outer_values = Block(), len(self._values)
        arguments = [self._define(block, argument, key="#") for argument in member(stored, "args", list)]
        block.arguments = _names(_singles(arguments))
        if stored.get("kwargs"):
            raise UnsupportedError("a block has keyword arguments, which are not supported")
        for operation in member(stored, "ops", list):
            type_ = _plain_name(member(operation, "#", str))
            with blame(f"operation {type_!r}"):
                if type_ == "p":
                    self._parameter(block, operation)
                else:
                    self._operation(block, type_, operation, depth)
        while len(self._values) > outer_values:
            self._values.popitem()
        return block

    def _parameter(self, block: Block, stored: dict[str, Any]) -> None:
        # Parameters have a short form: three flags and the name, and a result that is not in a list.
        name = expect(_only(member(stored, "A", list)[3:4], "name"), str, "its name")
        if expect(stored.get("OA", []), list, "'OA'")[:1] == [0]:
            # One that is not persistable is not saved. A recurrent layer's dropout state is such, and is never read.
            self._define(block, member(stored, "O", dict))
        else:
            self._weight(block, name, member(stored, "O", dict))

    def _operation(self, block: Block, type_: str, stored: dict[str, Any], depth: int) -> None:
        operands = [self._use(operand) for operand in member(stored, "I", list)]
        results = member(stored, "O", list)
        attributes = pir_values.attributes(member(stored, "A", list))
        if type_ == "rms_norm" and "begin_norm_axis" in attributes:
            # Paddle 3.3 renamed this operator, and gave its name to another.
            type_ = "fused_rms_norm_quant"
        match type_:
            case "builtin.combine":
                self._bind(_only(results, "result"), _singles(operands))
            case "builtin.split":
                elements = _only(operands, "operand")
                if len(elements) != len(results):
                    raise ModelError(f"damaged: it unpacks a tuple of {len(elements)} into {len(results)} results")
                for result, element in zip(results, elements):
                    self._bind(result, (element,))
            case "builtin.slice":
                elements, index = _only(operands, "operand"), member(attributes, "index", int)
                if not 0 <= index < len(elements):
                    raise ModelError(f"damaged: it takes item {index} of a tuple of {len(elements)}")
                self._bind(_only(results, "result"), (elements[index],))
            case "cf.yield":
                block.results = _names(_singles(operands))
            case "data" if _is_persistable(stored):
                self._weight(block, member(attributes, "name", str), _only(results, "result"))
            case "data" | "feed" if depth == 0:
                self._input(block, attributes, _only(results, "result"))
            case "fetch" if depth == 0:
                variable = _only(_singles(operands), "operand")
                self.fetches[member(attributes, "col", int)] = (member(attributes, "name", str), variable)
                for result in results:
                    self._bind(result, (variable,))
            case "builtin.shadow_output":
                if depth == 0:
                    output = (member(attributes, "output_name", str), _only(_singles(operands), "operand"))
                    self.shadow_outputs[len(self.shadow_outputs)] = output
            case _:
                attributes |= self._regions(type_, stored, depth)
                values = [self._define(block, result) for result in results]
                block.operations.append(Operation(type_, _slots(operands), _slots(values), attributes))

    def _regions(self, type_: str, stored: dict[str, Any], depth: int) -> dict[str, Block]:
        regions = expect(stored.get("regions", []), list, "'regions'")
        names = _REGIONS.get(type_) or [f"region{index}" for index in range(len(regions))]
        if len(regions) != len(names):
            raise ModelError(f"damaged: it has {len(regions)} regions, not {len(names)}")
        return {name: self.region(region, depth + 1) for name, region in zip(names, regions)}

    def _input(self, block: Block, attributes: dict[str, Any], result: object) -> None:
        name = member(attributes, "name", str)
        if name in self._fed:
            self._bind(result, (self._fed[name],))
            return
        column = member(attributes, "col", int) if "col" in attributes else len(self.inputs)
        if column in self.inputs:
            raise ModelError(f"damaged: the inputs {self.inputs[column][0]!r} and {name!r} have the same position")
        (self._fed[name],) = _singles([self._define(block, result)])
        self.inputs[column] = (name, self._fed[name])

    def _weight(self, block: Block, name: str, result: object) -> None:
        if name.startswith("%"):
            raise UnsupportedError(f"the weight name {name!r} starts with %; rename the parameter")
        variable = declaration(name, member(result, "TT", dict), persistable=True)
        if variable.kind != "tensor":
            raise UnsupportedError(f"the weight {name!r} is not a dense tensor")
        block.variables[name] = self.weights[name] = variable
        self._bind(result, (variable,))

    def _use(self, operand: object) -> _Value:
        number = member(operand, "%", int)
        if number not in self._values:
            raise ModelError(f"damaged: it reads the value %{number}, which nothing before it defines")
        self._budget -= len(self._values[number])
        if self._budget < 0:
            raise ModelError("damaged: its operations have more operands than the file has bytes")
        return self._values[number]

    def _define(self, block: Block, result: object, key: str = "%") -> _Value:
        number, type_ = member(result, key, int), member(result, "TT", dict)
        kind = member(type_, "#", str)
        value: _Value
        if number == 0 or kind == "NULL":
            value = ()
        elif kind == "0.t_vec":
            elements = member(type_, "D", list)
            value = tuple([declaration(f"%{number}.{index}", element) for index, element in enumerate(elements)])
        else:
            value = (declaration(f"%{number}", type_),)
        block.variables.update((variable.name, variable) for variable in value)
        self._bind(result, value, key)
        return value

    def _bind(self, result: object, value: _Value, key: str = "%") -> None:
        number = member(result, key, int)
        if number in self._defined:
            raise ModelError(f"damaged: the value %{number} is defined twice")
        if number != 0:
            self._defined.add(number)
            self._values[number] = value


def _is_persistable(stored: dict[str, Any]) -> bool:
    flags = pir_values.attributes(expect(stored.get("OA", []), list, "'OA'"))
    return flags.get("persistable") == [True]
