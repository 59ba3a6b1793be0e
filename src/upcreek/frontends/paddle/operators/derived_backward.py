"""Backward operators that keep their forward operator's inputs and attributes. `backward.py` has the others.

Each lowers the forward operator again, and applies the gradients of the core operators that it gives. That
suits only those whose gradient, where there is no derivative, is the one that Paddle chooses.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from upcreek.errors import UnsupportedError
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import Definition, definition_in, operator
from upcreek.ir import Node, Value
from upcreek.ops import Builder, Reshape
from upcreek.ops.pull_back import Cotangents, pull_back

_DERIVED = {
    "activations": {
        "elu": "elu_grad(x, Out, dy)",
        "gelu": "gelu_grad(x, dy)",
        "hard_swish": "hardswish_grad(x, dy)",
        "mish": "mish_grad(x, dy)",
        "silu": "silu_grad(x, Out, dy)",
        "softplus": "softplus_grad(x, dy)",
        "swish": "swish_grad(x, dy)",
    },
    "arithmetic": {
        "elementwise_pow": "elementwise_pow_grad(x, y, dy)",
        "pow": "pow_grad(x, dy)",
    },
    "convolution": {"conv2d": "conv2d_grad(x, filter, dy)"},
    "functions": {name: f"{name}_grad(x, dy)" for name in ("abs", "atan", "cosh", "erf", "log1p", "sinh", "tan")},
    "gathering": {"gather": "gather_grad(x, index, dy, axis)"},
    "joining": {"concat": "concat_grad(parts, dy, axis)", "stack": "stack_grad(parts, dy)"},
    "logic": {"where": "where_grad(condition, x, y, dy)"},
    "pooling": {"pool2d": "pool2d_grad(x, Out, dy, kernel_size)"},
    "repeating": {"expand_v2": "expand_grad(x, dy, shape)", "tile": "tile_grad(x, dy, repeat_times)"},
    "scans": {"cumsum": "cumsum_grad(x, dy, axis)"},
    "slicing": {"slice": "slice_grad(x, dy, starts, ends)"},
}
"""By the module that defines the forward operator: its ProgramDesc name, and the backward operator's PIR spelling."""


def _define(name: str, pir: str, forward: Definition) -> None:
    builder, *declared = inspect.signature(forward.function).parameters.values()
    inputs = [parameter for parameter in forward.parameters.values() if parameter.is_input]
    varied = [parameter for parameter in inputs if parameter.name not in ("condition", "index")]
    outputs = [f"{parameter.sources[0]}@GRAD" for parameter in varied]

    def definition(g: Lowering, dy: Tensor, **arguments: Any) -> tuple[Any, ...]:
        slots = [str(position) for position in range(len(outputs))] if g.is_pir else outputs
        wanted = [parameter.name for parameter, slot in zip(varied, slots) if slot in g.operation.outputs]
        cotangents = _cotangents(g, forward, arguments, [each for each in wanted if arguments.get(each)], dy)
        return tuple(cotangents.get(parameter.name) for parameter in varied)

    cotangent = inspect.Parameter("dy", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    definition.__signature__ = inspect.Signature([builder, cotangent, *declared])  # type: ignore[attr-defined]
    definition.__annotations__ = {"dy": Tensor} | {item.name: item.annotation for item in forward.parameters.values()}
    definition.__name__, definition.__doc__ = f"{name}_grad", f"The cotangents of the inputs of `{name}`."
    operator(
        f"{name}_grad",
        inputs=[f"{forward.outputs[0]}@GRAD", *forward.inputs],
        outputs=outputs,
        pir=pir,
        aliases=forward.aliases,
        ignores=" ".join(["Out", *sorted(forward.ignores)]),
    )(definition)


def _cotangents(
    g: Lowering, forward: Definition, arguments: dict[str, Any], wanted: Sequence[str], dy: Tensor
) -> dict[str, Tensor | list[Tensor]]:
    """For each `wanted` argument, its cotangent or a list of them."""
    originals: dict[Value, Value] = {}

    def separate(item: Any) -> Any:
        """A value of its own, so that a constant is not folded away and an operand given twice counts as two."""
        if isinstance(item, list):
            return [separate(part) for part in item]
        if isinstance(item, Sequences):
            return Sequences(separate(item.data), item.offsets)
        originals[source := Value(*item.type)] = item
        return source

    start, origins = len(g.nodes), g.origins
    result = forward.function(g, **arguments | {name: separate(arguments[name]) for name in wanted})
    y = result[0] if isinstance(result, tuple) else result
    seeds = [(y.data if isinstance(y, Sequences) else y, dy)]
    found = iter(pull_back(g, g.nodes[start:], list(originals), seeds, _through_operator))
    # The sources get their producers last, or the builder might look through them to the originals.
    g.nodes[start:start] = [
        Node(Reshape(item.shape), (item,), (source,), origins) for source, item in originals.items()
    ]
    g.origins = origins
    return {
        name: [next(found) for _ in arguments[name]] if isinstance(arguments[name], list) else next(found)
        for name in wanted
    }


def _through_operator(g: Builder, node: Node, cotangents: Cotangents, active: set[Value]) -> Cotangents:
    if any(value.dtype.kind == "c" for value in (*node.inputs, *node.outputs)):
        raise UnsupportedError("it has no gradient for complex numbers")
    return node.op.gradient(g, node, *cotangents)


for _family, _spellings in _DERIVED.items():
    for _name, _pir in _spellings.items():
        _define(_name, _pir, definition_in(_family, _name))
