"""One process for each engine, which is stopped except during its own turn, because idle thread pools spin."""

import os
import pickle
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.engines import Engine, Feed
from benchmarks.models import ROOT, Unavailable, files_for, last_line
from tools.cache import cache_folder
from tools.downstream.environments import environment_python  # which also knows those of the OCR programs

TURN_SECONDS = 0.3


@dataclass(frozen=True)
class Settings:
    engines: list[Engine]
    threads: int
    rounds: int
    isa: str | None = None
    models: Path | None = None


def python_of(engine: Engine) -> Path:
    return environment_python(engine.environment) if engine.environment else Path(sys.executable)


def megabytes(field: str, process: int | str = "self") -> float:
    """One of the amounts of memory that Linux reports for a process."""
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024


class Process:
    """An engine with a model loaded. Use it in a `with` block, or it will stay stopped for ever."""

    def __init__(self, engine: Engine, folder: Path, settings: Settings, **variables: str) -> None:
        self._model = (engine.load, *files_for(engine.formats, folder), settings.threads)
        self._variables = variables_for(engine, settings) | variables
        self._command = [python_of(engine), "-m", "benchmarks.worker"]

    def __enter__(self) -> "Process":
        self._log = tempfile.TemporaryFile("w+", errors="replace")
        self.started = time.perf_counter()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = subprocess.Popen(self._command, cwd=ROOT, env=self._variables, **pipes)
        try:
            self._ask("load", *self._model)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()

    def outputs(self, feed: Feed) -> list[np.ndarray]:
        return self._ask("outputs", feed)

    def once(self, feeds: list[Feed]) -> float:
        """The seconds that one run through `feeds` takes."""
        return self._ask("times", feeds, 1, 0)[0]

    def warm(self, feeds: list[Feed]) -> float:
        """The median seconds of runs through `feeds`, leaving out the first, which refills the processor's caches."""
        return statistics.median(self._ask("times", feeds, 2, TURN_SECONDS)[1:])

    def peak_megabytes(self) -> float:
        # Not getrusage, whose peak starts from that of the parent process.
        return megabytes("VmHWM", self._process.pid)

    def resident_megabytes(self) -> float:
        return megabytes("VmRSS", self._process.pid)

    def _ask(self, method: str, *arguments: object) -> Any:
        self._process.send_signal(signal.SIGCONT)
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            error, result = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            status = self._process.wait()
            self._log.seek(0)
            error = f"it ended with status {status}: {last_line(self._log.read())}"
        self._process.send_signal(signal.SIGSTOP)
        if error:
            raise Unavailable(error)
        return result


def variables_for(engine: Engine, settings: Settings) -> dict[str, str]:
    variables = dict(os.environ)
    # PYTHONPATH may choose another checkout of upcreek, but must not put a shim before a peer.
    if engine.environment:
        variables.pop("PYTHONPATH", None)
    # An installed package has its bytecode, and without any, start-up would mostly time Python's compiler.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    variables["PYTHONPYCACHEPREFIX"] = str(cache_folder("bytecode"))
    # OpenVINO, NNCF and ONNX Runtime would report usage to outside hosts.
    variables |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1", "ORT_DISABLE_TELEMETRY": "1"}
    variables |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(settings.threads))
    return variables | ({"UPCREEK_ISA": settings.isa} if settings.isa else {})
