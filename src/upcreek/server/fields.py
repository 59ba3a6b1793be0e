"""JSON in requests, with errors that name what is wrong, and in responses."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import orjson
from starlette.responses import Response

from upcreek.errors import InputError

_KINDS = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def json_response(document: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(document), status, headers, "application/json")


def parse_object(content: bytes | memoryview) -> dict[str, Any]:
    try:
        parsed = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise InputError(f"the body is not valid JSON: {error}") from error
    if not isinstance(parsed, dict):
        raise InputError("the body must be a JSON object")
    return parsed


def field(parent: Any, name: str, kind: type, *, required: bool = False) -> Any:
    """None if it is null or absent."""
    if not isinstance(parent, dict):
        raise InputError(f"an object with a field {name!r} is needed where there is something else")
    if (value := parent.get(name)) is None and required:
        raise InputError(f"the field {name!r} is missing")
    if value is not None and type(value) is not kind and (type(value), kind) != (int, float):
        raise InputError(f"the field {name!r} must be {_KINDS[kind]}")
    return value
