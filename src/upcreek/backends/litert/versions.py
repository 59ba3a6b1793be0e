"""The version of each operator, by the rules of LiteRT's own converter, for the types and options that we write.

A runtime or a delegate refuses a version that it does not know. With too low a one, it would ignore the newer options.
"""

from __future__ import annotations

from upcreek.backends.litert.operators import Builtin
from upcreek.ir import Node, same

_BY_DTYPE = {
    "int8": {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 4, "DEQUANTIZE": 2},
    "int64": {"ADD": 4, "SUB": 4, "MUL": 5},
    "bool": {"GATHER": 3, "TRANSPOSE": 3, "STRIDED_SLICE": 3, "PAD": 5, "PADV2": 5},
}
_ABOVE_RANK_4 = {"TRANSPOSE": 4, "SLICE": 5, "STRIDED_SLICE": 4, "PAD": 4, "PADV2": 4}
_BROADCASTING_ABOVE_RANK_4 = {"SUB": 3, "DIV": 2, "MAXIMUM": 3, "MINIMUM": 3}


def version_of(node: Node) -> int:
    op, first, last = node.op, node.inputs[0], node.inputs[-1]
    assert isinstance(op, Builtin)
    versions = [_version_for_options(op, node), _BY_DTYPE.get(first.dtype.name, {}).get(op.kind, 1)]
    if first.rank > 4:
        versions.append(_ABOVE_RANK_4.get(op.kind, 1))
    if max(first.rank, last.rank) > 4 and not (first.rank == last.rank and all(map(same, first.shape, last.shape))):
        versions.append(_BROADCASTING_ABOVE_RANK_4.get(op.kind, 1))
    return max(versions)


def _version_for_options(op: Builtin, node: Node) -> int:
    settings = dict(op.settings)
    match op.kind:
        case "BROADCAST_TO":
            return 2
        case "CONV_2D" if not same(node.inputs[0].shape[3], node.inputs[1].shape[3]):  # it has groups
            return 6
        case "DEPTHWISE_CONV_2D" if (settings["dilationHFactor"], settings["dilationWFactor"]) != (1, 1):
            return 2
        case "FULLY_CONNECTED" if settings["keepNumDims"]:
            return 5
        case "RESIZE_BILINEAR" if settings["halfPixelCenters"]:
            return 3
        case "RESIZE_NEAREST_NEIGHBOR" if settings["halfPixelCenters"] or settings["alignCorners"]:
            return 3
        case "TRANSPOSE" if node.inputs[0].rank > 5:
            return 6
        case "TRANSPOSE_CONV":  # it always has a bias
            return 3
    return 1
