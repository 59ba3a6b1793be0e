"""Paddle Lite's `.nb` files. Operations and weights are delivered as stored: fused, and perhaps quantised."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.byte_reader import ByteReader, blame
from upcreek.formats.paddle import lite_flat, lite_naive
from upcreek.formats.paddle.description import text, to_program
from upcreek.formats.paddle.program import Program, Variable, Weights
from upcreek.formats.paddle.weights import as_weight
from upcreek.formats.signatures import refuse_impostor
from upcreek.limits import GRAPH_BYTES

_NEWEST_META_VERSION = 2
_OPTIMISER_VERSION_BYTES = 16


def read_model(reader: ByteReader, path: Path) -> Program:
    """Read the single file of Lite 2.3 and later."""
    meta_version = reader.number("H")
    if meta_version > 0xFF:
        raise ModelError("not a Paddle Lite model: its header is damaged, or the file is encrypted")
    if meta_version > _NEWEST_META_VERSION:
        raise UnsupportedError(f"its Lite meta version is {meta_version}; upcreek reads 0 to {_NEWEST_META_VERSION}")
    reader.take(_OPTIMISER_VERSION_BYTES)
    size = reader.number("Q")
    reader.require(size)
    GRAPH_BYTES.check(size)
    data = reader.take(size)

    parameters: Iterable[Any]
    if meta_version == 0:
        program, needed = _to_program(_naive_program(data), path, meta_version)
        parameters = lite_naive.read("*Parameter", reader)
    else:
        program, needed = _to_program(lite_flat.root("Program", data), path, meta_version)
        if meta_version == 1:
            parameters = lite_flat.root("Parameters", reader.buffer(reader.remaining).data).parameters
        else:
            parameters = _parameter_stream(reader)
    program.weights = _weights(parameters, reader, needed)
    return program


def read_graph(data: bytes, path: Path) -> tuple[Program, dict[str, Variable]]:
    """Read the `__model__.nb` of an older model: the program, and the declarations of the weights that it needs."""
    return _to_program(_naive_program(data), path, None)


def read_parameters(reader: ByteReader, needed: dict[str, Variable]) -> Weights:
    """Read the `param.nb` of an older model."""
    refuse_impostor(reader.head)
    return _weights(lite_naive.read("*Parameter", reader), reader, needed)


def read_parameter(reader: ByteReader, needed: dict[str, Variable]) -> Weights:
    """Read the file of one weight of an older model."""
    refuse_impostor(reader.head)
    return _weights([lite_naive.read("Parameter", reader)], reader, needed)


def _naive_program(data: bytes) -> Any:
    reader = ByteReader(io.BytesIO(data))
    description = lite_naive.read("Program", reader)
    reader.finish("the program")
    return description


def _to_program(description: Any, path: Path, meta_version: int | None) -> tuple[Program, dict[str, Variable]]:
    program, saved = to_program(description, path, "Lite", meta_version)
    # Lite also marks as persistable what it computes once from weights, and keeps declarations that nothing uses.
    operations = list(program.block.walk())
    read = {name for operation in operations for name in operation.input_names}
    read |= {variable.name for _, variable in program.outputs}
    computed = {name for operation in operations if operation.type.endswith("_once") for name in operation.output_names}
    return program, {name: variable for name, variable in saved.items() if name in read and name not in computed}


def _parameter_stream(reader: ByteReader) -> Iterator[Any]:
    version = reader.number("H")
    if version != 0:
        raise ModelError(f"damaged: its weights claim the unknown version {version}")
    reader.take(reader.number("H"))  # Reserved.
    header = reader.take(reader.number("H"))
    for _ in range(int.from_bytes(header[:2], "little")):
        end, start = reader.number("I"), reader.number("I")
        # Both count from the second of the two numbers.
        reader.take(start - 4)
        yield lite_flat.root("Parameter", reader.buffer(end - start).data)


def _weights(parameters: Iterable[Any], reader: ByteReader, needed: dict[str, Variable]) -> Weights:
    weights = {}
    for parameter in parameters:
        name, tensor = text(parameter.name), parameter.tensor
        with blame(f"weight {name!r}"):
            weights[name] = as_weight(np.frombuffer(tensor.data, np.uint8), tensor.dtype, tensor.shape)
    reader.finish("the last weight")
    if missing := sorted(needed.keys() - weights.keys()):
        raise ModelError(f"the weight {missing[0]!r} is missing: the file is damaged or belongs to another model")
    return weights
