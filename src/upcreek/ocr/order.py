"""Puts lines in reading order: row by row, as a receipt is read, except where prose stands in columns.

The page is first turned so that most of its text runs from left to right. Vertical Chinese and Japanese then need no
rule of their own, and neither does a scan that is askew or upside down.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from upcreek.ocr.page import Line

_LEAST_PROSE_LETTERS = 10
_MOST_GAP = 2.5
"""A blank band of more line heights than this, across the whole page, ends a set of columns."""

_Indices: TypeAlias = NDArray[np.intp]


class _Layout(NamedTuple):
    """An element for each line."""

    left: NDArray[Any]
    right: NDArray[Any]
    middle: NDArray[Any]
    height: NDArray[Any]
    is_prose: NDArray[Any]


def in_reading_order(lines: Sequence[Line]) -> list[Line]:
    if not lines:
        return []
    layout, ordered = _lay_out(lines), []
    pending = [np.argsort(layout.middle, kind="stable")]
    while pending:
        block = pending.pop()
        if parts := _around_gutter(layout, block):
            pending += [part for part in reversed(parts) if len(part)]
        else:
            ordered += [lines[index] for row in _rows(layout, block) for index in row]
    return ordered


def _lay_out(lines: Sequence[Line]) -> _Layout:
    corners = np.array([line.box for line in lines]) @ [1, 1j]
    along = corners[:, 1] - corners[:, 0]
    quarters = np.round(np.angle(along) / (np.pi / 2)).astype(int) % 4
    main = np.bincount(quarters, np.abs(along)).argmax()
    # Long lines show the angle best, so each counts by the square of its length.
    direction = (along * np.abs(along))[quarters == main].sum()
    corners = corners * np.exp(-1j * np.angle(direction))
    x, y = corners.real, corners.imag
    heights = np.abs(y[:, :2].mean(1) - y[:, 2:].mean(1))
    heights = np.where((quarters - main) % 2, np.ptp(y, axis=1), heights)
    return _Layout(x.min(1), x.max(1), y.mean(1), heights, np.array([_is_prose(line.text) for line in lines]))


def _is_prose(text: str) -> bool:
    """It is long and mostly letters, and neither a label nor a name. A wide letter, as in Chinese, counts twice."""
    words = text.split()
    if text.endswith((":", "：")) or (
        len(words) < 4 and not any(word[0].isalpha() and not word[0].isupper() for word in words)
    ):
        return False
    letters = sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in text if letter.isalpha())
    return letters >= max(_LEAST_PROSE_LETTERS, 2 * sum(map(str.isdigit, text)))


def _around_gutter(layout: _Layout, block: _Indices) -> list[_Indices]:
    """What lies above, left of, right of and below the gutter that has the most prose beside it, if there is one."""
    left, right, middle, height, is_prose = (column[block] for column in layout)
    usual = float(np.median(height))
    after_gap = np.flatnonzero(np.diff(middle) > (1 + _MOST_GAP) * usual) + 1
    most, parts = 0, []
    for x in np.unique(np.ceil(right[is_prose] / max(usual / 4, 1))) * max(usual / 4, 1):
        crossing = np.flatnonzero((left < x - usual / 2) & (right > x))
        cuts = np.unique([0, *crossing, *(crossing + 1), *after_gap, len(block)])
        for start, stop in pairwise(cuts):
            if (count := is_prose[start:stop].sum()) > max(most, 4):
                header, footer = _margins(layout, block[start:stop], x)
                above, body, below = np.split(block, [start + header, stop - footer])
                if _are_columns(layout, *(sides := (body[layout.right[body] <= x], body[layout.right[body] > x]))):
                    most, parts = count, [above, *sides, below]
    return parts


def _margins(layout: _Layout, section: _Indices, gutter: float) -> tuple[int, int]:
    """How many of its first and last lines are a header and a footer: a row that stands apart from the others."""
    on_left = layout.right[section] <= gutter
    if on_left.sum() < 4 or on_left.all():
        return 0, 0
    middle, usual = layout.middle[section], float(np.median(layout.height[section]))
    apart = np.flatnonzero(np.diff(middle) > 1.5 * np.median(np.diff(middle[on_left]))) + 1
    header = next((cut for cut in apart if middle[cut - 1] - middle[0] < usual), 0)
    footer = next((len(section) - cut for cut in apart if middle[-1] - middle[cut] < usual), 0)
    # A line that starts where the right column does is that column's own heading.
    starts = layout.left[section] - np.median(layout.left[section[~on_left]])
    return 0 if (np.abs(starts[:header]) < usual).any() else int(header), int(footer)


def _are_columns(layout: _Layout, first: _Indices, second: _Indices) -> bool:
    if any(layout.is_prose[side].sum() < max(2, 0.6 * len(side)) for side in (first, second)):
        return False
    return max(layout.middle[first[0]], layout.middle[second[0]]) < min(layout.middle[[first[-1], second[-1]]])


def _rows(layout: _Layout, block: _Indices) -> Iterator[list[int]]:
    """`block` is sorted from the top. A line joins a row if it is level with its nearest neighbour there."""
    left, right, middle, height, _ = layout
    row: list[int] = []
    for index in block.tolist():
        gaps = [max(left[index] - right[other], left[other] - right[index]) for other in row]
        if row:
            nearest = row[int(np.argmin(gaps))]
            if middle[index] - middle[nearest] > 0.6 * min(height[index], height[nearest]):
                yield sorted(row, key=left.__getitem__)
                row = []
        row.append(index)
    yield sorted(row, key=left.__getitem__)
