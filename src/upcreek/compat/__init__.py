"""Paddle's and ONNX Runtime's own interfaces, for programs that were written against them.

The modules here are `paddle.inference`, which `upcreek.inference` exports. `shim` adds the rest of the module
`paddle`, `lite` is `paddlelite.lite`, and `search_path` is the folder through which Python finds both. `onnxruntime`
is the other shim.
"""

import os
import sys
from pathlib import Path

from upcreek.errors import UnsupportedError

SEARCH_PATHS = {
    "paddle": str(Path(__file__).with_name("search_path")),
    "onnxruntime": str(Path(__file__).with_name("onnxruntime") / "search_path"),
}


def install_as_paddle() -> None:
    """Make `paddle` and `paddlelite` give the shim, here and in the children that multiprocessing starts from now on.

    It comes before a real Paddle that is installed, but cannot replace one that is already imported.
    """
    _install("paddle")


def install_as_onnxruntime() -> None:
    """Make `import onnxruntime` give a shim, in the way that `install_as_paddle` does. Neither implies the other."""
    _install("onnxruntime")


def _install(name: str) -> None:
    folder = SEARCH_PATHS[name]
    imported, shim_file = sys.modules.get(name), os.path.join(folder, name, "__init__.py")
    if imported is not None and getattr(imported, "__file__", None) != shim_file:
        raise UnsupportedError(
            f"{imported!r} is already imported: call upcreek.install_as_{name}() before anything imports {name}"
        )
    # Not an import hook, because a spawned child inherits only `sys.path`.
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
