"""Teach upcreek an operator that it lacks, with a NumPy function:

    @upcreek.extend.operator("custom_leaky_relu")
    def leaky_relu(x, *, alpha=0.01):
        return np.where(x > 0, x, alpha * x)

Models that are loaded afterwards may use it. Those loaded before keep the definitions that they had.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from upcreek.errors import InputError

__all__ = ["operator"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def operator(
    name: str,
    *,
    inputs: Sequence[str] = ("X",),
    outputs: Sequence[str] = ("Out",),
    shape: Callable[..., Any] | None = None,
    dtype: Any = None,
) -> Callable[[_Function], _Function]:
    """Register a NumPy function as the operator `name` of every format, in the place of any earlier definition.

    The function takes a read-only array for each input, and the attributes as keyword-only parameters. It returns
    an array, or a tuple with one for each output.

    Args:
        name: What the model calls the operator, without PIR's prefix `custom_op.`.
        inputs: The names of its inputs, in order. One that ends in "@VECTOR" arrives as a list of arrays.
        outputs: The names of its outputs, in order.
        shape: Takes the same arguments with shapes for arrays, and gives the output's shape, or a list with one for
            each output. None is a size that depends on data. By default outputs have the shape and the offsets of
            the first input.
        dtype: The element type of the outputs, or a list with one for each. By default, that of the first input.
    """

    if callable(name):
        raise InputError("give the operator's name, as in @upcreek.extend.operator('custom_relu')")

    def register(function: _Function) -> _Function:
        # Not at the top, since they would add to the time of every `import upcreek`.
        from upcreek.frontends.paddle import registry
        from upcreek.frontends.paddle.custom import CustomOperator

        registry.custom.update(registry.keyed(CustomOperator(name, function, inputs, outputs, shape, dtype).define()))
        return function

    return register
