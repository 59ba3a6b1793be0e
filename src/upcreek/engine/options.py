"""The options of `load` and `export`, checked as users give them and then against the model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from operator import index
from typing import Any, TypeAlias

import numpy as np

from upcreek.errors import InputError
from upcreek.frontends.source import ModelSource
from upcreek.runtime import Options
from upcreek.runtime.contract import PRECISIONS, names_of

Shape: TypeAlias = tuple[int, ...]
Ranges: TypeAlias = dict[str, tuple[Shape, Shape, Shape]]
"""The smallest, usual and largest shape of tensors, by name."""


def read_options(
    threads: int | None,
    precision: str,
    *,
    fallback: bool = True,
    in_memory: bool = False,
    shapes: Any = None,
    smallest_segment: int | None = None,
    exclude: str | Iterable[str] = (),
    keep_fp32: str | Iterable[str] = (),
    delegate: Any = None,
) -> Options:
    if precision not in PRECISIONS:
        raise InputError(f"precision must be {' or '.join(map(repr, PRECISIONS))}, not {precision!r}")
    return Options(
        threads=_count("threads", threads),
        precision=precision,
        fallback=bool(fallback),
        in_memory=in_memory,
        shapes=_ranges(shapes),
        smallest_segment=_count("smallest_segment", smallest_segment),
        exclude=operator_names("exclude", exclude),
        keep_fp32=operator_names("keep_fp32", keep_fp32),
        delegate=_delegate(delegate),
    )


def read_timeout(given: Any) -> float:
    if isinstance(given, bool) or not (isinstance(given, int | float | np.integer | np.floating) and given >= 0):
        raise InputError(f"timeout must be a number of seconds, zero or more, or None, not {given!r}")
    return float(given)


def check_names(options: Options, source: ModelSource) -> None:
    """A misspelt name would otherwise pass unnoticed."""
    inputs = source.summary.inputs
    for name, (smallest, *_) in (options.shapes or {}).items():
        stem, _, level = name.rpartition(".offsets")
        is_offsets = stem in inputs and level.isdigit()
        if name not in inputs and not is_offsets:
            raise InputError(f"shapes names {name!r}, but the model's inputs are {list(inputs)}")
        declared = inputs[name].shape if name in inputs else (None,)
        if declared is not None and len(declared) != len(smallest):
            raise InputError(f"shapes gives {name!r} {len(smallest)} axes, but it has {len(declared)}")
    if asked := [*options.exclude, *options.keep_fp32]:
        known = {name for origin in source.origins() for name in names_of(origin)}
        if unknown := [name for name in asked if name not in known]:
            raise InputError(f"the model has no operator or output called {' or '.join(map(repr, unknown))}")


def checked_range(name: str, *bounds: Iterable[int]) -> tuple[Shape, Shape, Shape]:
    smallest, usual, largest = (tuple(map(int, bound)) for bound in bounds)
    same_rank = len(smallest) == len(usual) == len(largest)
    if not same_rank or not all(0 <= low <= size <= high for low, size, high in zip(smallest, usual, largest)):
        raise InputError(
            f"the shapes of {name!r} must have one rank and min <= opt <= max, "
            f"but are {list(smallest)}, {list(usual)} and {list(largest)}"
        )
    return smallest, usual, largest


def operator_names(option: str, given: Any) -> tuple[str, ...]:
    """One name or several, without the prefix that PIR's have in Paddle."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{option} must list the names of operators, not {given!r}")
    return tuple(name.removeprefix("pd_op.") for name in names)


def _count(option: str, given: Any) -> int | None:
    if given is not None and not (isinstance(given, int | np.integer) and given > 0):
        raise InputError(f"{option} must be a positive integer or None, not {given!r}")
    return None if given is None else int(given)


def _delegate(given: Any) -> tuple[str, dict[str, str]] | None:
    match given:
        case None:
            return None
        case str() | os.PathLike():
            return _delegate((given, {}))
        case [str() | os.PathLike() as library, Mapping() as settings] if library:
            return os.path.expanduser(library), {str(key): str(value) for key, value in settings.items()}
    raise InputError(f"delegate must be the path of a library, or that and a dict of its settings, not {given!r}")


def _ranges(shapes: Any) -> Ranges | None:
    """One shape stands for a range of just that."""
    if shapes is None:
        return None
    complaint = f"shapes must give inputs, by name, a shape or (min, opt, max) shapes of integers, not {shapes!r}"
    if not (isinstance(shapes, Mapping) and all(isinstance(name, str) for name in shapes)):
        raise InputError(complaint)
    try:
        bounds = {name: given if any(map(np.ndim, given)) else [given] * 3 for name, given in shapes.items()}
        return {name: checked_range(name, *(map(index, shape) for shape in given)) for name, given in bounds.items()}
    except (TypeError, ValueError) as error:
        raise InputError(complaint) from error
