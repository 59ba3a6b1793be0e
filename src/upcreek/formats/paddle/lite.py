"""Paddle Lite's `.nb` files. Operations and weights are delivered as stored: fused, and perhaps quantised."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle import lite_flat, lite_naive
from upcreek.formats.paddle.description import text, to_program
from upcreek.formats.paddle.program import Program, Variable
from upcreek.formats.paddle.weights import Weights, as_weight
from upcreek.formats.signatures import refuse_impostor
from upcreek.formats.source import Source, blame
from upcreek.limits import GRAPH_BYTES

_NEWEST_META_VERSION = 2
_OPTIMISER_VERSION_BYTES = 16


def read_model(source: Source, path: Path) -> Program:
    """Read the single file of Lite 2.3 and later."""
    meta_version = source.number("H")
    if meta_version > 0xFF:
        raise ModelError("not a Paddle Lite model: its header is damaged, or the file is encrypted")
    if meta_version > _NEWEST_META_VERSION:
        raise UnsupportedError(f"its Lite meta version is {meta_version}; upcreek reads 0 to {_NEWEST_META_VERSION}")
    source.take(_OPTIMISER_VERSION_BYTES)
    size = source.number("Q")
    source.require(size)
    GRAPH_BYTES.check(size)
    data = source.take(size)

    parameters: Iterable[Any]
    if meta_version == 0:
        program, needed = _to_program(_naive_program(data), path, meta_version)
        parameters = lite_naive.read("*Parameter", source)
    else:
        program, needed = _to_program(lite_flat.root("Program", data), path, meta_version)
        if meta_version == 1:
            parameters = lite_flat.root("Parameters", source.buffer(source.remaining).data).parameters
        else:
            parameters = _parameter_stream(source)
    program.weights = _weights(parameters, source, needed)
    return program


def read_graph(data: bytes, path: Path) -> tuple[Program, dict[str, Variable]]:
    """Read the `__model__.nb` of an older model: the program, and the declarations of the weights that it needs."""
    return _to_program(_naive_program(data), path, None)


def read_parameters(source: Source, needed: dict[str, Variable]) -> Weights:
    """Read the `param.nb` of an older model."""
    refuse_impostor(source.head)
    return _weights(lite_naive.read("*Parameter", source), source, needed)


def read_parameter(source: Source, needed: dict[str, Variable]) -> Weights:
    """Read the file of one weight of an older model."""
    refuse_impostor(source.head)
    return _weights([lite_naive.read("Parameter", source)], source, needed)


def _naive_program(data: bytes) -> Any:
    source = Source(io.BytesIO(data))
    description = lite_naive.read("Program", source)
    source.finish("the program")
    return description


def _to_program(description: Any, path: Path, meta_version: int | None) -> tuple[Program, dict[str, Variable]]:
    program, saved = to_program(description, path, "Lite", meta_version)
    # Lite also marks as persistable what it computes once from weights, and keeps declarations that nothing uses.
    operations = list(program.block.walk())
    read = {name for operation in operations for names in operation.inputs.values() for name in names}
    read |= {variable.name for _, variable in program.outputs}
    computed = {
        name
        for operation in operations
        if operation.type.endswith("_once")
        for names in operation.outputs.values()
        for name in names
    }
    return program, {name: variable for name, variable in saved.items() if name in read and name not in computed}


def _parameter_stream(source: Source) -> Iterator[Any]:
    version = source.number("H")
    if version != 0:
        raise ModelError(f"damaged: its weights claim the unknown version {version}")
    source.take(source.number("H"))  # Reserved.
    header = source.take(source.number("H"))
    for _ in range(int.from_bytes(header[:2], "little")):
        end, start = source.number("I"), source.number("I")
        # Both count from the second of the two numbers.
        source.take(start - 4)
        yield lite_flat.root("Parameter", source.buffer(end - start).data)


def _weights(parameters: Iterable[Any], source: Source, needed: dict[str, Variable]) -> Weights:
    weights = {}
    for parameter in parameters:
        name, tensor = text(parameter.name), parameter.tensor
        with blame(f"weight {name!r}"):
            weights[name] = as_weight(np.frombuffer(tensor.data, np.uint8), tensor.dtype, tensor.shape)
    source.finish("the last weight")
    if missing := sorted(needed.keys() - weights.keys()):
        raise ModelError(f"the weight {missing[0]!r} is missing: the file is damaged or belongs to another model")
    return weights
