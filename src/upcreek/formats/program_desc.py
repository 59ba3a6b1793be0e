"""ProgramDesc, the protobuf graph of Paddle 1 and 2: `__model__` and `*.pdmodel`."""

from __future__ import annotations

from pathlib import Path

from upcreek.formats import protos
from upcreek.formats.description import text, to_program
from upcreek.formats.program import Program, Variable


def read_graph(data: bytes, path: Path) -> tuple[Program, dict[str, Variable]]:
    """The program, and the declarations of the weights that it needs."""
    description = protos.parse_program(data)
    program, saved = to_program(description, path, "ProgramDesc")
    program.operator_versions = {text(pair.name): pair.version.number for pair in description.operator_versions.pairs}
    return program, saved
