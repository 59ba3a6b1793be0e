"""Stores a translated graph in ONNX's messages. Symbolic sizes become arithmetic on the results of `Shape`."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, checker, helper, numpy_helper

from upcreek.backends.onnx.operators import OPSET, History, Onnx
from upcreek.errors import UnsupportedError
from upcreek.ir import Array, DType, Graph, Node, Size, Symbol, Value
from upcreek.ir.graph import lone_symbols
from upcreek.ir.sizes import Atom, Call, Monomial, as_symbol, bounds, margin
from upcreek.ops import Check, Ensure, If, ReadSizes, Sizes, While

_LARGEST_WEIGHTS = 2**31 - 2**24
"""A protobuf message holds 2 GiB, and the nodes need some of that."""
_LARGEST_MERGED_CONSTANT = 64


def write_model(graph: Graph, inputs: Sequence[str], outputs: Sequence[str], opset: int = OPSET) -> ModelProto:
    file = _File([*inputs, *outputs], opset)
    scope = _Scope(file)
    results = scope.write(graph, inputs, lone_symbols(*graph.inputs))
    declared = [_declare(name, value) for name, value in zip(inputs, graph.inputs, strict=True)]
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(
        scope.finish(declared, results, graph.outputs, outputs),
        ir_version=helper.find_min_ir_version_for(opsets),
        opset_imports=opsets,
        producer_name="upcreek",
        producer_version=version("upcreek"),
    )
    if (total := sum(array.nbytes for _, array in file.constants.values())) > _LARGEST_WEIGHTS:
        raise UnsupportedError(f"its weights take {total / 2**30:.1f} GiB, and an ONNX file holds less than 2")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in file.constants.values())
    checker.check_model(model, full_check=True)
    return model


def _declare(name: str, value: Value) -> ValueInfoProto:
    shape = [size if isinstance(size, int) else f"{name}.{axis}" for axis, size in enumerate(value.shape)]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


class _File:
    """What all the graphs of one model share: names, each used once, and constants, each stored once."""

    def __init__(self, reserved: Iterable[str], opset: int) -> None:
        self.opset = opset
        self.constants: dict[Any, tuple[str, Array]] = {}
        self._reserved, self._counts = set(reserved), Counter[str]()

    def name(self, stem: str) -> str:
        self._counts[stem] += 1
        name = f"{stem}#{self._counts[stem]}"
        return self.name(stem) if name in self._reserved else name

    def constant(self, array: Array) -> str:
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= _LARGEST_MERGED_CONSTANT else id(array)
        if key not in self.constants:
            self.constants[key] = self.name("constant"), array
        return self.constants[key][0]


class _Scope:
    """The nodes of the main graph or of one region. Every size in it is an int64[1]."""

    def __init__(self, file: _File, outer: _Scope | None = None) -> None:
        self.file = file
        self.nodes: list[NodeProto] = []
        self.sizes: ChainMap[Any, str] = outer.sizes.new_child() if outer else ChainMap()
        """The tensors that hold the atoms and the polynomials computed so far."""
        self._sources: ChainMap[Atom, tuple[str, int]] = outer._sources.new_child() if outer else ChainMap()
        """For each symbol, a tensor and the axis that has it as its size."""
        self._passes: list[str] = []

    def add(self, kind: str, *inputs: str, label: str = "", **settings: Any) -> str:
        return self.add_several(kind, inputs, 1, label, **settings)[0]

    def add_several(self, kind: str, inputs: Sequence[str], count: int, label: str, **settings: Any) -> list[str]:
        outputs = [self.file.name(kind) for _ in range(count)]
        if kind == "Cast":
            settings["to"] = helper.np_dtype_to_tensor_dtype(np.dtype(settings["to"]))
        self.nodes.append(helper.make_node(kind, inputs, outputs, self.file.name(label or "size"), **settings))
        return outputs

    def numbers(self, numbers: Any) -> str:
        return self.file.constant(np.array(numbers, np.int64))

    def _constant(self, array: Array) -> str:
        if array.size or self.file.opset < 13:  # whose Resize takes empty constants for absent operands
            return self.file.constant(array)
        # OpenVINO loses the type of an empty initializer.
        return self.add("Expand", self.file.constant(np.zeros((), array.dtype)), self.numbers(array.shape))

    def cast(self, name: str, dtype: DType) -> str:
        return name if dtype == np.int64 else self.add("Cast", name, to=dtype)

    # Nodes

    def write(self, graph: Graph, inputs: Sequence[str], defined: Sequence[Symbol]) -> list[str]:
        """Add a graph's nodes, given the names of its inputs, and return those of its outputs."""
        names = dict(zip(graph.inputs, inputs, strict=True))

        def named(values: Sequence[Value]) -> list[str]:
            return [names[value] if value.constant is None else self._constant(value.constant) for value in values]

        used = graph.uses()
        self._define(defined, graph.inputs, inputs)
        for node in graph.nodes:
            outputs = self._write_node(node, named(node.inputs))
            self._define(node.op.defines, node.outputs, outputs)
            names.update(zip(node.outputs, outputs, strict=True))
            if isinstance(node.op, While) and node.op.fresh:
                self._keep(name for value, name in zip(node.outputs, outputs) if value not in used)
        return named(graph.outputs)

    def _write_node(self, node: Node, inputs: list[str]) -> list[str]:
        add = partial(self.add_several, count=len(node.outputs), label=node.origin)
        match op := node.op:
            case Onnx():
                for position in op.absent:
                    inputs.insert(position, "")
                return add(op.kind, inputs, **dict(op.settings))
            case Sizes():
                return [self.cast(self._tensor(op.elements, op.shape), op.dtype)]
            case ReadSizes():
                for position, symbol in enumerate(op.targets):
                    self.sizes[symbol] = self.add("Gather", inputs[0], self.numbers([position]))
                return []
            case Check():
                fails = self.add("Less", self._size(margin(op.condition)), self.numbers([0]))
                self._stop_if(fails, f"{node.origin}: {op.message.format(*op.details)}")
                return []
            case Ensure():
                self._stop_if(self.add("Not", inputs[1]), f"{node.origin}: {op.message}")
                return inputs[:1]
            case If():
                then, otherwise = (self._branch(region, inputs[1:]) for region in op.regions)
                return add("If", inputs[:1], then_branch=then, else_branch=otherwise)
            case While():
                count = 1 + len(node.outputs)
                return add("Loop", ["", *inputs[:count]], body=self._loop_body(op, count - 1, inputs[count:]))
            case History():
                count = len(node.outputs)
                operands = [self._tensor([op.trips], ()), self.file.constant(np.array(True)), *inputs[:count]]
                return add("Loop", operands, count=2 * count, body=self._loop_body(op, count, inputs[count:]))[count:]
        raise AssertionError(f"{op.name} was not translated")

    def _branch(self, region: Graph, captures: Sequence[str]) -> GraphProto:
        inner = _Scope(self.file, self)
        return inner.finish([], inner.write(region, captures, region.defines), region.outputs)

    def _loop_body(self, op: While | History, count: int, captures: Sequence[str]) -> GraphProto:
        inner, body = _Scope(self.file, self), op.body
        trip, again = Value(np.dtype(np.int64), ()), Value(np.dtype(bool), ())
        values = [trip, again, *body.inputs[isinstance(op, History) :][:count]]
        names = [self.file.name("carried") for _ in values]
        declared = list(map(_declare, names, values))
        if isinstance(op, While):
            return inner.finish(declared, inner.write(body, [*names[2:], *captures], body.defines), body.outputs)
        results = inner.write(body, [names[0], *names[2:], *captures], ())
        return inner.finish(declared, [names[1], *results * 2], [again, *body.outputs * 2])

    def finish(
        self, inputs: Sequence[ValueInfoProto], results: list[str], values: Sequence[Value], names: Sequence[str] = ()
    ) -> GraphProto:
        """The graph, with the `results` as its outputs."""
        if self._passes:
            # Runtimes drop what no output needs, so the first output is multiplied by the ones that the checks pass.
            one = self.cast(reduce(partial(self.add, "Mul"), self._passes), values[0].dtype)
            results = [self.add("And" if values[0].dtype == bool else "Mul", results[0], one), *results[1:]]
        names = names or [self.file.name("result") for _ in results]
        for result, name in zip(results, names, strict=True):
            self.nodes.append(helper.make_node("Identity", [result], [name], self.file.name("output")))
        return helper.make_graph(self.nodes, self.file.name("graph"), inputs, list(map(_declare, names, values)))

    def _keep(self, names: Iterable[str]) -> None:
        """OpenVINO stops carrying a tensor that changes its shape from trip to trip if nothing uses its last value."""
        for name in names:
            self._stop_if(self.add("Less", self.add("Size", name), self.numbers(0)), "keeps a result of a loop")

    def _stop_if(self, failures: str, message: str) -> None:
        """ONNX has no assertion, but an impossible Reshape stops every runtime, which then prints the node's name."""
        count = self.add("ReduceSum", self.add("Cast", failures, to=np.int64), keepdims=0)
        # To another rank, or OpenVINO would remove it as a no-op.
        one = self.add("Reshape", self.numbers([1]), self.add("Add", count, self.numbers([1, 1])), label=message)
        self._passes.append(self.add("ReduceSum", one, keepdims=0))

    # Sizes

    def _define(self, symbols: Sequence[Symbol], values: Sequence[Value], names: Sequence[str]) -> None:
        for value, name in zip(values, names):
            for axis, size in enumerate(value.shape):
                if (symbol := as_symbol(size)) and symbol in symbols:
                    self._sources.setdefault(symbol, (name, axis))

    def _tensor(self, sizes: Sequence[Size], shape: Sequence[int]) -> str:
        parts = list(map(self._size, sizes))
        vector = self.add("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]
        return vector if len(shape) == 1 else self.add("Reshape", vector, self.numbers(shape))

    def _size(self, size: Size) -> str:
        if isinstance(size, int):
            return self.numbers([size])
        if size.terms not in self.sizes:
            self.sizes[size.terms] = reduce(partial(self.add, "Add"), [self._term(*term) for term in size.terms])
        return self.sizes[size.terms]

    def _term(self, atoms: Monomial, coefficient: int) -> str:
        for atom in atoms:
            if atom not in self.sizes:
                self.sizes[atom] = self._call(atom) if isinstance(atom, Call) else self._read(*self._sources[atom])
        factors = [self.sizes[atom] for atom in atoms]
        if coefficient != 1 or not atoms:
            factors.append(self.numbers([coefficient]))
        return reduce(partial(self.add, "Mul"), factors)

    def _read(self, name: str, axis: int) -> str:
        return self.add("Gather", self.add("Shape", name), self.numbers([axis]))

    def _call(self, call: Call) -> str:
        first, second, *rest = map(self._size, call.operands)
        if call.function in ("min", "max"):
            if self.file.opset < 12:  # which has them only for floats
                pair = (first, second) if call.function == "min" else (second, first)
                return self.add("Where", self.add("Less", first, second), *pair)
            return self.add(call.function.title(), first, second)
        zero = self.numbers([0])
        if call.function == "choose":
            return self.add("Where", self.add("Less", first, zero), *rest, second)
        lowest_first, lowest_second = (bounds(operand)[0] for operand in call.operands)
        if lowest_second <= 0:
            by_zero = self.add("Equal", second, zero)
            first, second = (
                self.add("Where", by_zero, zero, first),
                self.add("Where", by_zero, self.numbers([1]), second),
            )
        if min(lowest_first, lowest_second) < 0:
            first = self.add("Sub", first, self.add("Mod", first, second))  # Div rounds towards zero
        return self.add("Div", first, second)
