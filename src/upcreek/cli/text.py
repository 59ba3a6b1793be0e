"""What the commands share: their common parameters, and printing in which names from a model stay plain text."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

ModelPath = Annotated[
    str, typer.Argument(metavar="MODEL", help="The model's folder, its graph file or the prefix of its files.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]

_UNLIMITED_WIDTH = 10_000


def printable(text: str) -> str:
    """Text with escapes for line breaks, terminal controls and what standard output cannot encode."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def show_type(dtype: str | None, shape: Sequence[int | None] | None) -> str:
    """`float32[?, 3]`."""
    sizes = "..." if shape is None else ", ".join("?" if size is None else str(size) for size in shape)
    return f"{dtype or '?'}[{sizes}]"


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table that wraps to fit a terminal, and has one line a row in a pipe or a file."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
