"""Write small ProgramDesc models.

folder = write_model(
    tmp_path,
    [op("elementwise_add", {"X": "x", "Y": "bias"}, {"Out": "y"}, axis=-1)],
    inputs={"x": declare([-1, 3])},
    outputs=["y"],
    weights={"bias": np.ones(3, np.float32)},
)
"""

import struct
from pathlib import Path

import numpy as np

from upcreek.formats.paddle.description import ATTRIBUTE_FIELDS
from upcreek.formats.paddle.program import Block, Operation, Reference, Variable
from upcreek.formats.paddle.protos import message_classes

DTYPE_NUMBERS = {
    "bool": 0,
    "int16": 1,
    "int32": 2,
    "int64": 3,
    "float16": 4,
    "float32": 5,
    "float64": 6,
    "uint8": 20,
    "int8": 21,
    "complex64": 23,
    "complex128": 24,
}
_KINDS = {"tensor": 7, "tensor_array": 13, "other": 11}


def op(type, inputs=None, outputs=None, /, **attributes):
    """An operation. A slot is a name or a list of names; `sub_block=Block([op(...)])` nests a block."""

    def slots(given):
        return {slot: (names,) if isinstance(names, str) else tuple(names) for slot, names in (given or {}).items()}

    return Operation(type, slots(inputs), slots(outputs), attributes)


def declare(shape, dtype="float32", levels=0, kind="tensor"):
    """The type of a variable. An unknown size is -1 or None."""
    return Variable("", kind, np.dtype(dtype), tuple(shape), levels)


def write_model(folder, operations, inputs, outputs, weights=None, *, combined=True, **options):
    """Write a model into `folder` and return the folder. `options` are those of `describe`."""
    folder, weights = Path(folder), weights or {}
    folder.mkdir(parents=True, exist_ok=True)
    graph = encode_graph(describe(operations, inputs, outputs, weights, **options))
    (folder / ("inference.pdmodel" if combined else "__model__")).write_bytes(graph)
    if not combined:
        for name, array in weights.items():
            (folder / name).write_bytes(encode_weights({name: array}))
    elif weights:
        (folder / "inference.pdiparams").write_bytes(encode_weights(weights))
    return folder


def describe(operations, inputs, outputs, weights=None, *, variables=None, writer=(2, 6, 2), operator_versions=None):
    """A program description as nested dictionaries, which a test may damage before it is encoded.

    `inputs` and `variables` (for temporaries, which need no declaration) map names to what `declare` gives.
    """
    feeds = [op("feed", {"X": "feed"}, {"Out": name}, col=column) for column, name in enumerate(inputs)]
    fetches = [op("fetch", {"X": name}, {"Out": "fetch"}, col=column) for column, name in enumerate(outputs)]
    declared = {**inputs, **(variables or {})}
    for name, array in (weights or {}).items():
        declared[name] = Variable(name, "tensor", array.dtype, array.shape, persistable=True)
    blocks = []
    _add_block(blocks, Block([*feeds, *operations, *fetches], declared), parent=-1)
    for name, kind in ((b"feed", 9), (b"fetch", 10)):
        blocks[0]["variables"].append({"name": name, "type": {"kind": kind}, "persistable": True})
    pairs = [{"name": name.encode(), "version": {"number": n}} for name, n in (operator_versions or {}).items()]
    major, minor, patch = writer
    version = {"number": major * 1_000_000 + minor * 1000 + patch}
    return {"blocks": blocks, "version": version, "operator_versions": {"pairs": pairs}}


def encode_graph(description):
    return message_classes()["Program"](**description).SerializeToString()


def encode_weights(weights):
    return b"".join(
        encode_record(DTYPE_NUMBERS[array.dtype.name], array.shape, array.tobytes())
        for _, array in sorted(weights.items())
    )


def encode_record(dtype, shape, data, offsets=()):
    tensor = message_classes()["Tensor"](dtype=dtype, shape=shape).SerializeToString()
    levels = b"".join(struct.pack(f"<Q{len(level)}Q", 8 * len(level), *level) for level in offsets)
    return struct.pack("<IQ", 0, len(offsets)) + levels + struct.pack("<Ii", 0, len(tensor)) + tensor + data


def _add_block(blocks, block, parent):
    index = len(blocks)
    variables = [_variable(name, variable) for name, variable in block.variables.items()]
    blocks.append({"index": index, "parent": parent, "variables": variables})
    blocks[index]["operations"] = [
        {
            "type": operation.type.encode(),
            "inputs": _slots(operation.inputs),
            "outputs": _slots(operation.outputs),
            "attributes": [_attribute(name, value, blocks, index) for name, value in operation.attributes.items()],
        }
        for operation in block.operations
    ]
    return index


def _variable(name, variable):
    shape = [-1 if size is None else size for size in variable.shape]
    dense = {"tensor": {"dtype": DTYPE_NUMBERS[variable.dtype.name], "shape": shape}, "levels": variable.levels}
    type = {"kind": _KINDS[variable.kind], "array" if variable.kind == "tensor_array" else "dense": dense}
    return {"name": name.encode(), "type": type, "persistable": variable.persistable}


def _slots(slots):
    return [{"name": slot.encode(), "variables": [name.encode() for name in names]} for slot, names in slots.items()]


def _attribute(name, value, blocks, parent):
    if isinstance(value, Block):
        field, value = "block", _add_block(blocks, value, parent)
    elif isinstance(value, Reference):
        names = [name.encode() for name in value.names]
        field, value = ("variable", names[0]) if len(names) == 1 else ("variables", names)
    else:
        array = np.asarray(value)
        field = {"b": "bool", "i": "int", "f": "float", "U": "string"}[array.dtype.kind] if array.size else "int"
        if field == "int" and (array != array.astype(np.int32)).any():
            field = "long"
        value = (np.char.encode(array, "utf-8") if field == "string" else array).tolist()
        field += "s" * array.ndim
    return {"name": name.encode(), "type": ATTRIBUTE_FIELDS.index(field), field: value}
