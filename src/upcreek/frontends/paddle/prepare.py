"""From a Program as stored to one of ordinary Paddle operations on float weights."""

from __future__ import annotations

from dataclasses import replace

from upcreek.errors import ModelError
from upcreek.formats.paddle.program import Block, Operation, Program, Weights
from upcreek.frontends.paddle import lite, quantized_weights


def prepare(program: Program) -> Program:
    """A program that definitions can lower. Whatever is not understood stays as it is, to be refused.

    The original is left alone, and preparing twice changes nothing more.
    """
    if program.format == "PIR":
        return program
    weights = dict(program.weights)
    program = replace(program, block=_prepare_block(program, program.block, weights), weights=weights)
    return lite.widen_inputs(program) if program.format == "Lite" else program


def _prepare_block(program: Program, block: Block, weights: Weights) -> Block:
    operations = []
    for stored in block.operations:
        attributes = {
            name: _prepare_block(program, item, weights) if isinstance(item, Block) else item
            for name, item in stored.attributes.items()
        }
        operation = Operation(stored.type, dict(stored.inputs), dict(stored.outputs), attributes)
        try:
            quantized_weights.restore(operation, weights)
            operations += lite.expand(operation, weights) if program.format == "Lite" else [operation]
        except ModelError as error:
            raise ModelError(f"{program.path}: {operation.type}: {error}") from None
    return replace(block, operations=operations)
