"""Paddle's modes, scopes and decorators. They govern training and graph building, so here they change nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_is_static = False


def enable_static() -> None:
    global _is_static
    _is_static = True


def disable_static(place: object = None) -> None:
    global _is_static
    _is_static = False


def in_dynamic_mode() -> bool:
    return not _is_static


class _NoEffect:
    def __call__(self, function: Any) -> Any:
        return function

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


def scope(*arguments: Any, **keywords: Any) -> _NoEffect:
    """A context, or a decorator with brackets."""
    return _NoEffect()


def decorator(function: Callable[..., Any] | None = None, *arguments: Any, **keywords: Any) -> Any:
    """The same, or a decorator without brackets."""
    return function if callable(function) else keywords.get("func") or _NoEffect()
