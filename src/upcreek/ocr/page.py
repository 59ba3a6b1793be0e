"""What is read from a page."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

Point: TypeAlias = tuple[float, float]
Box: TypeAlias = tuple[Point, Point, Point, Point]
Word: TypeAlias = tuple[str, float, float]
"""Its text, and where it starts and ends, as shares of its line's length.

Each Chinese or Japanese character is a word. One that a space follows ends in that space.
"""


@dataclass(frozen=True)
class Line:
    __module__ = "upcreek.ocr"  # what pickles record

    text: str
    score: float
    """The mean probability of its characters."""
    box: Box
    """Four corners (x, y) in pixels of the upright picture: clockwise, from the top left as the line is read."""
    _words: tuple[Word, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class Page:
    __module__ = "upcreek.ocr"

    lines: list[Line]
    """In reading order."""
    width: int
    height: int
    number: int = 1
    """Its place in its file, from 1."""

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


def numbered_boxes(page: Page) -> list[tuple[Box, str]]:
    """For a drawing: each line's box, with its place in the reading order."""
    return [(line.box, str(number)) for number, line in enumerate(page.lines, 1)]
