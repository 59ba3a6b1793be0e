import subprocess
import sys

import pytest

import upcreek


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def test_the_package_runs_as_a_module():
    assert python("-m", "upcreek", "--version") == f"upcreek {upcreek.__version__}\n"


def test_importing_the_package_loads_no_command_line():
    loaded = python("-c", "import sys, upcreek; print(*sys.modules)").split()
    assert {"upcreek.cli", "typer", "rich", "PIL"}.isdisjoint(loaded)


@pytest.mark.parametrize("words", [[], ["run"], ["inspect"], ["ops"]])
def test_help_has_examples(command, words):
    assert f"Examples:\n    upcreek {' '.join(words)}" in command(*words, "--help").out


def test_a_usage_error(command):
    assert "--bogus" in command("run", "--bogus", code=2).error


def test_a_missing_model(command):
    assert "[bold]no\\nwhere" in command("inspect", "[bold]no\nwhere", code=3).error
