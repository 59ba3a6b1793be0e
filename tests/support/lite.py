"""Write the descriptions of `programs.describe` in each of Paddle Lite's forms."""

import struct
from pathlib import Path

import flatbuffers
import numpy as np

from tests.support.programs import DTYPE_NUMBERS

FORMS = (0, 1, 2, "two files", "file per weight")

# An attribute's value fields in Lite's order, with their `struct` codes.
_VALUES = {
    "int": "i",
    "float": "f",
    "string": "",
    "ints": "i",
    "floats": "f",
    "strings": "",
    "bool": "?",
    "bools": "?",
    "block": "i",
    "long": "q",
    "blocks": "i",
    "longs": "q",
}
_NAIVE_ENUMS = {20: 8, 21: 9, 7: 10, 9: 12, 10: 13, 11: 14, 13: 16}


def write_model(folder, description, weights, form=2):
    """Write a model into `folder` and return the folder. `form` is one of `FORMS`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if form == "two files":
        files = {"__model__.nb": _naive_program(description), "param.nb": _list(_naive_parameter, weights.items())}
    elif form == "file per weight":
        files = {f"{name}.nb": _naive_parameter((name, array)) for name, array in weights.items()}
        files["__model__.nb"] = _naive_program(description)
    else:
        files = {"model.nb": encode(description, weights, form)}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def encode(description, weights, meta_version):
    if meta_version == 0:
        program, parameters = _naive_program(description), _list(_naive_parameter, weights.items())
    else:
        program = flatten(_flat_program(description))
        tables = [_flat_parameter(name, array) for name, array in weights.items()]
        parameters = flatten({0: tables}) if meta_version == 1 else _stream([flatten(table) for table in tables])
    return header(meta_version, program) + program + parameters


def header(meta_version, program):
    return struct.pack("<H16sQ", meta_version, b"v2.12\0\xfe\x7f", len(program))


def _stream(buffers):
    start = struct.pack("<HHHHI", 0, 0, 6, len(buffers), max(map(len, buffers), default=0))
    return start + b"".join(struct.pack("<II", len(buffer) + 4, 4) + buffer for buffer in buffers)


def flatten(table):
    """A flatbuffer. A table is {slot: value}, a scalar is (code, number), and an object used twice is stored once."""
    builder, built = flatbuffers.Builder(), {}
    scalars = {"i": builder.PrependInt32Slot, "q": builder.PrependInt64Slot, "f": builder.PrependFloat32Slot}
    scalars |= {"?": builder.PrependBoolSlot, "B": builder.PrependUint8Slot}

    def build(value):
        if id(value) not in built:
            built[id(value)] = build_anew(value)
        return built[id(value)]

    def build_anew(value):
        if isinstance(value, bytes):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            items = [build(item) for item in value]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        children = {slot: build(child) for slot, child in value.items() if not isinstance(child, tuple)}
        builder.StartObject(max(value, default=0) + 1)
        for slot, child in value.items():
            if slot in children:
                builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
            else:
                scalars[child[0]](slot, child[1], 0)
        return builder.EndObject()

    builder.Finish(build(table))
    return bytes(builder.Output())


def _flat_program(description):
    def variable(stored):
        type = {0: ("i", stored["type"]["kind"])}
        for slot, key in ((2, "dense"), (3, "array")):
            if dense := stored["type"].get(key):
                tensor = {0: ("i", dense["tensor"]["dtype"]), 1: np.array(dense["tensor"]["shape"], np.int64)}
                type[slot] = {0: tensor, 1: ("i", dense["levels"])}
        return {0: stored["name"], 1: type, 2: ("?", stored["persistable"])}

    def attribute(stored):
        table = {0: stored["name"], 1: ("i", stored["type"])}
        for slot, (field, code) in enumerate(_VALUES.items(), start=2):
            if field in stored:
                value = stored[field]
                table[slot] = value if not code else np.array(value, code) if field.endswith("s") else (code, value)
        return table

    def operation(stored):
        inputs, outputs = ([{0: s["name"], 1: s["variables"]} for s in stored[key]] for key in ("inputs", "outputs"))
        return {0: stored["type"], 1: inputs, 2: outputs, 3: list(map(attribute, stored["attributes"]))}

    def block(stored):
        variables, operations = list(map(variable, stored["variables"])), list(map(operation, stored["operations"]))
        return {0: ("i", stored["index"]), 1: ("i", stored["parent"]), 2: variables, 3: operations}

    return {0: list(map(block, description["blocks"])), 1: {0: ("q", description["version"]["number"])}}


def _flat_parameter(name, array):
    dtype = ("i", DTYPE_NUMBERS[array.dtype.name])
    tensor = {2: np.array(array.shape, np.int64), 3: dtype, 4: np.frombuffer(array.tobytes(), np.uint8)}
    return {1: name.encode(), 2: ("B", 1), 3: tensor}


def _text(data):
    return struct.pack("<Q", len(data)) + data


def _list(encode_item, items):
    return struct.pack("<Q", len(items)) + b"".join(map(encode_item, items))


def _naive_tensor(dtype=0, shape=()):
    return struct.pack(f"<iQ{len(shape)}q", _NAIVE_ENUMS.get(dtype, dtype), len(shape), *shape)


def _naive_parameter(item):
    name, array = item
    tensor = _naive_tensor(DTYPE_NUMBERS[array.dtype.name], array.shape)
    return _text(name.encode()) + struct.pack("<IQQI", 0, 0, 0, 0) + tensor + _text(array.tobytes())


def _naive_program(description):
    def dense(stored):
        return _naive_tensor(**stored.get("tensor", {})) + struct.pack("<i", stored.get("levels", 0))

    def variable(stored):
        type = stored["type"]
        tensors = _naive_tensor() + dense(type.get("dense", {})) + dense(type.get("array", {}))
        kind = struct.pack("<i", _NAIVE_ENUMS[type["kind"]])
        return _text(stored["name"]) + kind + tensors + struct.pack("<QQ?", 0, 0, stored["persistable"])

    def attribute(stored):
        content = _text(stored["name"]) + struct.pack("<i", stored["type"])
        for field, code in _VALUES.items():
            one = struct.Struct("<" + code).pack if code else _text
            if field.endswith("s"):
                content += _list(one, stored.get(field, []))
            else:
                content += one(stored.get(field, 0 if code else b""))
        return content

    def slot(stored):
        return _text(stored["name"]) + _list(_text, stored["variables"])

    def operation(stored):
        slots = _list(slot, stored["inputs"]) + _list(slot, stored["outputs"])
        return _text(stored["type"]) + slots + _list(attribute, stored["attributes"]) + b"\0"

    def block(stored):
        lists = _list(variable, stored["variables"]) + _list(operation, stored["operations"])
        return struct.pack("<ii", stored["index"], stored["parent"]) + lists + struct.pack("<i", -1)

    return _list(block, description["blocks"]) + struct.pack("<q", description["version"]["number"])
