"""Paddle's own interfaces, for programs that were written against them.

The modules here are `paddle.inference`, which `upcreek.inference` exports. `stand_in` adds the rest of the module
`paddle`, and `search_path` is the folder through which Python finds it.
"""

import os
import sys
from pathlib import Path

from upcreek.errors import UnsupportedError

SEARCH_PATH = str(Path(__file__).with_name("search_path"))


def install_as_paddle() -> None:
    """Make `import paddle` give the stand-in, here and in the children that multiprocessing starts from now on.

    It comes before a real Paddle that is installed, but cannot replace one that is already imported.
    """
    imported = sys.modules.get("paddle")
    if imported is not None and getattr(imported, "__file__", None) != os.path.join(
        SEARCH_PATH, "paddle", "__init__.py"
    ):
        raise UnsupportedError(
            f"{imported!r} is already imported: call upcreek.install_as_paddle() before anything imports paddle"
        )
    # An import hook would be lost on the way to a spawned child, which is given only the path.
    sys.path[:] = [SEARCH_PATH, *(entry for entry in sys.path if entry != SEARCH_PATH)]
