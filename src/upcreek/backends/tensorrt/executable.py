"""A partition's network, and the engines that are built from it as the shapes of its inputs call for them."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from upcreek.backends.nvidia import Gpu
from upcreek.backends.tensorrt.building import build, cache_name
from upcreek.backends.tensorrt.converters import FAULT, convert
from upcreek.backends.tensorrt.engine import Engine
from upcreek.backends.tensorrt.library import Library
from upcreek.errors import DeviceError, InputError, UpcreekError
from upcreek.ir import Array, Bindings, Graph, Node
from upcreek.ops import Builder, Check, Ensure
from upcreek.runtime import Options, cache
from upcreek.runtime.profiles import (
    Profile,
    Range,
    Ranges,
    Shapes,
    covers,
    given_ranges,
    profile_for,
    shapes_at,
)
from upcreek.runtime.supervision import check_shapes

_GROWTH = 2
"""A range grows by at least this factor, so that steadily rising sizes cause few builds."""
_MOST_ENGINES = 8


class PartitionExecutable:
    """It builds an engine at once if every symbol has a range, and otherwise in its first run."""

    def __init__(self, library: Library, gpu: Gpu, graph: Graph, options: Options) -> None:
        self._gpu, self._shapes = gpu, [value.shape for value in graph.outputs]
        self._symbols = sorted(graph.free_symbols, key=lambda symbol: symbol.serial)
        self._defined = [symbol for node in graph.nodes for symbol in node.op.defines]
        g = Builder()
        graph.outputs += tuple(g.sizes(symbol.size) for symbol in self._defined)
        graph.outputs = graph.outputs or (g.constant(0),)  # a network needs one, even if it only checks
        graph.nodes += g.nodes
        inputs = [f"input{position}" for position in range(len(graph.inputs))]
        self._outputs = [f"output{position}" for position in range(len(graph.outputs))]
        given = given_ranges(options.shapes)
        self._ranges: Ranges = {symbol: given[symbol.name] for symbol in self._symbols if symbol.name in given}
        self._misses: list[Shapes] = []
        self._engines: tuple[tuple[Profile, Engine], ...] = ()
        """Replaced whole, so that runs need no lock."""
        self._lock, self._in_memory = threading.Lock(), options.in_memory
        with gpu:
            self.network = convert(library, graph, inputs, self._outputs, options)
            if len(self._ranges) == len(self._symbols):
                self._engines = (self._open(profile_for(self.network.inputs, self._ranges)),)

    def __call__(self, inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        shapes = shapes_at(self.network.inputs, bindings)
        symbol_inputs = [np.empty(shape, np.float32) for shape in list(shapes.values())[len(inputs) :]]
        with self._gpu:
            if not (engine := self._find(shapes)):
                with self._lock:
                    engine = self._find(shapes) or self._widen(shapes, bindings)
            results = engine.run(dict(zip(shapes, [*inputs, *symbol_inputs])))
        outputs, count = [results[name] for name in self._outputs], len(self._shapes)
        bindings.update(zip(self._defined, map(int, outputs[count:])))
        if fault := int(results.get(FAULT, 0)):
            raise _error(self.network.checks[fault - 1], bindings)
        check_shapes("TensorRT", self._shapes, outputs[:count], bindings)
        return outputs[:count]

    def _find(self, shapes: Shapes) -> Engine | None:
        return next((engine for profile, engine in self._engines if covers(profile, shapes)), None)

    def _widen(self, shapes: Shapes, bindings: Bindings) -> Engine:
        """TensorRT refuses a range whose ends are not valid inputs, so narrower ones are tried after a wide one."""
        self._warn(bindings)
        inputs, exact = self.network.inputs, {s: Range(*[bindings[s]] * 3) for s in self._symbols}
        tried = [alone := profile_for(inputs, exact)]
        for growth in (_GROWTH, 1):
            ranges = {s: self._ranges.get(s, only).including(only.usual, growth=growth) for s, only in exact.items()}
            if (profile := profile_for(inputs, ranges, [*self._misses, shapes])) not in tried:
                tried.append(profile)
                with suppress(DeviceError):
                    self._engines, self._ranges = (self._open(profile),), ranges
                    self._misses.append(shapes)
                    return self._engines[0][1]
        self._engines = (*self._engines[:1], *self._engines[1:][2 - _MOST_ENGINES :], self._open(alone))
        self._ranges = exact | self._ranges
        return self._engines[-1][1]

    def _warn(self, bindings: Bindings) -> None:
        outside = [
            f"{symbol.name if '.' in symbol.name else 'an inner size'} is {bindings[symbol]}, outside [{low}, {high}]"
            for symbol, (low, _, high) in self._ranges.items()
            if not low <= bindings[symbol] <= high
        ]
        if outside or self._engines:
            cause = ", and ".join(outside) or "the inputs have new shapes"
            advice = "To build once, give the whole range with upcreek.load(..., shapes=...)"
            warnings.warn(f"TensorRT builds another engine, as {cause}. {advice}", RuntimeWarning, stacklevel=6)

    def _open(self, profile: Profile) -> tuple[Profile, Engine]:
        library, name = self.network.library, cache_name(self.network, profile, self._gpu)
        if serialized := cache.read(name):
            with suppress(DeviceError):
                return profile, Engine(library, self._gpu, serialized)
        serialized = build(self.network, profile, self._gpu)
        if not self._in_memory:  # an engine holds the weights
            cache.write(name, serialized)
        return profile, Engine(library, self._gpu, serialized)


def _error(node: Node, bindings: Bindings) -> UpcreekError:
    assert isinstance(node.op, Check | Ensure)
    if isinstance(node.op, Check):
        return node.op.failure(bindings, node.origin)
    return InputError(f"{node.origin}: {node.op.message}")
