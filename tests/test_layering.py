"""Imports follow the pipeline of docs/architecture.md, towards `ir`."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src" / "upcreek"
CORE = ["errors", "limits", "ir", "ops"]
FOR_BACK_ENDS = [*CORE, "passes", "runtime", "backends.codegen", "backends.nvidia", "backends.registry"]

# Each part, and the others that it may import.
ALLOWED = {
    "limits": ["errors"],
    "formats": ["errors", "limits"],
    "ir": ["errors", "limits"],
    "ops": CORE,
    "frontends": [*CORE, "formats"],
    "passes": CORE,
    "runtime": CORE,
    **{f"backends.{path.stem}": FOR_BACK_ENDS for path in sorted(PACKAGE.glob("backends/[a-z]*"))},
    "backends.mlu": [*FOR_BACK_ENDS, "backends.onnx"],
}


def imports(part):
    """Each name that a part imports, also inside functions, with the file that does."""
    place = PACKAGE.joinpath(*part.split("."))
    for path in place.rglob("*.py") if place.is_dir() else [place.with_suffix(".py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((prefix + alias.name, path.name) for alias in node.names)


@pytest.mark.parametrize("part", ALLOWED)
def test_a_part_imports_only_what_lies_below_it(part):
    allowed = tuple(f"upcreek.{name}." for name in [part, *ALLOWED[part]])
    own = [(name, file) for name, file in imports(part) if name.partition(".")[0] == "upcreek"]
    assert own
    assert not [(name, file) for name, file in own if not f"{name}.".startswith(allowed)]
