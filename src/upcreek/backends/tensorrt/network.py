"""Defines a TensorRT network: layers, constants, and symbolic sizes as shape tensors."""

from __future__ import annotations

import hashlib
import itertools
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from upcreek.backends.tensorrt.library import Library, checked
from upcreek.ir import Array, DType, Node, Shape, Size, Symbol, Type, Value
from upcreek.ir.sizes import Atom, Call, Expression, Monomial, Terms, bounds, maximum

Tensor: TypeAlias = Any
Layer: TypeAlias = Any

TYPES = {"bool": "BOOL", "int32": "INT32", "int64": "INT64", "float16": "HALF", "float32": "FLOAT", "uint8": "UINT8"}


class Network:
    """Every call to TensorRT goes through `layer` or `connect`, so that `fingerprint` covers the whole network."""

    def __init__(self, library: Library) -> None:
        self.library, self.trt = library, library.trt
        self.builder = self.trt.Builder(library.logger)
        strongly_typed = 1 << int(self.trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        self.definition = checked(self.builder.create_network(strongly_typed))
        self.fingerprint = hashlib.sha256()
        self.inputs: dict[str, Type] = {}
        """The graph's own, then an empty one for each symbol that no tensor has as a size."""
        self.origin = "input"
        """What the next layers are named after."""
        self.checks: list[Node] = []
        self.fault: Tensor | None = None
        """The number, from 1, of the first of `checks` that has failed, or 0."""
        self._scopes = itertools.count()
        self._tensors: dict[Value, Tensor] = {}
        self._weights: list[Array] = []  # TensorRT does not copy them
        self._dimension_names: dict[Terms, str] = {}
        self._known: ChainMap[Any, Tensor] = ChainMap()
        self._sources: ChainMap[Terms, tuple[Tensor, int]] = ChainMap()
        """For a size, a tensor and the axis that has it."""

    # Layers

    def layer(self, kind: str, *arguments: Any, within: Any = None, **settings: Any) -> Layer:
        """Call `add_<kind>` of the network or of a `scope`, and set the layer's attributes."""
        method = "set_condition" if kind == "condition" else f"add_{kind}"
        passed = [self._wrap(item) if isinstance(item, np.ndarray) else item for item in arguments]
        layer = checked(getattr(self.definition if within is None else within, method)(*passed))
        layer.name = f"{self.origin[:200]!a} {kind} {self.definition.num_layers}"
        for name, setting in settings.items():
            setattr(layer, name, setting)
        self._record(kind, None if within is None else within.name, arguments, *settings.items())
        return layer

    def scope(self, kind: str) -> Any:
        """A new "loop" or "if_conditional"."""
        scope = checked(getattr(self.definition, f"add_{kind}")())
        scope.name = f"{kind} {next(self._scopes)}"
        return scope

    def connect(self, layer: Layer, position: int, tensor: Tensor) -> None:
        layer.set_input(position, tensor)
        self._record(layer.name, position, tensor)

    def add(self, kind: str, *arguments: Any, more: dict[int, Tensor] | None = None, **settings: Any) -> Tensor:
        """The output of a new layer, which has `more` inputs at these positions."""
        layer = self.layer(kind, *arguments, **settings)
        for position, tensor in (more or {}).items():
            self.connect(layer, position, tensor)
        return layer.get_output(0)

    def binary(self, operation: str, a: Tensor, b: Tensor) -> Tensor:
        return self.add("elementwise", a, b, getattr(self.trt.ElementWiseOperation, operation))

    def unary(self, operation: str, x: Tensor) -> Tensor:
        return self.add("unary", x, getattr(self.trt.UnaryOperation, operation))

    def is_nan(self, x: Tensor, rank: int, dtype: DTypeLike) -> Tensor:
        if self.library.has_isnan:
            return self.unary("ISNAN", x)
        # Every number is above 0 or below 1. An optimiser might take the plainer `x == x` for true.
        zero, one = (self.constant(np.full([1] * rank, bound, dtype)) for bound in (0, 1))
        return self.unary("NOT", self.binary("OR", self.binary("GREATER", x, zero), self.binary("LESS", x, one)))

    def reduce(self, operation: str, x: Tensor, axes: Sequence[int], *, keep: bool) -> Tensor:
        return self.add("reduce", x, getattr(self.trt.ReduceOperation, operation), sum(1 << n for n in axes), keep)

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        return self.add("cast", x, self.type(dtype))

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        if _is_static(shape):
            return self.add("shuffle", x, zero_is_placeholder=False, reshape_dims=shape)
        return self.add("shuffle", x, zero_is_placeholder=False, more={1: self.sizes(shape)})

    def slice(self, x: Tensor, starts: Shape, shape: Shape, steps: Shape, fill: Tensor | None = None) -> Tensor:
        """A step of 0 repeats. With `fill`, the part may reach outside `x`."""
        parts = (starts, shape, steps)
        more = {position: self.sizes(part) for position, part in enumerate(parts, 1) if not _is_static(part)}
        fixed = [part if _is_static(part) else (1,) * len(part) for part in parts]
        if fill is None:
            return self.add("slice", x, *fixed, more=more)
        return self.add("slice", x, *fixed, mode=self.trt.SampleMode.FILL, more=more | {4: fill})

    def type(self, dtype: DTypeLike) -> Any:
        return getattr(self.trt.DataType, TYPES[np.dtype(dtype).name])

    def constant(self, elements: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(elements, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._known:
            self._known[key] = self.add("constant", array.shape, array)
        return self._known[key]

    def _wrap(self, array: Array) -> Any:
        if not array.size:
            return self.trt.Weights(self.type(array.dtype))
        self._weights.append(np.ascontiguousarray(array))
        return self.trt.Weights(self._weights[-1])

    def _record(self, *items: Any) -> None:
        for item in items:
            if isinstance(item, list | tuple):
                self._record(len(item), *item)
            elif isinstance(item, np.ndarray):
                self._record(item.dtype, item.tobytes())
            else:
                text = item.name if isinstance(item, self.trt.ITensor) else item
                self.fingerprint.update((text if isinstance(text, bytes) else str(text).encode()) + b"\0")

    # Values

    def __getitem__(self, value: Value) -> Tensor:
        return self._tensors[value] if value.constant is None else self.constant(value.constant)

    def with_rank(self, value: Value, rank: int) -> Tensor:
        """TensorRT broadcasts only between tensors of one rank."""
        shape = (1,) * (rank - value.rank) + value.shape
        if value.constant is not None:
            return self.constant(value.constant.reshape((1,) * (rank - value.rank) + value.constant.shape))
        return self[value] if value.rank == rank else self.reshape(self[value], shape)

    def bind(self, values: Sequence[Value], tensors: Sequence[Tensor]) -> None:
        for value, tensor in zip(values, tensors, strict=True):
            self._tensors[value] = tensor
            for axis, size in enumerate(value.shape):
                if isinstance(size, Expression):
                    self._sources.setdefault(size.terms, (tensor, axis))

    def input(self, name: str, dtype: DType, shape: Shape) -> Tensor:
        dimensions = tuple(size if isinstance(size, int) else -1 for size in shape)
        tensor = checked(self.definition.add_input(name, self.type(dtype), dimensions))
        self._record(name, dtype, dimensions)
        for axis, size in enumerate(shape):
            if isinstance(size, Expression):
                # Sizes of one name are equal, which spares the engine from allowing for a broadcast.
                label = self._dimension_names.setdefault(size.terms, f"size{len(self._dimension_names)}")
                tensor.set_dimension_name(axis, label)
                self._record(label)
        self.inputs[name] = Type(dtype, shape)
        return tensor

    def output(self, name: str, tensor: Tensor) -> None:
        """Through a copy, as a tensor can be neither an input and an output, nor two outputs."""
        copy = self.add("identity", tensor)
        copy.name = name
        self.definition.mark_output(copy)
        self._record(name)

    @contextmanager
    def region(self) -> Iterator[None]:
        """What is computed in a loop or a branch cannot be used after it."""
        outer = self._known, self._sources
        self._known, self._sources = self._known.new_child(), self._sources.new_child()
        yield
        self._known, self._sources = outer

    @property
    def in_region(self) -> bool:
        return len(self._known.maps) > 1

    # Sizes

    def sizes(self, sizes: Sequence[Size]) -> Tensor:
        """An int64 vector."""
        if _is_static(sizes):
            return self.constant(np.array(sizes, np.int64))
        return self.add("concatenation", list(map(self._size, sizes)), axis=0) if sizes[1:] else self._size(sizes[0])

    def scalar(self, size: Size) -> Tensor:
        return self.constant(size, np.int64) if isinstance(size, int) else self.reshape(self._size(size), ())

    def _size(self, size: Size) -> Tensor:
        """An int64[1]. It is read from a shape if any has it, so that TensorRT sees which sizes are equal."""
        if not isinstance(size, Expression):
            return self.sizes([size])
        if size.terms not in self._known:
            if source := self._sources.get(size.terms):
                self._known[size.terms] = self._read(*source)
            elif len(size.terms) == 1 and size.terms[0][1] == len(size.terms[0][0]) == 1:
                self._known[size.terms] = self._atom(size.terms[0][0][0])
            else:
                self._known[size.terms] = reduce(partial(self.binary, "SUM"), [self._term(*t) for t in size.terms])
        return self._known[size.terms]

    def _read(self, tensor: Tensor, axis: int) -> Tensor:
        return self.slice(self.add("shape", tensor), (axis,), (1,), (1,))

    def _term(self, atoms: Monomial, coefficient: int) -> Tensor:
        factors = [self._size(Expression((((atom,), 1),))) for atom in atoms]
        if coefficient != 1 or not atoms:
            factors.append(self._size(coefficient))
        return reduce(partial(self.binary, "PROD"), factors)

    def _atom(self, atom: Atom) -> Tensor:
        if isinstance(atom, Symbol):
            return self._symbol_input(atom)
        assert isinstance(atom, Call)
        (first, second, *rest), zero = map(self._size, atom.operands), self._size(0)
        if atom.function in ("min", "max"):
            return self.binary(atom.function.upper(), first, second)
        if atom.function == "choose":
            return self.add("select", self.binary("LESS", first, zero), *rest, second)
        if bounds(atom.operands[1])[0] <= 0:
            by_zero = self.binary("EQUAL", second, zero)
            first, second = self.add("select", by_zero, zero, first), self.add("select", by_zero, self._size(1), second)
        return self.binary("FLOOR_DIV", first, second)

    def _symbol_input(self, symbol: Symbol) -> Tensor:
        """A symbol from outside comes as the shape of an empty input, so that a profile holds nothing but shapes."""
        size, outermost = symbol.size, self._known.maps[-1]
        if symbol not in outermost:
            shape = (0, size) if symbol.low >= 0 else (0, maximum(size, 0), maximum(-size, 0))
            outermost[symbol] = self.input(f"symbol{len(self.inputs)}", np.dtype(np.float32), shape)
        positive = self._read(outermost[symbol], 1)
        return positive if symbol.low >= 0 else self.binary("SUB", positive, self._read(outermost[symbol], 2))


def _is_static(sizes: Sequence[Size]) -> bool:
    return not any(isinstance(size, Expression) for size in sizes)
