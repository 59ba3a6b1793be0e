"""Where a pass or a kernel may round differently from Paddle, which rounds after every operator.

Models rely on that rounding: `floor(x / 41 * 41)` is whole again, and `a * a - b * b` is zero where `a == b`. No model
can rely on the last bit of a layer with learned weights, because that depends on the order of its sum. So arithmetic is
reassociated, or contracted into an FMA, only on what such a layer gives.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek.ir import Array, Node, Value
from upcreek.ops import Concat, Elementwise, Expand, MatMul, Normalize, Reduce, Reshape, Slice, Transpose
from upcreek.ops.linear import Convolution

_DISCONTINUOUS = frozenset(["floor", "round", "cast", "less", "less_equal", "equal", "remainder"])
"""The last bit of an argument can change their result by a whole unit."""
_BOUNDED_DOMAIN = frozenset(["sqrt", "log", "log1p", "power", "asin", "acos", "acosh", "atanh"])
"""The last bit of an argument can make their result NaN."""

_INHERIT_ROUNDING = (Elementwise, Reduce, Reshape, Transpose, Slice, Concat, Expand)
_MAX_SEARCHED_NODES = 32
_SAMPLED_WEIGHTS = 1024


def are_learned(weights: Array) -> bool:
    """Whether a sum with these weights rounds. With round ones, such as -1, 2 and 0.25, it may be exact."""
    if weights.dtype.kind != "f":
        return False
    # A sample settles it for nearly all learned weights, without a pass over them.
    return any(np.modf(np.modf(part)[0] * 256)[0].any() for part in (weights.flat[:_SAMPLED_WEIGHTS], weights))


def is_approximate(value: Value) -> bool:
    """Whether a value comes from a layer whose last bit depends on the order of its sum."""
    pending = [value]
    for _ in range(_MAX_SEARCHED_NODES):
        if not pending:
            break
        if (node := pending.pop(0).producer) is None:
            continue
        if isinstance(node.op, Convolution | MatMul):
            if (weights := node.inputs[1].constant) is None or are_learned(weights):
                return True
        elif isinstance(node.op, Normalize):
            return True
        elif isinstance(node.op, _INHERIT_ROUNDING) and node.op.name not in _DISCONTINUOUS:
            pending += [x for x in node.inputs if x.producer]
    return False


def contractible(group: Sequence[Node]) -> set[Node]:
    """The nodes of a fused group that may form FMAs: each `x * a + b` of constants and an approximate `x`.

    That covers a batch norm after an activation, and the slope of a hard swish. A product of two tensors is always
    rounded, since an equal one may be subtracted from it.
    """
    if any(node.op.name in _DISCONTINUOUS or node.op.name in _BOUNDED_DOMAIN for node in group):
        return set()
    found = set()
    for node in group:
        scaled = _beside_constant(node, "add")
        if scaled and (product := scaled.producer) and product in group:
            x = _beside_constant(product, "multiply")
            if x and is_approximate(x):
                found |= {product, node}
    return found


def _beside_constant(node: Node, function: str) -> Value | None:
    if node.op != Elementwise(function):
        return None
    computed = [x for x in node.inputs if x.constant is None]
    return computed[0] if len(computed) == 1 else None
