"""`upcreek exec`."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from typing import Annotated

import typer

import upcreek
from upcreek.compat import SEARCH_PATHS


def execute(
    program: Annotated[str, typer.Argument(metavar="PROGRAM", help="A Python script or command, or with -m a module.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGUMENTS]...", help="Its arguments.")] = None,
    module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    onnxruntime: Annotated[bool, typer.Option("--onnxruntime", help="Stand in for ONNX Runtime instead.")] = False,
    paddle: Annotated[bool, typer.Option("--paddle", help="With --onnxruntime, stand in for both.")] = False,
) -> None:
    """Run a Python program with upcreek standing in for Paddle, or for ONNX Runtime.

    In the program and in every Python that it starts, `paddle` and `paddlelite` are a shim, which provides
    inference only. The exit code is the program's.

    \b
    Examples:
      upcreek exec serve.py --port 8000
      upcreek exec -m rapidocr_paddle.main -img page.png
      upcreek exec --onnxruntime rapidocr -img page.png
    """
    is_script = module or program == "-" or os.path.exists(program)
    # The scripts of this environment come first, even if it is not activated.
    places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if is_script:
        # A fresh interpreter gives the program exactly what `python` would: its path, tracebacks, and no NumPy yet.
        command = [sys.executable, "-m" if module else "--", program]
    elif found := shutil.which(program, path=places):
        command = [found]
    else:
        raise upcreek.InputError(f"there is no script or command {program}; to run a module, put -m before its name")
    command += arguments or []
    shims = [SEARCH_PATHS["onnxruntime"]] * onnxruntime + [SEARCH_PATHS["paddle"]] * (paddle or not onnxruntime)
    search_path = os.pathsep.join(filter(None, [*shims, os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search_path}
    if os.name == "nt":  # where exec starts a new process and does not wait for it
        raise typer.Exit(subprocess.call(command, env=environment))
    os.execve(command[0], command, environment)
