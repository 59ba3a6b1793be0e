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


ABSENT_DEVICE = """
from upcreek import DeviceError
from upcreek.ops import Softmax
from upcreek.runtime import Backend


class Absent(Backend):
    name = "absent"

    def connect(self):
        raise DeviceError("there is no driver: pip install 'upcreek[absent]'")

    def declines(self, node):
        return "it has no softmax" if isinstance(node.op, Softmax) else None
"""


@pytest.fixture
def absent_device(tmp_path, monkeypatch):
    """Install a package with two back ends: one whose device is not there, and one that cannot be imported."""
    (metadata := tmp_path / "site/devices-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: devices\nVersion: 1\n")
    entries = "[upcreek.backends]\nabsent = absent_device:Absent\nbroken = broken_device:Broken\n"
    (metadata / "entry_points.txt").write_text(entries)
    (metadata.parent / "absent_device.py").write_text(ABSENT_DEVICE)
    monkeypatch.syspath_prepend(metadata.parent)
