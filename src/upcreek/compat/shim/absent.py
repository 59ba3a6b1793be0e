"""Placeholders for the names of Paddle's that the shim does not provide.

Programs that only infer still import their training code. So any name of Paddle's can be imported, looked up,
subclassed and used in `isinstance` or an annotation. Only a call fails.
"""

from __future__ import annotations

from abc import ABCMeta
from functools import cache
from typing import Any, NoReturn

from upcreek.compat.eager import refusal
from upcreek.errors import UnsupportedError


class _Absent(ABCMeta):
    """An `ABCMeta`, so that a program's class can also derive from `ABC`."""

    _paddle_name: str

    def __getattr__(cls, name: str) -> type:
        if "_paddle_name" not in vars(cls):  # a program's own subclass
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return absent(cls._paddle_name, name)

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedError(refusal(cls._paddle_name))

    def __getitem__(cls, parameters: object) -> type:
        return cls


@cache
def absent(owner: str, name: str) -> type:
    """The attribute `name` of a module or of another absent name."""
    # Python and its tools probe for private names, and need an AttributeError for them.
    if name.startswith("_") and name not in ("_C_ops", "_legacy_C_ops", "_typing"):
        raise AttributeError(f"{owner!r} has no attribute {name!r}")
    return _Absent(name, (), {"__module__": owner, "_paddle_name": f"{owner}.{name}"})
