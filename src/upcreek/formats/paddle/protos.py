"""The protobuf messages of ProgramDesc, with only the fields that inference needs.

They are built at run time in a private pool, so they neither clash with real Paddle's nor pin a protobuf release.
Enums are read as integers and text as bytes, so that the parser drops no value that it does not know.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from upcreek.errors import ModelError

# Each field has a number and a type. A star marks a repeated field.
_MESSAGES = {
    "Program": {"blocks": (1, "*Block"), "version": (4, "Version"), "operator_versions": (5, "OperatorVersions")},
    "Version": {"number": (1, "int64")},
    "OperatorVersions": {"pairs": (1, "*OperatorVersion")},
    "OperatorVersion": {"name": (1, "bytes"), "version": (2, "Version")},
    "Block": {"index": (1, "int32"), "parent": (2, "int32"), "variables": (3, "*Variable"), "operations": (4, "*Op")},
    "Variable": {"name": (1, "bytes"), "type": (2, "Type"), "persistable": (3, "bool")},
    "Type": {"kind": (1, "int32"), "dense": (3, "Dense"), "array": (4, "Dense")},
    "Dense": {"tensor": (1, "Tensor"), "levels": (2, "int32")},
    "Tensor": {"dtype": (1, "int32"), "shape": (2, "*int64")},
    "Op": {"inputs": (1, "*Slot"), "outputs": (2, "*Slot"), "type": (3, "bytes"), "attributes": (4, "*Attribute")},
    "Slot": {"name": (1, "bytes"), "variables": (2, "*bytes")},
    "Attribute": {
        "name": (1, "bytes"),
        "type": (2, "int32"),
        "int": (3, "int32"),
        "float": (4, "float"),
        "string": (5, "bytes"),
        "ints": (6, "*int32"),
        "floats": (7, "*float"),
        "strings": (8, "*bytes"),
        "bool": (10, "bool"),
        "bools": (11, "*bool"),
        "block": (12, "int32"),
        "long": (13, "int64"),
        "blocks": (14, "*int32"),
        "longs": (15, "*int64"),
        "doubles": (16, "*double"),
        "variable": (17, "bytes"),
        "variables": (18, "*bytes"),
        "double": (19, "double"),
        "scalar": (20, "Scalar"),
        "scalars": (21, "*Scalar"),
    },
    "Scalar": {
        "type": (1, "int32"),
        "bool": (2, "bool"),
        "long": (3, "int64"),
        "double": (4, "double"),
        "complex": (5, "Complex"),
    },
    "Complex": {"real": (1, "double"), "imaginary": (2, "double")},
}


@cache
def message_classes() -> dict[str, Any]:
    return build_messages(_MESSAGES)


def build_messages(messages: Mapping[str, Mapping[str, tuple[int, str]]]) -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field_proto = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="upcreek.proto", syntax="proto2")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for name, (number, spelling) in fields.items():
            label = field_proto.LABEL_REPEATED if spelling.startswith("*") else field_proto.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            element = spelling.removeprefix("*")
            if element in messages:
                field.type, field.type_name = field_proto.TYPE_MESSAGE, f".{element}"
            else:
                field.type = getattr(field_proto, f"TYPE_{element.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


def parse_program(data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return message_classes()["Program"].FromString(data)
    except DecodeError:
        raise ModelError("truncated or damaged: it cannot be parsed; download or export the model again") from None
