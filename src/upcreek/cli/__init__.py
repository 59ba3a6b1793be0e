"""The `upcreek` command. Each subcommand is a function in a module of its name."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import upcreek
from upcreek.cli.bench import bench
from upcreek.cli.compile import compile_models
from upcreek.cli.doctor import doctor
from upcreek.cli.exec import execute
from upcreek.cli.explain import explain
from upcreek.cli.export import export
from upcreek.cli.inspect import inspect
from upcreek.cli.ocr import ocr
from upcreek.cli.ops import ops
from upcreek.cli.run import run
from upcreek.cli.serve import serve
from upcreek.cli.text import report

_EXIT_CODES = {
    upcreek.InputError: 2,
    upcreek.ModelError: 3,
    upcreek.UnsupportedError: 4,
    upcreek.DeviceError: 5,
    MemoryError: 5,
}

# Plain help keeps the examples' lines whole, and leaves a user's brackets alone in usage errors.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (ocr, run, serve, inspect, explain, export, ops, doctor, bench):
    app.command()(command)
app.command("compile")(compile_models)
# What follows the program's name is the program's own, `--help` included.
app.command("exec", context_settings={"allow_interspersed_args": False})(execute)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"upcreek {upcreek.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Run PaddlePaddle models without Paddle.

    \b
    Examples:
      upcreek ocr scan.jpg
      upcreek inspect ppocrv4_det
      upcreek run ppocrv4_det x.npy --output results.npz
      upcreek explain ppocrv4_det --draw plan.svg
      upcreek doctor

    Exit codes: 0 success, 2 wrong arguments or inputs, 3 a bad model, 4 something unsupported, 5 an unusable
    device, 1 anything else.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit. Each error or warning is one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: report("warning", str(message))
            app(arguments, prog_name="upcreek")
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        report("error", _describe(error))
        sys.exit(next((code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)), 1))


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, upcreek.UpcreekError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"there is not enough memory. {error}".rstrip()
    return f"unexpected {type(error).__name__}: {error}. To see where, run it again as python -X dev -m upcreek"
