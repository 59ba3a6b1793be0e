"""`upcreek exec`."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Annotated

import typer

import upcreek
from upcreek.compat import SEARCH_PATH


def execute(
    program: Annotated[str, typer.Argument(metavar="PROGRAM", help="A Python script, or with -m a module.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGUMENTS]...", help="Its arguments.")] = None,
    module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
) -> None:
    """Run a Python program with upcreek standing in for Paddle.

    In the program and in every Python that it starts, `import paddle` gives the shim, which provides inference
    only. The exit code is the program's.

    \b
    Examples:
      upcreek exec serve.py --port 8000
      upcreek exec -m rapidocr_paddle.main -img page.png
    """
    if not module and program != "-" and not os.path.exists(program):
        raise upcreek.InputError(f"there is no script {program}; to run a module, put -m before its name")
    # A fresh interpreter gives the program exactly what `python` would: its path, tracebacks, and no NumPy loaded yet.
    command = [sys.executable, "-m" if module else "--", program, *(arguments or [])]
    search_path = os.pathsep.join(filter(None, [SEARCH_PATH, os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search_path}
    if os.name == "nt":  # where exec starts a new process and does not wait for it
        raise typer.Exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)
