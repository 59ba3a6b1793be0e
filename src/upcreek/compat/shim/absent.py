"""Placeholders for the names of Paddle's that the shim does not provide.

Programs that only infer still import their training code. So any name of Paddle's can be imported, looked up,
subclassed and used in `isinstance` or an annotation, and a class can be instantiated. Calling a function fails, and so
does any use of an instance.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NoReturn

from upcreek.compat.refusals import MissingAttributeError, refusal
from upcreek.errors import UnsupportedError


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


class Absent:
    """It acts as a class without being one: a metaclass of ours would conflict with those of programs' subclasses."""

    __bases__ = ()  # lets it be the first argument of `issubclass`

    def __init__(self, owner: str, name: str) -> None:
        self._class: Any = type(name, (Inert,), {"__module__": owner, "_paddle_name": f"{owner}.{name}"})
        vars(self).update(__module__=owner, __name__=name, __qualname__=name, __init__=Inert.__init__)

    def __getattr__(self, name: str) -> Absent:
        if name.startswith("_"):  # what Python and its tools probe for
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        return absent(self._class._paddle_name, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Inert:
        # Paddle capitalises its classes, and nothing else that can be called.
        if not self._class.__name__.lstrip("_")[:1].isupper():
            raise UnsupportedError(refusal(self._class._paddle_name))
        return self._class()

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self._class,)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._class)

    def __subclasscheck__(self, subclass: Any) -> bool:
        return subclass is self or issubclass(subclass, self._class)

    def __or__(self, other: object) -> Any:
        return self._class | other

    def __ror__(self, other: object) -> Any:
        return other | self._class

    def __getitem__(self, parameters: object) -> Absent:
        return self

    def __iter__(self) -> NoReturn:
        raise UnsupportedError(refusal(self._class._paddle_name))

    def __reduce__(self) -> tuple[Any, ...]:
        return absent, (self._class.__module__, self._class.__name__)

    def __repr__(self) -> str:
        return f"<placeholder for {self._class._paddle_name}>"


@cache
def absent(owner: str, name: str) -> Absent:
    """The attribute `name` of a module or of another absent name."""
    if name.startswith("_") and name.endswith("_"):  # what Python and its tools probe modules for
        raise AttributeError(f"{owner!r} has no attribute {name!r}")
    return Absent(owner, name)
