import socket
import sys

import pytest

from tests.support.scaler import write_scaler


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to serve"),
        (["m"], "not NAME=MODEL"),
        (["a/b=m"], "not NAME=MODEL"),
        (["a=m", "a=m"], "given twice"),
        (["a=m", "--timeout", "nan"], "--timeout"),
        (["a=m", "--token", ""], "token is empty"),
    ],
)
def test_wrong_arguments(command, arguments, cause):
    assert cause in command("serve", *arguments, code=2).error


def test_a_port_that_is_taken(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        model, port = write_scaler(tmp_path / "m"), taken.getsockname()[1]
        assert f"port {port}" in command("serve", f"a={model}", "--port", port, code=2).error


def test_without_the_extra(command, monkeypatch):
    monkeypatch.delitem(sys.modules, "upcreek.server.listening", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "upcreek[serve]" in command("serve", "a=m", code=4).error
