"""The shim for `paddle` and its submodules. Each has what `provided` lists, and a placeholder for any other name."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from upcreek.compat.shim.absent import absent
from upcreek.compat.shim.provided import PROVIDED


def populate(module: ModuleType) -> None:
    """Fill in `paddle` or one of its modules, and import those below it that provide something."""
    name = module.__name__
    vars(module).update(PROVIDED.get(name, {}), __getattr__=partial(absent, name))
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
    for other in PROVIDED:
        if other.rpartition(".")[0] == name:
            setattr(module, other.rpartition(".")[2], importlib.import_module(other))


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "pip" and sys.version_info < (3, 12):
            # Before Python 3.12, setuptools fails to load after pip. PaddleNLP relies on Paddle having loaded it.
            with suppress(ImportError):
                importlib.import_module("setuptools")
        return ModuleSpec(name, self, is_package=True) if name.startswith("paddle.") else None

    def exec_module(self, module: ModuleType) -> None:
        populate(module)


_IMPORTER = _Importer()
