"""Starting a program of programs.py on one engine, and asking it to do its job."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tools.downstream.environments import module_of, project_python
from tools.downstream.models import OTHER_MODELS, lay_out

RECORDING = Path(__file__).with_name("texts.json")
"""The text that each program gives on the engine that it was written for."""
RESULTS = Path(__file__).with_name("results.json")
"""The same for each script."""

REQUIRED_BY_PADDLE = {"paddleocr3": {"enable_mkldnn": False}}
"""With its defaults, PaddleOCR 3 stops at the detector's first interpolation on Paddle 3.3.1."""

_VARIABLES_FOR_PADDLE = {
    "paddlex": {"PADDLE_PDX_ENABLE_MKLDNN_BYDEFAULT": "False"},  # for the same reason
    "paddleclas": {"FLAGS_enable_pir_api": "0"},  # or Paddle 3 looks only for a .json graph
}


class Answer(NamedTuple):
    text: list[str]
    seconds: float


@contextmanager
def started(project: str, engine: str, /, **options: object) -> Iterator[Callable[[], Answer]]:
    """Start the program on the "real" engine or "upcreek". If it fails, so does the request, with its log."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+", errors="replace") as log:
        lay_out(Path(scratch))
        for lay_out_other in OTHER_MODELS.get(project, ()):
            lay_out_other(Path(scratch))
        variables = os.environ | {"PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True", "PADDLE_PDX_CACHE_HOME": scratch}
        variables["ORT_DISABLE_TELEMETRY"] = "1"
        if engine == "real":
            variables |= _VARIABLES_FOR_PADDLE.get(project, {})
        command = [project_python(project, engine)]
        if engine == "upcreek":
            variables["PYTHONPATH"] = str(Path(__file__).parents[2] / "src")
            command += ["-m", "upcreek", "exec", f"--{module_of(project)}"]
        command += [Path(__file__).with_name("programs.py"), project, scratch, json.dumps(options)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen(command, cwd=scratch, env=variables, bufsize=0, **pipes) as process:

            def ask() -> Answer:
                with suppress(BrokenPipeError):
                    process.stdin.write(b"\n")
                if line := process.stdout.readline():
                    return Answer(**json.loads(line))
                status = process.wait()
                log.seek(0)
                raise RuntimeError(f"{project} on {engine} ended with status {status}:\n{log.read()}")

            try:
                yield ask
            finally:
                process.kill()
