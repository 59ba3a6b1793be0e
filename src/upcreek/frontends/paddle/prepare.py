"""From a Program as stored to one of ordinary Paddle operations on float weights."""

from __future__ import annotations

from dataclasses import replace

from upcreek.errors import ModelError
from upcreek.formats.paddle.program import Block, Operation, Program
from upcreek.frontends.paddle import lite, quantized_weights


def prepare(program: Program) -> Program:
    """A program that definitions can lower. Whatever is not understood stays as it is, to be refused.

    The original is left alone, and preparing twice changes nothing more.
    """
    if program.format == "PIR":
        return program
    weights = dict(program.weights)

    def rewrite(operation: Operation) -> list[Operation]:
        attributes = {
            name: copy(item) if isinstance(item, Block) else item for name, item in operation.attributes.items()
        }
        operation = Operation(operation.type, dict(operation.inputs), dict(operation.outputs), attributes)
        try:
            quantized_weights.restore(operation, weights)
            return lite.expand(operation, weights) if program.format == "Lite" else [operation]
        except ModelError as error:
            raise ModelError(f"{program.path}: {operation.type}: {error}") from None

    def copy(block: Block) -> Block:
        return replace(block, operations=[step for operation in block.operations for step in rewrite(operation)])

    program = replace(program, block=copy(program.block), weights=weights)
    return lite.widen_inputs(program) if program.format == "Lite" else program
