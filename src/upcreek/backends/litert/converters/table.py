"""The converter table of `litert`. Both stages are rules of `passes.rewrite`, which may emit LiteRT's operators."""

from __future__ import annotations

import numpy as np

from upcreek.backends.registry import ConverterTable
from upcreek.errors import UnsupportedError
from upcreek.ir import Node, Op, Value
from upcreek.ops import Cast, Check, Sizes

_DTYPES = ("float32", "int32", "int64", "bool")


def _unsupported_dtype(node: Node) -> str | None:
    casts_image = isinstance(node.op, Cast) and node.inputs[0].dtype == np.uint8
    for value in node.outputs if casts_image else (*node.inputs, *node.outputs):
        if value.dtype.name not in _DTYPES:
            return f"it does not compute in {value.dtype}"
    return None


TABLE = ConverterTable(__package__, unless=[_unsupported_dtype], unconverted=[Sizes, Check])
converts, rewrites = TABLE.converts, TABLE.rewrites


def needs(condition: bool, reason: str) -> None:
    """Decline the node that is being converted, unless the condition holds."""
    if not condition:
        raise UnsupportedError(reason)


def needs_rank(op: Op, x: Value, most: int) -> None:
    needs(x.rank <= most, f"its {op.name} takes up to {most} axes, not {x.rank}")
