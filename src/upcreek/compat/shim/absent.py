"""Placeholders for the names of Paddle's that the shim does not provide.

Programs that only infer still import their training code. So any name of Paddle's can be imported, looked up,
subclassed and used in `isinstance` or an annotation, and a class can be instantiated. Calling a function fails, and so
does any use of an instance.
"""

from __future__ import annotations

from abc import ABCMeta
from functools import cache
from typing import Any, NoReturn

from upcreek.compat.eager import MissingAttributeError, refusal
from upcreek.errors import UnsupportedError


class _Absent(ABCMeta):
    """An `ABCMeta`, so that a program's class can also derive from `ABC`."""

    _paddle_name: str

    def __getattr__(cls, name: str) -> type:
        # Python and its tools probe classes for private names, and a program's own subclass has only what it defines.
        if name.startswith("_") or "_paddle_name" not in vars(cls):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return absent(cls._paddle_name, name)

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        if not _is_class(cls._paddle_name):
            raise UnsupportedError(refusal(cls._paddle_name))
        return super().__call__(*arguments, **keywords)

    def __getitem__(cls, parameters: object) -> type:
        return cls


class Inert:
    """An instance of an absent class: an initializer, a layer, an optimizer. It can be stored and passed on."""

    _paddle_name = "A parameter"

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:
        raise MissingAttributeError(refusal(f"{self._paddle_name}.{name}"))

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedError(refusal(self._paddle_name))

    __call__ = __getitem__ = __enter__ = __exit__ = __array__ = __float__ = __int__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __matmul__ = _refuse


def _is_class(name: str) -> bool:
    """Paddle capitalises its classes, and nothing else that can be called."""
    return name.rpartition(".")[2].lstrip("_")[:1].isupper()


@cache
def absent(owner: str, name: str) -> type:
    """The attribute `name` of a module or of another absent name."""
    if name.startswith("_") and name.endswith("_"):  # what Python and its tools probe modules for
        raise AttributeError(f"{owner!r} has no attribute {name!r}")
    return _Absent(name, (Inert,), {"__module__": owner, "_paddle_name": f"{owner}.{name}"})
