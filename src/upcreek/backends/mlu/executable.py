"""A partition as a MagicMind model. Its input and output images are channels-last, as the MLU stores them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from upcreek.backends.mlu.dialect import OPSET, translate
from upcreek.backends.mlu.ranged import RangedModels
from upcreek.backends.mlu.sdk import Card, Interface, Runner
from upcreek.backends.onnx.operators import emit
from upcreek.errors import UnsupportedError
from upcreek.ir import Array, Bindings, Graph, Symbol, Type, Value
from upcreek.ir.graph import lone_symbols
from upcreek.ir.op import resolve
from upcreek.ir.sizes import evaluate
from upcreek.ops import Builder, ReadSizes, Sizes
from upcreek.ops.image import Resampling
from upcreek.ops.indexing import INT64
from upcreek.ops.linear import Convolution
from upcreek.runtime import Options
from upcreek.runtime.profiles import given_ranges, profile_for, shapes_at

_TO_CHANNELS_LAST = {"src": "NCHW", "dst": "NHWC"}
_PRECISIONS = {"fp32": "force_float32", "fp16": "force_float16"}


class EmptyTensor(UnsupportedError):
    """The card cannot run these particular inputs, and has done nothing."""


class PartitionExecutable:
    def __init__(self, graph: Graph, card: Card, options: Options) -> None:
        from upcreek.backends.onnx.writer import write_model

        has_images = any(isinstance(node.op, Convolution | Resampling) for node in graph.nodes)
        symbols, graph = graph.free_symbols, translate(graph)
        self._sizes = {
            size for values in (graph.inputs, *(n.outputs for n in graph.nodes)) for x in values for size in x.shape
        }
        self._graph, self._symbols = graph, _take_sizes(graph)
        self._images = {x for x in (*graph.inputs, *graph.outputs) if has_images and _is_image(x)}
        settings = {
            "graph_shape_mutable": bool(symbols),
            "precision_config": {"precision_mode": _PRECISIONS[options.precision]},
            "opt_config": {"type64to32_conversion": True},
        }
        names, floats = [], []
        for side, values in (("input", graph.inputs), ("output", graph.outputs)):
            names.append([f"{side}{i}" for i in range(len(values))])
            floats.append([i for i, x in enumerate(values) if x.dtype == np.float32])
            if layouts := {str(i): _TO_CHANNELS_LAST for i, x in enumerate(values) if x in self._images}:
                settings[f"convert_{side}_layout"] = layouts

        def load(settings: Mapping[str, Any], interface: Interface) -> Runner:
            content = write_model(graph, names[0], names[1], OPSET).SerializeToString()
            return card.load(content, settings, interface, in_memory=options.in_memory)

        self._types, given = {str(i): x.type for i, x in enumerate(graph.inputs)}, given_ranges(options.shapes)
        has_range = symbols and all(symbol.name in given for symbol in symbols)
        profile = profile_for(self._types, {symbol: given[symbol.name] for symbol in symbols}) if has_range else {}
        if graph.outputs:
            self._models = RangedModels(load, settings, Interface(floats[0], floats[1]), profile)

    def __call__(self, inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        graph = self._graph
        if not any(evaluate(x.size, bindings) for x in graph.outputs):
            return [np.zeros(resolve(x.shape, bindings), x.dtype) for x in graph.outputs]
        if not all(evaluate(size, bindings) for size in self._sizes):
            raise EmptyTensor("mlu takes no empty tensor, and these inputs give rise to one")
        arrays = [np.moveaxis(array, 1, -1) if x in self._images else array for x, array in zip(graph.inputs, inputs)]
        if self._symbols:
            arrays.append(np.array([bindings[symbol] for symbol in self._symbols], np.int32))
        run = self._models.runner_for(shapes_at(self._types, bindings))
        results = run([np.asarray(array, order="C") for array in arrays])
        return [
            np.asarray(np.moveaxis(array, -1, 1) if x in self._images else array, x.dtype)
            for x, array in zip(graph.outputs, results, strict=True)
        ]


def _is_image(x: Value) -> bool:
    return x.rank == 4 and x.dtype == np.float32


def _take_sizes(graph: Graph) -> list[Symbol]:
    """Give the graph one more input, if it needs symbols that it cannot read from the shapes of the others."""
    used = frozenset[Symbol]().union(*(node.op.symbols for node in graph.nodes if isinstance(node.op, Sizes)))
    symbols = sorted(used.difference(lone_symbols(*graph.inputs)), key=lambda symbol: symbol.serial)
    if symbols:
        g, vector = Builder(), Value(np.dtype(np.int32), (len(symbols),))
        g.emit_all(ReadSizes(tuple(symbols)), emit(g, "Cast", Type(INT64, vector.shape), vector, to=INT64))
        graph.inputs, graph.nodes = (*graph.inputs, vector), g.nodes + graph.nodes
    return symbols
