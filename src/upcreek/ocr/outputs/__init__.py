"""The forms in which `upcreek ocr` writes pages. Each takes them one at a time, so that none holds them all."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeAlias

from upcreek.ocr.page import Page
from upcreek.ocr.sheet import Sheet


class Result(NamedTuple):
    name: str
    """Of its file, as the user gave it."""
    file: Path
    sheet: Sheet
    page: Page


Results: TypeAlias = Iterable[Result]
