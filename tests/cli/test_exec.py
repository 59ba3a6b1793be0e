import subprocess
import sys

import pytest

import upcreek

PROGRAM = """
import subprocess, sys
import neighbour, paddle
print(__name__, paddle.__git_commit__, sys.argv[1:], input(), flush=True)
subprocess.run([sys.executable, "-c", "import paddle; print(paddle.__git_commit__)"])
sys.exit(7)
"""


@pytest.mark.parametrize("program", [["程序.py"], ["-m", "程序"]])
def test_a_program_runs_as_under_python_with_the_shim(tmp_path, program):
    (tmp_path / "程序.py").write_text(PROGRAM)
    (tmp_path / "neighbour.py").touch()
    arguments = ["--help", "-m", "two words", "$HOME", "--", ""]
    command = [sys.executable, "-m", "upcreek", "exec", *program, *arguments]
    result = subprocess.run(command, cwd=tmp_path, input="typed\n", capture_output=True, text=True)
    commit = f"upcreek-{upcreek.__version__}"
    assert result.stdout.splitlines() == [f"__main__ {commit} {arguments} typed", commit], result.stderr
    assert result.returncode == 7


def test_a_missing_script_is_named(command):
    assert "there is no script or command absent; to run a module, put -m" in command("exec", "absent", code=2).error


def test_a_console_script_is_found_without_an_activated_environment(monkeypatch):
    monkeypatch.setenv("PATH", "")
    printed = subprocess.check_output([sys.executable, "-m", "upcreek", "exec", "upcreek", "--version"], text=True)
    assert printed == f"upcreek {upcreek.__version__}\n"
