"""Runs a partition. Each shape gets a model with fixed sizes, which is the only kind that NPU delegates take."""

from __future__ import annotations

import ctypes
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from upcreek.backends.litert.converters import translate
from upcreek.backends.litert.operators import Stop
from upcreek.backends.litert.writer import Template
from upcreek.errors import DeviceError, InputError
from upcreek.ir import Array, Bindings, Graph, Value
from upcreek.ir.op import resolve
from upcreek.ir.sizes import evaluate
from upcreek.ops import Builder
from upcreek.runtime import Options

_MOST_SHAPES = 8
"""Each has an interpreter, with a copy of the weights and its own arena."""


class _Program:
    """A translated graph. Its model has only the inputs that it reads and the outputs that it computes."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self.graph = translate(graph, options.keeps_fp32)
        self.stops = [node for node in self.graph.nodes if isinstance(node.op, Stop)]
        self.sizes = {size for node in self.graph.nodes for x in (*node.inputs, *node.outputs) for size in x.shape}
        nodes = [node for node in self.graph.nodes if not isinstance(node.op, Stop)]
        read = {value for node in nodes for value in node.inputs}
        wanted = dict.fromkeys([*(node.inputs[0] for node in self.stops), *self.graph.outputs])
        self.inputs = tuple(value for value in self.graph.inputs if value in read)
        self.outputs = tuple(value for value in wanted if value.producer)
        names = ([f"{stem}{n}" for n in range(len(xs))] for stem, xs in (("x", self.inputs), ("y", self.outputs)))
        self.template = Template(Graph(self.inputs, nodes, self.outputs), *names)


class _Instance(NamedTuple):
    program: _Program
    interpreter: Any
    inputs: list[int]
    outputs: list[int]


class _InstancePool:
    """Idle instances, by the values of the symbols. A run takes one out, since it serves one thread at a time."""

    def __init__(self) -> None:
        self._lock, self._idle = threading.Lock(), OrderedDict[tuple[int, ...], _Instance]()
        _pools.add(self)

    def take(self, key: tuple[int, ...]) -> _Instance | None:
        with self._lock:
            return self._idle.pop(key, None)

    def put(self, key: tuple[int, ...], instance: _Instance) -> None:
        with self._lock:
            self._idle[key] = instance
            if len(self._idle) > _MOST_SHAPES:
                self._idle.popitem(last=False)


_pools: WeakSet[_InstancePool] = WeakSet()


def _never_free_inherited() -> None:
    """Freeing an interpreter joins its threads, which a forked child does not have."""
    for pool in _pools:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(pool))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_inherited)


class PartitionExecutable:
    def __init__(self, graph: Graph, open_interpreter: Callable[[bytes], Any], options: Options) -> None:
        self._symbols, self._open_interpreter = tuple(graph.free_symbols), open_interpreter
        self._graph, self._options, self._program = graph, options, _Program(graph, options)
        self._pools: dict[int, _InstancePool] = {}
        """By process ID, since a forked child lacks an interpreter's threads."""

    def __call__(self, inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        key = tuple(bindings[symbol] for symbol in self._symbols)
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), _InstancePool())
        try:
            instance = pool.take(key) or self._instantiate(bindings)
            arrays = _run(instance, inputs)
        except (RuntimeError, ValueError) as error:
            raise DeviceError(f"LiteRT failed on inputs of {[list(x.shape) for x in inputs]}: {error}") from error
        pool.put(key, instance)
        program = instance.program
        for node in program.stops:
            if _fetch(node.inputs[0], arrays).item():
                raise InputError(f"{node.origin}: {node.op.attributes['message']}")
        return [_fetch(value, arrays) for value in program.graph.outputs]

    def _instantiate(self, bindings: Bindings) -> _Instance:
        program = self._program
        if not all(evaluate(size, bindings) for size in program.sizes):
            program = _Program(_specialized(self._graph, bindings), self._options)
        if not program.outputs:
            return _Instance(program, None, [], [])
        interpreter = self._open_interpreter(program.template.fill(bindings))
        details_by_side = interpreter.get_input_details(), interpreter.get_output_details()
        return _Instance(program, interpreter, *([item["index"] for item in details] for details in details_by_side))


def _run(instance: _Instance, inputs: Sequence[Array]) -> dict[Value, Array]:
    program, interpreter = instance.program, instance.interpreter
    arrays = dict(zip(program.graph.inputs, inputs, strict=True))
    if interpreter:
        for index, value in zip(instance.inputs, program.inputs):
            interpreter.set_tensor(index, np.asarray(arrays[value]))
        interpreter.invoke()
        arrays.update(zip(program.outputs, (np.asarray(interpreter.get_tensor(index)) for index in instance.outputs)))
    return arrays


def _fetch(value: Value, arrays: dict[Value, Array]) -> Array:
    return arrays[value] if value.constant is None else value.constant


def _specialized(graph: Graph, bindings: Bindings) -> Graph:
    """The graph for one shape, in which the converters can see which tensors are empty."""
    g, inputs = Builder(), tuple(Value(x.dtype, resolve(x.shape, bindings)) for x in graph.inputs)
    new = {
        old: x if x.size else g.constant(np.zeros(resolve(x.shape, {}), x.dtype))
        for old, x in zip(graph.inputs, inputs)
    }
    for node in graph.nodes:
        g.origins = node.origins
        new.update(zip(node.outputs, g.emit_all(node.op.resolved(bindings), *(new.get(x, x) for x in node.inputs))))
    return Graph(inputs, g.nodes, tuple(new.get(x, x) for x in graph.outputs))
