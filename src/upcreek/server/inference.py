"""The messages of the Open Inference Protocol (KServe v2), with Triton's extension for binary tensors.

A body is a JSON object. With that extension, tensors' bytes follow it, and a header gives the length of the JSON.
A ragged `x` travels as `x`, `x.offsets0`, `x.offsets1` and so on.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from upcreek.deriving import check_deadline
from upcreek.errors import InputError
from upcreek.limits import MAX_RANK
from upcreek.model import Model, TensorInfo
from upcreek.ragged import array_names, join_offsets, split_offsets, unique_names
from upcreek.server.fields import field, parse_object

JSON_LENGTH = "Inference-Header-Content-Length"

_DTYPES = {
    "BOOL": np.dtype(bool),
    **{f"{sign}INT{bits}": np.dtype(f"{sign}int{bits}".lower()) for sign in ("", "U") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
}
_DATATYPES = {dtype: name for name, dtype in _DTYPES.items()}
_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {int, float}}
_ELEMENTS_AT_ONCE = 100_000


class Inference(NamedTuple):
    """A request."""

    id: str | None
    inputs: dict[str, Any]
    outputs: dict[str, bool]
    """Whether each that is asked for is to be binary. If none is, all are given."""
    all_binary: bool
    timeout: float | None


def describe(name: str, model: Model) -> dict[str, Any]:
    def tensors(infos: Sequence[TensorInfo], names: list[list[str]]) -> Iterator[dict[str, Any]]:
        for info, (own, *levels) in zip(infos, names):
            shape = [-1 if size is None else size for size in ((None,) if info.shape is None else info.shape)]
            yield {"name": own, "datatype": info.dtype and _DATATYPES.get(info.dtype), "shape": shape}
            yield from ({"name": level, "datatype": "INT64", "shape": [-1]} for level in levels)

    return {
        "name": name,
        "versions": ["1"],
        "platform": "upcreek",
        "inputs": list(tensors(model.inputs, _input_names(model))),
        "outputs": list(tensors(model.outputs, _output_names(model))),
    }


def configuration(name: str, model: Model) -> dict[str, Any]:
    """As much of Triton's model configuration as its sample clients read. TYPE_INVALID is its name for no type."""
    described = describe(name, model)
    sides = {
        side: [
            {"name": x["name"], "data_type": f"TYPE_{x['datatype'] or 'INVALID'}", "dims": x["shape"]}
            for x in described[f"{side}s"]
        ]
        for side in ("input", "output")
    }
    return {"name": name, "platform": "upcreek", "max_batch_size": 0, **sides}


def _input_names(model: Model) -> list[list[str]]:
    return [array_names(info.name, info.levels) for info in model.inputs]


def _output_names(model: Model) -> list[list[str]]:
    return unique_names(((info.name, info.levels) for info in model.outputs), chain(*_input_names(model)))


def read_request(model: Model, body: bytes, json_length: str | None) -> Inference:
    if json_length is not None and not (
        json_length.isdecimal() and len(json_length) < 20 and int(json_length) <= len(body)
    ):
        raise InputError(f"{JSON_LENGTH} must be a number no greater than the body's length, {len(body)}")
    split = len(body) if json_length is None else int(json_length)
    request, rest = parse_object(memoryview(body)[:split]), memoryview(body)[split:]
    arrays: dict[str, Any] = {}
    for item in field(request, "inputs", list, required=True):
        if (name := field(item, "name", str, required=True)) in arrays:
            raise InputError(f"the input {name!r} is given twice")
        try:
            arrays[name], rest = _read_tensor(item, rest)
        except (InputError, ValueError, OverflowError) as error:
            raise InputError(f"input {name!r}: {error}") from error
    if rest:
        raise InputError(f"{len(rest)} bytes of the body belong to no input")
    inputs = join_offsets(arrays, [info.name for info in model.inputs])
    parameters = field(request, "parameters", dict) or {}
    all_binary, microseconds = bool(field(parameters, "binary_data_output", bool)), field(parameters, "timeout", int)
    outputs = dict(_wanted(item, all_binary) for item in field(request, "outputs", list) or ())
    timeout = microseconds / 1e6 if microseconds and microseconds > 0 else None
    return Inference(field(request, "id", str), inputs, outputs, all_binary, timeout)


def _wanted(item: Any, all_binary: bool) -> tuple[str, bool]:
    name, parameters = field(item, "name", str, required=True), field(item, "parameters", dict) or {}
    if unknown := [key for key in ("classification", "shared_memory_region") if parameters.get(key)]:
        raise InputError(f"output {name!r}: {unknown[0]} is not supported")
    is_binary = field(parameters, "binary_data", bool)
    return name, all_binary if is_binary is None else is_binary


def _read_tensor(item: dict[str, Any], rest: memoryview) -> tuple[NDArray[Any], memoryview]:
    """With the bytes that it leaves."""
    shape, datatype = field(item, "shape", list, required=True), field(item, "datatype", str, required=True)
    if len(shape) > MAX_RANK or not all(type(size) is int and size >= 0 for size in shape):
        raise InputError(f"its shape must list at most {MAX_RANK} whole numbers, none negative")
    if datatype not in _DTYPES:
        raise InputError(f"its datatype must be one of {', '.join(_DTYPES)}")
    dtype, count = _DTYPES[datatype], math.prod(shape)
    length = field(field(item, "parameters", dict) or {}, "binary_data_size", int)
    if length is None:
        return _from_json(field(item, "data", list, required=True), datatype, count).reshape(shape), rest
    if length != count * dtype.itemsize or length > len(rest):
        have = f"binary_data_size is {length}, and the body has {len(rest)} left"
        raise InputError(f"{datatype}{shape} takes {count * dtype.itemsize} bytes, but {have}")
    array = np.frombuffer(rest[:length], np.uint8)
    return (array != 0 if dtype.kind == "b" else array.view(dtype)).reshape(shape), rest[length:]


def _from_json(data: list[Any], datatype: str, count: int) -> NDArray[Any]:
    """NumPy alone would turn "1", true or 1.5 into the integer 1."""
    dtype = _DTYPES[datatype]
    while data and type(data[0]) is list:
        if any(type(row) is not list or len(row) != len(data[0]) for row in data):
            raise InputError("its data must be flat, or in lists of equal lengths")
        data = list(chain.from_iterable(data))
    if len(data) != count:
        raise InputError(f"its shape has {count} elements, and its data {len(data)}")
    array = np.empty(count, dtype)
    # In parts, between which the event loop gets its turn.
    for start in range(0, count, _ELEMENTS_AT_ONCE):
        check_deadline()
        part = data[start : start + _ELEMENTS_AT_ONCE]
        if not set(map(type, part)) <= _JSON_TYPES[dtype.kind]:
            raise InputError(f"its data must hold only values of {datatype}")
        fits = dtype.kind not in "iu" or np.iinfo(dtype).min <= min(part) <= max(part) <= np.iinfo(dtype).max
        with np.errstate(over="ignore"):
            array[start : start + len(part)] = part if fits else 0
        if not (fits and np.isfinite(array[start : start + len(part)]).all()):
            raise InputError(f"its data has a value that {datatype} cannot hold")
    return array


def write_response(name: str, model: Model, request: Inference, results: Sequence[Any]) -> tuple[bytes, int | None]:
    """The body, and the length of its JSON if tensors follow that."""
    arrays = split_offsets({own: result for (own, *_), result in zip(_output_names(model), results)})
    outputs, tails = [], []
    for key, is_binary in (request.outputs or dict.fromkeys(arrays, request.all_binary)).items():
        if key not in arrays:
            raise InputError(f"the model has no output {key!r}. Its outputs are {list(arrays)}")
        if (array := arrays[key]).dtype not in _DATATYPES:
            raise InputError(f"the output {key!r} is {array.dtype}, which the protocol cannot carry")
        flat, output = array.ravel(), {"name": key, "datatype": _DATATYPES[array.dtype], "shape": array.shape}
        if is_binary:
            tails.append(flat.data)
        outputs.append(
            output | ({"parameters": {"binary_data_size": flat.nbytes}} if is_binary else {"data": _json(flat)})
        )
    response = {"model_name": name, "model_version": "1", **({} if request.id is None else {"id": request.id})}
    head = orjson.dumps(response | {"outputs": outputs}, option=orjson.OPT_SERIALIZE_NUMPY)
    return (b"".join([head, *tails]), len(head)) if tails else (head, None)


def _json(flat: NDArray[Any]) -> Any:
    """orjson would write null for NaN and infinity. Triton writes their names, and its clients read those."""
    return flat if np.isfinite(flat).all() else orjson.Fragment(json.dumps(flat.tolist()))
