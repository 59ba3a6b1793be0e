"""What the commands print: text, tables, JSON and progress. A name from a model is never taken for markup."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from upcreek.engine.feed import show_shape

_UNLIMITED_WIDTH = 10_000


def without_controls(text: str) -> str:
    """Text with escapes for line breaks and terminal controls."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def printable(text: str) -> str:
    """Text with escapes for controls, and for what standard output cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return without_controls(text).encode(encoding, "backslashreplace").decode(encoding)


def report(kind: str, message: str) -> None:
    print(f"upcreek: {kind}: {printable(message)}", file=sys.stderr)


@contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Callable[[str, float], None]]:
    """Show what is going on, if standard error is a terminal: with a bar if there is a `total`, and else a spinner.

    It gives a function that takes what is going on now, and how much is done. It leaves no trace afterwards.
    """
    if not sys.stderr.isatty():
        yield lambda doing, done: None
        return
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = (
        [label, *Progress.get_default_columns()[1:]] if total else [SpinnerColumn("line"), label, TimeElapsedColumn()]
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task(printable(doing), total=total)
        yield lambda doing, done: display.update(task, description=printable(doing), completed=done)


def show_type(dtype: str | None, shape: Sequence[int | None] | None) -> str:
    """`float32[?, 3]`."""
    return (dtype or "?") + ("[...]" if shape is None else show_shape(shape))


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
