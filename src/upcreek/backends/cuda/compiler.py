"""Compiles kernels with Triton, several at once, or finds them in the cache.

Triton runs in other processes. That uses every core, and keeps its LLVM apart from llvmlite's and from any that the
application has loaded. A warm start never imports it.
"""

from __future__ import annotations

import base64
import json
import os
import subprocess
import sys
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import NamedTuple

from rich.console import Console
from rich.progress import track

from upcreek.backends.cuda import worker
from upcreek.backends.cuda.kernel import KernelSource
from upcreek.errors import DeviceError
from upcreek.runtime import cache

_MOST_WORKERS = 16
_IDLE_SECONDS = 10
"""How long a worker waits for the next model, as starting one takes longer than compiling a kernel."""
_ASSEMBLER_SETTINGS = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "PTXAS_OPTIONS")


class Target(NamedTuple):
    capability: int
    cuda: int
    """The driver's major version. It loads no cubin from the assembler of a later one."""


@dataclass(frozen=True)
class Binary:
    threads: int
    shared_memory: int
    cubin: bytes


def triton_version() -> str:
    try:
        return metadata.version("triton")
    except metadata.PackageNotFoundError:
        raise DeviceError("the cuda device needs Triton, which upcreek's `cuda` extra installs") from None


def compile_kernels(sources: Iterable[KernelSource], target: Target, workers: int) -> dict[KernelSource, Binary]:
    settings = zlib.crc32(ascii([os.environ.get(name) for name in _ASSEMBLER_SETTINGS]).encode())
    toolchain = f"sm{target.capability}_cuda{target.cuda}_triton{triton_version()}_{settings:08x}"
    names = {source: f"{toolchain}_{source.name}" for source in sources}
    entries = {source: entry for source, name in names.items() if (entry := cache.read(name))}
    if missing := [source for source in names if source not in entries]:
        console = Console(stderr=True)
        with ThreadPoolExecutor(min(workers, _MOST_WORKERS)) as pool:
            compiled = zip(missing, pool.map(partial(_compile, target=target), missing))
            title, hidden = f"Compiling {len(missing)} GPU kernels", not console.is_terminal
            for source, entry in track(compiled, title, len(missing), console=console, transient=True, disable=hidden):
                cache.write(names[source], entry)
                entries[source] = entry
    return {source: _unpack(entry) for source, entry in entries.items()}


def _unpack(entry: bytes) -> Binary:
    fields = json.loads(entry)
    return Binary(fields["threads"], fields["shared_memory"], base64.b64decode(fields["cubin"]))


def _compile(source: KernelSource, target: Target) -> bytes:
    job = {"name": source.name, "text": source.text, "parameters": source.parameters, "options": dict(source.options)}
    try:
        process = _idle[target].pop()
    except IndexError:
        process = _Worker(target)
    reply = process.compile(json.dumps(job | target._asdict()).encode())
    if problem := json.loads(reply).get("error") if reply else "its process ended":
        kernel = f"{source.name} for sm_{target.capability}"
        raise DeviceError(f"Triton {triton_version()} cannot compile {kernel}: {problem}")
    return reply


class _Worker:
    """It serves one target, because Triton remembers which assembler it has chosen."""

    def __init__(self, target: Target) -> None:
        self._target = target
        # The application's own settings for Triton, such as its interpreter, are not meant for these kernels.
        environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
        command, pipe = [sys.executable, worker.__file__], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
        self._timer: threading.Timer | None = None

    def compile(self, job: bytes) -> bytes:
        """The reply, or nothing if the process has died."""
        assert self._process.stdin and self._process.stdout
        if self._timer:
            self._timer.cancel()
        with suppress(BrokenPipeError):
            self._process.stdin.write(job + b"\n")
            self._process.stdin.flush()
        if reply := self._process.stdout.readline():
            self._timer = threading.Timer(_IDLE_SECONDS, self._retire)
            self._timer.daemon = True
            self._timer.start()
            _idle[self._target].append(self)
        return reply

    def _retire(self) -> None:
        with suppress(ValueError):  # it has just been given more work
            _idle[self._target].remove(self)
            self._process.communicate()


_idle: defaultdict[Target, list[_Worker]] = defaultdict(list)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
