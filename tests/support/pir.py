"""Write small PIR graphs, as the dictionaries that their json holds."""

import json
import math
from pathlib import Path

from tests.support.programs import encode_weights


def tensor(shape=(-1, 3), element="f32"):
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{element}"}, list(shape), "NCHW", [], 0]}


def vector(*types):
    return {"#": "0.t_vec", "D": list(types)}


def attribute(value):
    """The stored form of a Python value. A dictionary is taken as already stored."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [attribute(item) for item in value]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"#": "0.a_f64", "VD": {"inf": "INF", "-inf": "-INF", "nan": "NaN"}[str(value)]}
    return {"#": {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f64", str: "0.a_str"}[type(value)], "D": value}


def op(type, operands=(), results=None, /, *, regions=(), **attributes):
    """An operation that reads the ids `operands` and defines `results`, a dictionary from id to type."""
    stored = {
        "#": type,
        "A": [{"AT": attribute(value), "N": name} for name, value in attributes.items()],
        "I": [{"%": number} for number in operands],
        "O": [{"%": number, "TT": type} for number, type in (results or {}).items()],
        "OA": [],
    }
    return stored | {"regions": list(regions)} if regions else stored


def parameter(number, name, type):
    return {"#": "p", "A": [0, 1, 1, name], "DA": [], "O": {"%": number, "TT": type}, "OA": [1, 0, 1], "QA": []}


def data(number, name, type=None):
    return op("1.data", [], {number: type or tensor()}, name=name)


def fetch(number, column=0):
    return op("1.fetch", [number], {1000 + column: tensor()}, name=f"fetch_name_{column}", col=column)


def region(operations, arguments=None):
    arguments = [{"#": number, "TT": type} for number, type in (arguments or {}).items()]
    return {"#": "region", "blocks": [{"#": "block", "args": arguments, "ops": list(operations)}]}


def document(operations, version=4):
    header = {"magic": "pir", "trainable": True, "version": version}
    return {"base_code": header, "program": {"regions": [region(operations)]}}


def write_model(folder, operations, weights=None, version=4):
    """Write a model into `folder` and return the folder."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "inference.json").write_text(json.dumps(document(operations, version)))
    if weights:
        (folder / "inference.pdiparams").write_bytes(encode_weights(weights))
    return folder
