"""Which variables operations read and assign, through the blocks that they hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from upcreek.formats.paddle.program import Block, Operation, Program, Reference

# The operand that each of these PIR operators overwrites with its first result. Programs go on reading the operand.
_OVERWRITES = {
    "assign_out_": "1",
    **dict.fromkeys(("array_write_", "array_pop", "assign_array_", "assign_value_", "full_", "increment_"), "0"),
    **dict.fromkeys(("set_value_", "set_value_with_tensor_", "index_put_"), "0"),
}


def assigned(operations: Iterable[Operation]) -> list[str]:
    """The variables that the operations may assign."""
    names: list[str] = []
    for operation in operations:
        names += [
            *_overwritten(operation),
            *(name for block in operation.blocks for name in assigned(block.operations)),
        ]
    return list(dict.fromkeys(names))


def follow(operations: Iterable[Operation]) -> tuple[set[str], set[str]]:
    """The variables whose present content the operations may read, and those that they are sure to replace."""
    read: set[str] = set()
    replaced: set[str] = set()
    for operation in operations:
        read.update(name for name in _read(operation) if name not in replaced)
        replaced.update(_overwritten(operation))
    return read, replaced


def _read(operation: Operation) -> Iterator[str]:
    blocks = operation.blocks
    for slot, names in operation.inputs.items():
        # ProgramDesc also lists, loosely, what a block uses. The block itself says it exactly.
        if not (blocks and slot in ("X", "Input")):
            yield from names
    for value in operation.attributes.values():
        if isinstance(value, Reference):
            yield from value.names
    for block in blocks:
        yield from read_by(block)
    if operation.type == "write_to_array":
        yield from operation.outputs.get("Out", ())


def read_by(block: Block) -> set[str]:
    """The variables whose content on entry a block may read or yield."""
    read, replaced = follow(block.operations)
    return read | (set(block.results) - replaced)


def _overwritten(operation: Operation) -> Iterator[str]:
    inputs = set(operation.input_names)
    for slot, names in operation.outputs.items():
        if slot == "Out" and operation.blocks:
            continue
        # A statistic that only training moves, such as batch_norm's MeanOut, stays the constant that it was.
        yield from (name for name in names if slot in ("Out", "0") or name not in inputs)


def name_in_place_results(program: Program) -> Program:
    """A PIR program in which an operator that works in place assigns its operand, as it would in ProgramDesc."""
    if program.format != "PIR" or not any(operation.type in _OVERWRITES for operation in program.block.walk()):
        return program
    aliases: dict[str, str] = {}

    def current(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(aliases.get(name, name) for name in names)

    def rename(block: Block) -> Block:
        operations = []
        for operation in block.operations:
            inputs = {slot: current(names) for slot, names in operation.inputs.items()}
            outputs = dict(operation.outputs)
            if (slot := _OVERWRITES.get(operation.type, "")) in inputs and "0" in outputs:
                aliases.update(zip(outputs["0"], inputs[slot]))
                outputs["0"] = inputs.pop(slot) if operation.type == "assign_out_" else inputs[slot]
            attributes = {key: rename(v) if isinstance(v, Block) else v for key, v in operation.attributes.items()}
            operations.append(Operation(operation.type, inputs, outputs, attributes))
        return replace(block, operations=operations, results=current(block.results))

    block = rename(program.block)
    outputs = [(name, replace(item, name=aliases.get(item.name, item.name))) for name, item in program.outputs]
    return replace(program, block=block, outputs=outputs)
