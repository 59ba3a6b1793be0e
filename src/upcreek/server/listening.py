"""Runs an application on a port until it is told to stop."""

from __future__ import annotations

import math
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette

from upcreek.errors import InputError

_BACKLOG = 2048
_SECONDS_TO_SEND = 5


def listen(app: Starlette, host: str, port: int, timeout: float, announce: Callable[[str], None]) -> None:
    """On SIGTERM or Ctrl-C it takes no new connection, answers the requests that it has, and returns."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from error
    # Its connections inherit this. Without it, a small answer may wait 40 ms behind its own headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    drain = math.ceil(timeout) + _SECONDS_TO_SEND
    server = uvicorn.Server(
        uvicorn.Config(
            app, log_level="warning", access_log=False, proxy_headers=False, ws="none", timeout_graceful_shutdown=drain
        )
    )
    # After draining, uvicorn raises the signal again, which by default would end the process as a failure.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    with listener:
        host, port = listener.getsockname()[:2]
        announce(f"http://{f'[{host}]' if ':' in host else host}:{port}")
        server.run([listener])
