"""The results as Markdown."""

import os
import platform
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.engines import Engine
from benchmarks.models import Unavailable
from benchmarks.processes import Settings, python_of
from upcreek.backends.cpu.native.targets import choose_target


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[tuple[str, ...]] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    complete: bool = True
    """Whether it has all of upcreek's figures."""

    def add(self, *cells: str) -> None:
        self.rows.append(cells)
        print("  ".join(cells), file=sys.stderr)

    @contextmanager
    def noting(self, subject: str, *, needed: bool = False) -> Iterator[None]:
        """Turn a failure into a note under the table."""
        try:
            yield
        except Unavailable as error:
            self.notes.setdefault(subject, textwrap.shorten(str(error), 240))
            self.complete &= not needed

    def __str__(self) -> str:
        rows = [self.columns, ["---", *["---:"] * (len(self.columns) - 1)], *self.rows]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        notes = "\n".join(f"- No figure for {subject}: {reason}" for subject, reason in self.notes.items())
        return f"### {self.title}\n\n{grid}\n\n{notes}".strip()


def figure(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    return f"{value:.{(value < 100) + (value < 10)}f}"


def describe(settings: Settings) -> str:
    """The hardware, the versions and the method. This builds any environment that is missing."""
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = [f"{engine.title} {_version(engine)}" for engine in settings.engines]
    isa = f"held to {settings.isa}, the peers not" if settings.isa else f"on {choose_target().name}"
    return (
        f"{name[1] if name else platform.machine()}, {len(os.sched_getaffinity(0))} logical cores. "
        f"{', '.join(versions)}; upcreek {isa}. Threads: {settings.threads}. Median of {settings.rounds} rounds, "
        "in fp32 unless a table says otherwise."
    )


def _version(engine: Engine) -> str:
    script = "import sys, importlib.metadata; print(importlib.metadata.version(sys.argv[1]))"
    return subprocess.check_output([python_of(engine), "-c", script, engine.package], text=True).strip()
