"""Starts `upcreek serve` on a free port of the loopback address."""

import http.client
import json
import subprocess
import sys
from contextlib import closing, contextmanager
from typing import NamedTuple


class Server(NamedTuple):
    process: subprocess.Popen
    address: str
    """Its host and port."""

    def connect(self):
        return closing(http.client.HTTPConnection(self.address, timeout=120))

    def ask(self, path, body=None, headers=None):
        """The status and the body, parsed if it is JSON. A dict is sent as JSON."""
        with self.connect() as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, content, headers or {})
            response = connection.getresponse()
            content = response.read()
            return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content

    def metric(self, name):
        lines = self.ask("/metrics")[1].decode().splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))


@contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "upcreek", "serve", "--port", "0", "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield Server(process, json.loads(process.stdout.readline())["url"].removeprefix("http://"))
        finally:
            process.kill()
