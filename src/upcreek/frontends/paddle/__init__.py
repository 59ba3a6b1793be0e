"""Paddle's operators, each defined once, and the lowering of a Program to core operators."""

from upcreek.frontends.paddle.lowering import (
    InputType,
    Lowered,
    Lowering,
    Signature,
    bind_definitions,
    find_unsupported,
    lower,
    require_supported,
)
from upcreek.frontends.paddle.prepare import prepare
from upcreek.frontends.paddle.registry import operator
from upcreek.frontends.paddle.values import Sequences, Tensor

__all__ = [
    "InputType",
    "Lowered",
    "Lowering",
    "Sequences",
    "Signature",
    "Tensor",
    "bind_definitions",
    "find_unsupported",
    "lower",
    "operator",
    "prepare",
    "require_supported",
]
