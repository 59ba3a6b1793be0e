"""What a frozen program needs of upcreek, which imports its back ends, operators and converters by name."""

from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, copy_metadata

_PACKAGE = Path(__file__).parents[1]
# These are imported in the ordinary way, so only a program that uses them pays for them and for their libraries.
_ON_DEMAND = ("__main__", "cli", "pyinstaller", "server")
_REPORTED = ("upcreek", "ai-edge-litert", "magicmind")
"""The distributions whose versions upcreek reads."""


def _modules() -> Iterator[str]:
    """They are listed from the files, because importing a package may need an extra that is not installed."""
    for path in sorted(_PACKAGE.rglob("*.py")):
        parts = path.relative_to(_PACKAGE).with_suffix("").parts
        if parts[0] not in _ON_DEMAND and "search_path" not in parts:
            yield ".".join([_PACKAGE.name, *parts]).removesuffix(".__init__")


def _is_installed(distribution: str) -> bool:
    return any(metadata.distributions(name=distribution))


hiddenimports = list(_modules())
# It is large, and only ever runs in another Python, which a frozen program lacks.
excludedimports = ["triton"]
datas = [
    *collect_data_files("upcreek"),
    # A shim is found through a folder on `sys.path`, so it has to stay a file.
    *collect_data_files("upcreek", include_py_files=True, includes=["**/search_path/**/*.py"]),
    *(files for name in filter(_is_installed, _REPORTED) for files in copy_metadata(name)),
]
