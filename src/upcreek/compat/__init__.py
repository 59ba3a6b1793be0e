"""Paddle's own interfaces, for programs that were written against them.

The modules here are `paddle.inference`, which `upcreek.inference` exports. `shim` adds the rest of the module
`paddle`, and `search_path` is the folder through which Python finds it.
"""

import os
import sys
from pathlib import Path

from upcreek.errors import UnsupportedError

SEARCH_PATH = str(Path(__file__).with_name("search_path"))


def install_as_paddle() -> None:
    """Make `import paddle` give the shim, here and in the children that multiprocessing starts from now on.

    It comes before a real Paddle that is installed, but cannot replace one that is already imported.
    """
    imported, shim_file = sys.modules.get("paddle"), os.path.join(SEARCH_PATH, "paddle", "__init__.py")
    if imported is not None and getattr(imported, "__file__", None) != shim_file:
        raise UnsupportedError(
            f"{imported!r} is already imported: call upcreek.install_as_paddle() before anything imports paddle"
        )
    # Not an import hook, because a spawned child inherits only `sys.path`.
    sys.path[:] = [SEARCH_PATH, *(entry for entry in sys.path if entry != SEARCH_PATH)]
