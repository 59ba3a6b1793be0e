import subprocess
import sys
from textwrap import dedent

import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek import backends
from upcreek.backends.reference import ReferenceBackend


@pytest.fixture(scope="session")
def subtractor(tmp_path_factory):
    """The folder of a model that gives `b - a` and `b + a`. Its names are not in alphabetical order."""
    operations = [
        op("elementwise_sub", {"X": "b", "Y": "a"}, {"Out": "less"}, axis=-1),
        op("elementwise_add", {"X": "b", "Y": "a"}, {"Out": "both"}, axis=-1),
    ]
    inputs = {"b": declare([-1, 2]), "a": declare([-1, 2])}
    return write_model(tmp_path_factory.mktemp("subtractor"), operations, inputs, ["less", "both"])


@pytest.fixture
def opened(monkeypatch):
    """Put NumPy in the place of every device, and list the name and options of each that is given work."""
    found = []

    class Recorder(ReferenceBackend):
        def artifact_key(self, **_):
            return None

        def load(self, graph):
            found.append((self.name, self.options))
            return super().load(graph)

    monkeypatch.setattr(backends, "backend_class", lambda name: type(name, (Recorder,), {"name": name}))
    return found


@pytest.fixture
def python(tmp_path):
    """Run code as `program.py` in a new Python, and return what it prints."""

    def python(code):
        (tmp_path / "program.py").write_text(dedent(code), "utf-8")
        result = subprocess.run([sys.executable, "program.py"], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return python


@pytest.fixture
def paddle(monkeypatch):
    """The shim, for the length of one test."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr("upcreek.compat.devices._chosen", None)
    monkeypatch.setattr("upcreek.compat.shim.modes._is_static", False)
    upcreek.install_as_paddle()
    import paddle

    yield paddle
    for name in [name for name in sys.modules if name.partition(".")[0] in ("paddle", "paddlelite")]:
        del sys.modules[name]
