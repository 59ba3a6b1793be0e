"""ProgramDesc, the protobuf graph of Paddle 1 and 2: `__model__` and `*.pdmodel`."""

from __future__ import annotations

from pathlib import Path

from upcreek.formats.paddle import protos
from upcreek.formats.paddle.description import text, to_program
from upcreek.formats.paddle.program import Program, Variable, Version

# For each release, an operator and the version of it that no earlier release lists.
_FIRST_LISTED = {
    (3, 0, 0): ("assign_value", 1),
    (2, 5, 0): ("set_value", 4),
    (2, 4, 0): ("auc", 1),
    (2, 3, 0): ("expand_as_v2", 1),
}


def read_graph(data: bytes, path: Path) -> tuple[Program, dict[str, Variable]]:
    """The program, and the declarations of the weights that it needs."""
    description = protos.parse_program(data)
    program, saved = to_program(description, path, "ProgramDesc")
    versions = {text(pair.name): pair.version.number for pair in description.operator_versions.pairs}
    if versions and not any(program.writer):
        program.writer = _development_release(versions)
    return program, saved


def _development_release(versions: dict[str, int]) -> Version:
    """Development builds name no release, but from Paddle 2 on they list the versions of the operators they know."""
    return next(
        (release for release, (name, least) in _FIRST_LISTED.items() if versions.get(name, 0) >= least), (2, 0, 0)
    )
