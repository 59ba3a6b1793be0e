"""Functions that reshape, join, split and select."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from upcreek.compat.tensor_functions.reductions import axes_of
from upcreek.ir import Array

_METHODS: dict[str, Any] = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}


def sizes_of(shape: Any) -> list[int]:
    """From one size, or a list or tensor of them."""
    return [np.asarray(size).item() for size in (shape if isinstance(shape, list | tuple) else np.ravel(shape))]


def _reshape(x: Array, shape: Any, *more: int) -> Array:
    """A zero keeps the size of that axis."""
    sizes = [*sizes_of(shape), *more]
    return x.reshape([x.shape[axis] if size == 0 and x.size else size for axis, size in enumerate(sizes)])


def _flatten(x: Array, start_axis: int = 0, stop_axis: int = -1) -> Array:
    shape = x.shape or (1,)
    start, stop = range(len(shape))[start_axis], range(len(shape))[stop_axis] + 1
    return x.reshape(*shape[:start], np.prod(shape[start:stop]), *shape[stop:])


def _squeeze(x: Array, axis: Any = None) -> Array:
    """An axis whose size is not 1 stays."""
    return x.squeeze(tuple(axis for axis in axes_of(axis) or range(x.ndim) if x.shape[axis] == 1))


def _unsqueeze(x: Array, axis: Any) -> Array:
    for position in sizes_of(axis):
        x = np.expand_dims(x, position)
    return x


def _expand(x: Array, shape: Any) -> Array:
    sizes = sizes_of(shape)
    kept = [x.shape[axis - len(sizes)] if size == -1 else size for axis, size in enumerate(sizes)]
    return np.broadcast_to(x, kept).copy()


def _split(x: Array, num_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    if isinstance(num_or_sections, int):
        return np.split(x.copy(), num_or_sections, axis)
    given = sizes_of(num_or_sections)
    sizes = [x.shape[axis] - sum(given) - 1 if size == -1 else size for size in given]
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise ValueError(f"the sections {given} do not divide an axis of {x.shape[axis]}")
    return np.split(x.copy(), np.cumsum(sizes[:-1], dtype=np.int64), axis)


def _slice(input: Array, axes: Any, starts: Any, ends: Any) -> Array:
    index = [slice(None)] * input.ndim
    for axis, start, end in zip(*map(sizes_of, (axes, starts, ends)), strict=True):
        index[axis] = slice(start, end)
    return input[tuple(index)]


def _interpolate(
    x: Array, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool = False
) -> Array:
    """Of images with their channels first."""
    from upcreek.ops import Resize

    if x.ndim != 4 or mode not in _METHODS or (size is None) == (scale_factor is None):
        raise ValueError(f"it takes four axes, either size or scale_factor, and one of the modes {list(_METHODS)}")
    factors: Any = [] if scale_factor is None else np.broadcast_to(np.float32(scale_factor), 2)
    extents = (
        sizes_of(size) if scale_factor is None else [int(np.float32(n) * by) for n, by in zip(x.shape[2:], factors)]
    )
    ratios = (None, None) if align_corners or scale_factor is None else tuple(float(1 / by) for by in factors)
    alignment: Any = "corners" if align_corners else "origin" if mode == "nearest" else "centres"
    return Resize((2, 3), tuple(extents), _METHODS[mode], alignment, ratios).compute(x)


def _one_hot(x: Array, num_classes: int) -> Array:
    if x.size and not 0 <= x.min() <= x.max() < num_classes:
        raise ValueError(f"a class is outside [0, {num_classes})")
    return (x[..., None] == np.arange(num_classes)).astype(np.float32)


def _gather(x: Array, index: Array, axis: int | None = None) -> Array:
    if index.ndim > 1 and index.shape[1:] != (1,):
        raise ValueError(f"the index must have one axis, not the shape {list(index.shape)}")
    return x.take(index.ravel() if index.ndim else index, axis or 0)


def _nonzero(x: Array, as_tuple: bool = False) -> Array | tuple[Array, ...]:
    indices = np.argwhere(x).astype(np.int64)
    return tuple(indices.T) if as_tuple else indices


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "reshape": _reshape,
    "flatten": _flatten,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "expand": _expand,
    "split": _split,
    "gather": _gather,
    "nonzero": _nonzero,
    "transpose": lambda x, perm, other=None: x.transpose(sizes_of(perm)) if other is None else x.swapaxes(perm, other),
    "t": lambda input: input.T if input.ndim < 2 else input.transpose(1, 0),
    "chunk": lambda x, chunks, axis=0: _split(x, chunks, axis),
    "slice": _slice,
    "flip": lambda x, axis: np.flip(x, tuple(sizes_of(axis))).copy(),
    "tile": lambda x, repeat_times: np.tile(x, sizes_of(repeat_times)),
    "concat": lambda x, axis=0: np.concatenate(x, int(axis)),
    "stack": lambda x, axis=0: np.stack(x, axis),
    "unbind": lambda input, axis=0: [part.copy() for part in np.moveaxis(input, axis, 0)],
    "index_select": lambda x, index, axis=0: _gather(x, index, axis),
    "take_along_axis": lambda arr, indices, axis: np.take_along_axis(arr, indices, axis),
    "masked_select": lambda x, mask: np.extract(*np.broadcast_arrays(mask, x)),
    "numel": lambda x: np.int64(x.size),
}
FUNCTIONAL: dict[str, Callable[..., Any]] = {"interpolate": _interpolate, "one_hot": _one_hot}
"""Those that only `paddle.nn.functional` has."""
