from types import SimpleNamespace

import pytest

from upcreek.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run the command line in `tmp_path`, and require an exit code. Errors must be one line."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, error = capsys.readouterr()
        assert stop.value.code == code, error
        if error.startswith("upcreek: error"):
            assert error.count("\n") == 1
        return SimpleNamespace(out=out, error=error)

    return command
