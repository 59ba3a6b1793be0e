from types import SimpleNamespace

import pytest

from upcreek import DeviceError
from upcreek.backends import DEVICES
from upcreek.cli import main
from upcreek.ops import Softmax
from upcreek.runtime import Backend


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
            assert all(line.startswith("upcreek: error") for line in error.splitlines())
            assert error.count("\n") == 1 or arguments[0] == "ocr"
        return SimpleNamespace(out=out, error=error)

    return command


class Absent(Backend):
    name = "absent"

    def connect(self):
        raise DeviceError("there is no driver: pip install 'upcreek[absent]'")

    def declines(self, node):
        return "it has no softmax" if isinstance(node.op, Softmax) else None


@pytest.fixture
def absent_device(monkeypatch):
    """Add two back ends: one whose device is not there, and one that cannot be imported."""
    monkeypatch.setitem(DEVICES, "absent", f"{__name__}:Absent")
    monkeypatch.setitem(DEVICES, "broken", "broken_device:Broken")
