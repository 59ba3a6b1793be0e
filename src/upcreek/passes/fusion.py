"""The machine pass that groups elementwise operators, with each other and with the operator that feeds them.

A bias, an activation and a residual after a convolution become one `Fused` node, whose expression is the
convolution's post-ops: its kernel applies them to each tile of results before writing it, so no intermediate tensor is
stored. On `cpu`, a GEMM's tile first goes from its registers to a small buffer in L1.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from upcreek.ir import Array, DType, Graph, Node, Op, Require, Symbol, Type, Value, same
from upcreek.ir.builder import compute
from upcreek.ops import Cast, Elementwise
from upcreek.ops.elementwise import FUNCTIONS, broadcast_shape
from upcreek.passes.rounding import contractible

_MAX_OPERATIONS = 48
_MAX_OPERANDS = 12
_LARGEST_LITERAL = 256
"""It covers the bounds of 8-bit quantisation. Some limit is needed, since every large float is a whole number."""


class ScalarOp(NamedTuple):
    """One operation of a scalar expression.

    `function` is "operand", which reads the operand whose index is `number`; "literal", which is `number` itself; or
    "cast" or an elementwise function, whose `arguments` are the indices of earlier operations. A multiplication and
    an addition may be contracted into an FMA, which rounds once, only if both are `contractible`.
    """

    function: str
    dtype: DType
    arguments: tuple[int, ...] = ()
    number: float = 0
    contractible: bool = False


@dataclass(frozen=True)
class ScalarExpression:
    """What is computed for each element, in SSA form. The result is that of the last operation."""

    operations: tuple[ScalarOp, ...]

    @staticmethod
    def identity(dtype: DType) -> ScalarExpression:
        return ScalarExpression((ScalarOp("operand", dtype),))

    @property
    def dtype(self) -> DType:
        return self.operations[-1].dtype

    @property
    def functions(self) -> list[str]:
        return [operation.function for operation in self.operations if operation.arguments]

    def compute(self, operands: Sequence[Array]) -> Array:
        results: list[Array] = []
        for function, dtype, arguments, number, _ in self.operations:
            if function == "operand":
                result = operands[int(number)]
            elif function in ("literal", "cast"):
                result = results[arguments[0]] if arguments else np.asarray(number)
            else:
                result = FUNCTIONS[function].compute(*(results[index] for index in arguments))
            results.append(np.asarray(result).astype(dtype))
        return results[-1]

    def __repr__(self) -> str:
        names = [
            f"${operation.number}" if operation.function == "operand" else str(operation.number)
            for operation in self.operations
        ]
        parts: list[str] = []
        for index, operation in enumerate(self.operations):
            if operation.arguments:
                names[index] = f"t{len(parts)}"
                parts.append(f"{names[index]}={operation.function}({', '.join(names[i] for i in operation.arguments)})")
        return f"<{' '.join(parts) or names[-1]}>"


@dataclass(frozen=True)
class Fused(Op):
    """A scalar expression of its inputs, alone or as the post-ops of an `anchor`, such as a convolution.

    The first `arity` inputs go to the anchor, whose result is operand 0.
    """

    expression: ScalarExpression
    anchor: Op | None = None
    arity: int = 0

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return self.anchor.symbols if self.anchor else frozenset()

    def infer(self, require: Require, *inputs: Value) -> Type:
        shapes = [value.shape for value in inputs[self.arity :] if value.rank]
        if self.anchor:
            first = self.anchor.infer(require, *inputs[: self.arity])
            assert isinstance(first, Type)
            shapes.insert(0, first.shape)
        return Type(self.expression.dtype, broadcast_shape(require, shapes))

    def compute(self, *inputs: Array) -> Array:
        first = compute(self.anchor, inputs[: self.arity], [Type(inputs[0].dtype, ())]) if self.anchor else []
        return self.expression.compute([*first, *inputs[self.arity :]])


def anchor(node: Node) -> Op | None:
    """A node's operator without its post-ops, or None if it is only a scalar expression."""
    return node.op.anchor if isinstance(node.op, Fused) else node.op


def fuse(graph: Graph, takes_epilogue: Callable[[Node], bool]) -> Graph:
    """Replace, in place, every elementwise node by a `Fused` one. Nothing is computed twice."""
    users: dict[Value, set[Node | None]] = defaultdict(set)
    for node in graph.nodes:
        for value in node.inputs:
            users[value].add(node)
        for region in node.op.regions:
            fuse(region, takes_epilogue)
    for value in graph.outputs:
        users[value].add(None)
    positions = {node: position for position, node in enumerate(graph.nodes)}
    absorbed: set[Node] = set()
    nodes = []
    for node in reversed(graph.nodes):
        if node in absorbed:
            continue
        if _is_elementwise(node):
            group, anchor_node = _grow(node, users, positions, takes_epilogue)
            absorbed.update(group, [anchor_node] if anchor_node else [])
            node = _fused(group, anchor_node)
        nodes.append(node)
    graph.nodes = nodes[::-1]
    return graph


def _is_elementwise(node: Node) -> bool:
    return isinstance(node.op, Elementwise | Cast)


def _grow(
    root: Node, users: dict[Value, set[Node | None]], positions: dict[Node, int], takes_epilogue: Callable[[Node], bool]
) -> tuple[list[Node], Node | None]:
    """Absorb producers, latest first, that only the group uses and that are not broadcast."""
    group, operands, anchor_node = [root], set(root.inputs), None
    frontier = {value.producer for value in root.inputs if value.producer in positions}
    while frontier:
        node = max(filter(None, frontier), key=positions.__getitem__)
        frontier.remove(node)
        if len(node.outputs) != 1 or not users[node.output] <= set(group) or _is_broadcast(node.output, root.output):
            continue
        if _is_elementwise(node) and len(group) < _MAX_OPERATIONS and len(operands) < _MAX_OPERANDS:
            group.append(node)
            operands = (operands - {node.output}).union(node.inputs)
            frontier.update(value.producer for value in node.inputs if value.producer in positions)
        elif anchor_node is None and takes_epilogue(node) and node.output.dtype == root.output.dtype:
            anchor_node = node
    return group[::-1], anchor_node


def _is_broadcast(value: Value, result: Value) -> bool:
    return value.rank != result.rank or any(same(a, 1) != same(b, 1) for a, b in zip(value.shape, result.shape))


def _is_literal(constant: Array, function: str) -> bool:
    """Whether a constant argument of a function is compiled into the kernel, instead of being an operand.

    Kernels are cached on disk, where the weights of a model given in memory must not go. So a float that may have been
    learned, such as a slope or a quantisation scale, is an operand, and only round numbers are literals.
    """
    if constant.ndim or constant.dtype.kind != "f":
        return not constant.ndim
    if function in ("add", "multiply"):
        return False  # scales and shifts differ from layer to layer: as operands, they let the layers share a kernel
    number = constant.item()
    return not math.isfinite(number) or (abs(number) <= _LARGEST_LITERAL and (2 * number).is_integer())


def _fused(group: Sequence[Node], anchor_node: Node | None) -> Node:
    operations: list[ScalarOp] = []
    operands = [anchor_node.output] if anchor_node else []
    indices: dict[Value, int] = {}

    def index_of(value: Value, function: str) -> int:
        if value.constant is not None and _is_literal(value.constant, function):
            operations.append(ScalarOp("literal", value.dtype, number=value.constant.item()))
            return len(operations) - 1
        if value not in indices:
            if value not in operands:
                operands.append(value)
            indices[value] = len(operations)
            operations.append(ScalarOp("operand", value.dtype, number=operands.index(value)))
        return indices[value]

    may_contract = contractible(group)
    for node in group:
        arguments = tuple(index_of(value, node.op.name) for value in node.inputs)
        indices[node.output] = len(operations)
        operations.append(ScalarOp(node.op.name, node.output.dtype, arguments, contractible=node in may_contract))
    origins = tuple(
        dict.fromkeys(name for node in ([anchor_node, *group] if anchor_node else group) for name in node.origins)
    )
    if anchor_node is None:
        return Node(Fused(ScalarExpression(tuple(operations))), tuple(operands), group[-1].outputs, origins)
    op = Fused(ScalarExpression(tuple(operations)), anchor_node.op, len(anchor_node.inputs))
    return Node(op, (*anchor_node.inputs, *operands[1:]), group[-1].outputs, origins)
