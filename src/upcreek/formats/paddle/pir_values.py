"""The types and attributes of PIR json, with every JSON value checked before it is used."""

from __future__ import annotations

import math
import reprlib
from typing import Any, TypeVar

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle.description import declared_shape
from upcreek.formats.paddle.dtypes import declared_dtype, declared_narrow_float
from upcreek.formats.paddle.program import Variable

T = TypeVar("T")

_JSON_NAMES = {dict: "an object", list: "a list", str: "a string", int: "a whole number", bool: "true or false"}
_NON_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}
_ELEMENTS = {
    "0.t_bool": "bool",
    "0.t_i8": "int8",
    "0.t_ui8": "uint8",
    "0.t_i16": "int16",
    "0.t_i32": "int32",
    "0.t_i64": "int64",
    "0.t_index": "int64",
    "0.t_f8e4m3fn": "float8_e4m3fn",
    "0.t_f8e5m2": "float8_e5m2",
    "0.t_f16": "float16",
    "0.t_bf16": "bfloat16",
    "0.t_f32": "float32",
    "0.t_f64": "float64",
    "0.t_c64": "complex64",
    "0.t_c128": "complex128",
}


def expect(value: object, kind: type[T], what: str) -> T:
    # An exact test, because Python's True is also an int.
    if type(value) is not kind:
        raise ModelError(f"damaged: {what} should be {_JSON_NAMES[kind]}, not {reprlib.repr(value)}")
    return value


def member(node: object, key: str, kind: type[T]) -> T:
    """`node[key]`, which must be there and be of `kind`."""
    if type(node) is dict and type(value := node.get(key)) is kind:
        return value
    if key not in (parent := expect(node, dict, f"what holds {key!r}")):
        raise ModelError(f"damaged: the key {key!r} is missing from {reprlib.repr(node)}")
    return expect(parent[key], kind, repr(key))


def declaration(name: str, type_: object, persistable: bool = False) -> Variable:
    kind = member(type_, "#", str)
    if kind not in ("0.t_dtensor", "1.t_dense_tensor_array"):
        return Variable(name, "other", persistable=persistable)
    element, sizes, *_ = _items(member(type_, "D", list), 2)
    return Variable(
        name,
        "tensor" if kind == "0.t_dtensor" else "tensor_array",
        declared_dtype(_element(element)),
        declared_shape(_integers(sizes)),
        persistable=persistable,
        narrow_float=declared_narrow_float(_element(element)),
    )


def attributes(stored: list[Any]) -> dict[str, Any]:
    values = {}
    for attribute in stored:
        name = member(attribute, "N", str)
        try:
            values[name] = _attribute(member(attribute, "AT", dict))
        except (ModelError, UnsupportedError) as error:
            raise type(error)(f"attribute {name!r}: {error}") from None
    return values


def _attribute(stored: Any) -> Any:
    kind = member(stored, "#", str)
    data = stored.get("D")
    match kind:
        case "0.a_str" | "0.a_tensorname" | "1.a_dtype" | "1.a_layout":
            return expect(data, str, "its value")
        case "0.a_i32" | "0.a_i64" | "0.a_index":
            return _integer(data)
        case "0.a_bool":
            return expect(data, bool, "its value")
        case "0.a_array":
            return [_attribute(item) for item in expect(data, list, "its value")]
        case "0.a_f32" | "0.a_f64":
            special = member(stored, "VD", str) if "VD" in stored else None
            return _NON_FINITE[special] if special in _NON_FINITE else _real(data)
        case "1.a_intarray":
            return _integers(data)
        case "1.a_place":
            return _integers(_items(data, 2)[:2])
        case "1.a_scalar":
            dtype, *parts = _items(data, 2)
            return _scalar(expect(dtype, str, "a scalar's type"), parts)
        case "0.a_c64" | "0.a_c128":
            return _scalar("complex", data)
        case "0.a_type":
            return _element(data)
    raise UnsupportedError(f"its kind {kind!r} is not supported")


def _scalar(dtype: str, parts: list[Any]) -> complex:
    if "complex" in dtype:
        real, imaginary, *_ = _items(parts, 2)
        return complex(_real(real), _real(imaginary))
    if dtype == "bool":
        return expect(parts[0], bool, "its value")
    return _real(parts[0]) if "float" in dtype else _integer(parts[0])


def _element(type_: object) -> str:
    name = member(type_, "#", str)
    return _ELEMENTS.get(name, name)


def _items(data: object, least: int) -> list[Any]:
    items = expect(data, list, "its data")
    if len(items) < least:
        raise ModelError(f"damaged: {reprlib.repr(items)} should have at least {least} items")
    return items


def _integer(data: object) -> int:
    number = expect(data, int, "its value")
    if not -(1 << 63) <= number < 1 << 63:
        raise ModelError(f"damaged: {reprlib.repr(number)} does not fit in 64 bits")
    return number


def _integers(data: object) -> list[int]:
    return [_integer(item) for item in expect(data, list, "its value")]


def _real(data: object) -> float:
    if type(data) is float:
        return data
    # JSON does not tell 1.0 from 1, and some formatters write the one for the other.
    if type(data) is int and data.bit_length() < 1024:
        return float(data)
    raise ModelError(f"damaged: its value should be a number, not {reprlib.repr(data)}")
