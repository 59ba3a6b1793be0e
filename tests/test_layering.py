"""Imports follow the pipeline of docs/architecture.md, towards `ir`."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(SOURCE.glob("upcreek/**/*.py"))
}

CORE = ["errors", "limits", "ir", "ops"]
FOR_BACK_ENDS = [*CORE, "passes", "runtime", "backends.registry", "backends.codegen", "backends.nvidia"]
BELOW_ENGINE = [*CORE, "ragged", "formats", "frontends", "passes", "runtime"]
ON_MODEL = ["engine", "model", "pictures", "ocr", "server"]
# Each part, and the others that it may import. A module belongs to the longest name that fits it.
ALLOWED = {
    "errors": [],
    "limits": ["errors"],
    "ragged": ["errors"],
    "formats": ["errors", "limits"],
    "ir": ["errors", "limits"],
    "ops": CORE,
    "frontends": [*CORE, "formats"],
    "passes": CORE,
    "runtime": CORE,
    "backends": ["errors", "runtime"],
    **{
        name.removeprefix("upcreek."): FOR_BACK_ENDS
        for name in MODULES
        if name.rpartition(".")[0] == "upcreek.backends"
    },
    "backends.mlu": [*FOR_BACK_ENDS, "backends", "backends.onnx"],
    "engine": BELOW_ENGINE,
    "extend": ["errors", "frontends"],
    "model": ["errors", "ir", "frontends", "runtime", "backends", "engine"],
    "deriving": ["errors", "formats", "runtime", "engine", "model"],
    "pictures": [*CORE],
    "ocr": ["errors", "limits", "model", "deriving", "pictures"],
    "server": ["errors", "limits", "ragged", "model", "deriving", "pictures", "ocr"],
    "compat": [*BELOW_ENGINE, "backends", "backends.nvidia", "backends.tensorrt", "engine", "model", "inference", ""],
    "inference": ["errors", "compat"],
    "": ["errors", "ragged", "extend", "model", "compat", "inference"],
    "cli": [*BELOW_ENGINE, "backends", "backends.cpu", "backends.reference", *ON_MODEL, "compat", ""],
    "__main__": ["cli"],
    "pyinstaller": [],
}


def part_of(module):
    """None for a module that no rule covers."""
    name = module.removeprefix("upcreek").lstrip(".")
    return max((part for part in ALLOWED if f"{name}.".startswith(f"{part}.")), key=len, default=None)


@cache
def imports(module):
    """The package's modules that one imports, also inside functions, but not those for type checkers alone."""
    found, pending = set(), [ast.parse(MODULES[module].read_bytes())]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found.update(name if name in MODULES else node.module for name in names)
        is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        pending += node.orelse if is_for_types else ast.iter_child_nodes(node)
    return found & MODULES.keys() - {module}


def test_every_module_belongs_to_a_part():
    assert not [module for module in MODULES if part_of(module) is None]


@pytest.mark.parametrize("part", ALLOWED)
def test_a_part_imports_only_what_lies_below_it(part):
    own = [module for module in MODULES if part_of(module) == part]
    assert own
    assert not [(a, b) for a in own for b in imports(a) if part_of(b) not in (part, *ALLOWED[part])]


def test_no_imports_form_a_circle():
    order = TopologicalSorter({module: imports(module) for module in MODULES}).static_order()
    assert len(list(order)) == len(MODULES)
