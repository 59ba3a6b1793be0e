import subprocess
import sys
import warnings
from unittest.mock import Mock

import pytest
import typer

import upcreek
from tests.support.scaler import write_scaler
from upcreek.cli import app, parameters
from upcreek.engine.opening import open_model


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def test_the_package_runs_as_a_module():
    assert python("-m", "upcreek", "--version") == f"upcreek {upcreek.__version__}\n"


def test_importing_the_package_loads_no_command_line():
    loaded = python("-c", "import sys, upcreek; print(*sys.modules)").split()
    assert {"upcreek.cli", "typer", "rich", "PIL"}.isdisjoint(loaded)


@pytest.mark.parametrize("words", [[], *([name] for name in typer.main.get_command(app).commands)])
def test_help_has_examples(command, words):
    assert f"Examples:\n    upcreek {' '.join(words)}" in command(*words, "--help").out


def test_a_usage_error(command):
    assert "--bogus" in command("run", "--bogus", code=2).error


def test_a_missing_model(command):
    assert "[bold]no\\nwhere" in command("inspect", "[bold]no\nwhere", code=3).error


@pytest.mark.parametrize(
    ("error", "code", "line"),
    [
        (PermissionError(13, "Permission denied", "图.npz"), 1, "图.npz: Permission denied"),
        (MemoryError(), 5, "there is not enough memory"),
        (KeyError("x"), 1, "unexpected KeyError: 'x'. To see where"),
    ],
)
def test_any_failure_is_one_line(command, monkeypatch, error, code, line):
    monkeypatch.setattr(parameters, "open_model", Mock(side_effect=error))
    assert command("explain", "model", code=code).error.startswith(f"upcreek: error: {line}")


def test_an_interruption_is_quiet(command, monkeypatch):
    monkeypatch.setattr(parameters, "open_model", Mock(side_effect=KeyboardInterrupt))
    assert not command("explain", "model", code=130).error.strip()


def test_a_warning_is_one_line(command, monkeypatch):
    def warning(path, cached):
        warnings.warn("its version\nis new", stacklevel=1)
        return open_model(path, cached=cached)

    monkeypatch.setattr(parameters, "open_model", warning)
    assert command("explain", write_scaler("model")).error == "upcreek: warning: its version\\nis new\n"


def test_progress_shows_only_on_a_terminal(command, monkeypatch):
    model = write_scaler("[red]模型")
    plain = command("explain", model, "--json")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = command("explain", model, "--json")
    assert (plain.error, plain.out) == ("", shown.out)
    assert "Reading [red]模型" in shown.error and "Planning" in shown.error
