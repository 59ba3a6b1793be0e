"""Virtual environments for the programs that upcreek is compared with, built on first use.

    python -m tools.environments paddle3      # prints the path of that environment's Python

An environment that needs another Python, say 3.7, takes it from $UPCREEK_PYTHON3_7, from `python3.7` on the
PATH, or from conda-forge through micromamba.
"""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.cache import cache_folder


@dataclass(frozen=True)
class Environment:
    """The Python versions that have wheels, preferred first, and the pip commands to run, in order."""

    pythons: tuple[str, ...]
    steps: tuple[str, ...]


MODERN = ("3.12", "3.11", "3.10")
# The pip that comes with Python 3.7 picks releases that need a newer Python.
LAST_PIP_FOR_37 = "install pip==24.0"
ENVIRONMENTS = {
    "paddle1": Environment(("3.7",), (LAST_PIP_FOR_37, "install paddlepaddle==1.8.5 protobuf<3.21")),
    "paddle2": Environment(MODERN, ("install paddlepaddle==2.6.2 numpy<2 setuptools<81",)),
    "paddle3": Environment((*MODERN, "3.13"), ("install paddlepaddle==3.3.1 setuptools<81",)),
    "paddlelite": Environment(("3.7",), (LAST_PIP_FOR_37, "install paddlelite==2.12 numpy")),
    # These write the meta versions 0 and 1.
    "paddlelite2.6": Environment(("3.7",), (LAST_PIP_FOR_37, "install paddlelite==2.6.3 numpy")),
    "paddlelite2.7": Environment(("3.7",), (LAST_PIP_FOR_37, "install paddlelite==2.7.1 numpy")),
    # Without --no-deps OpenVINO brings openvino-telemetry, which reports usage to an outside host.
    "openvino": Environment((*MODERN, "3.13"), ("install numpy packaging", "install --no-deps openvino==2026.5.*")),
    "onnxruntime": Environment(("3.12", "3.11", "3.13"), ("install onnxruntime==1.32.*",)),
    # The peers with their own quantisers. NNCF, too, would bring openvino-telemetry.
    "quantizers": Environment(
        ("3.12", "3.11", "3.13"),
        (
            "install numpy<2.5 networkx psutil pydot rich safetensors scikit-learn tabulate",
            "install onnxruntime==1.32.* onnx sympy",
            "install --no-deps openvino==2026.5.* nncf==3.4.*",
        ),
    ),
    # Version 2.1.0 fails on the PP-OCRv4 models.
    "paddle2onnx": Environment(MODERN, ("install paddle2onnx==1.3.1 paddlepaddle==2.6.2 numpy<2 setuptools<81",)),
}


def environment_python(name: str) -> Path:
    """Return the interpreter of the environment `name`, which is built if it is missing or out of date."""
    environment = ENVIRONMENTS[name]
    folder = cache_folder("envs") / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    # Written last, so that an interrupted build starts again.
    stamp = folder / "steps.txt"
    steps = "\n".join(environment.steps)
    if not (python.exists() and stamp.exists() and stamp.read_text() == steps):
        print(f"Building the environment {name} in {folder}", file=sys.stderr)
        subprocess.run([_find_python(environment.pythons), "-m", "venv", "--clear", folder], check=True)
        for step in environment.steps:
            subprocess.run([python, "-m", "pip", "--quiet", *step.split()], stdout=sys.stderr, check=True)
        stamp.write_text(steps)
    return python


def _find_python(versions: tuple[str, ...]) -> str:
    if f"{sys.version_info.major}.{sys.version_info.minor}" in versions:
        return sys.executable
    for version in versions:
        if chosen := os.environ.get(_variable(version)):
            return chosen
        # pyenv puts a shim on the PATH for every version it has, and the inactive ones fail.
        found = shutil.which(f"python{version}")
        if found and subprocess.run([found, "--version"], capture_output=True).returncode == 0:
            return found
    version = versions[0]
    need = f"Python {version} is needed: set {_variable(version)} to its path"
    return _from_conda(f"python={version}", "python.exe" if os.name == "nt" else "bin/python", need)


def conda_program(name: str, package: str) -> str:
    """Return the path of a program, from the PATH or else from this package of conda-forge."""
    return shutil.which(name) or _from_conda(package, f"bin/{name}", f"{name} is needed: put it on the PATH")


def _from_conda(package: str, inside: str, need: str) -> str:
    prefix = cache_folder("conda") / package.replace("=", "")
    if not (prefix / inside).exists():
        if not shutil.which("micromamba"):
            sys.exit(f"{need}, or install micromamba.")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
        subprocess.run([*create, "--channel", "conda-forge", package], stdout=sys.stderr, check=True)
    return str(prefix / inside)


def _variable(version: str) -> str:
    return "UPCREEK_PYTHON" + version.replace(".", "_")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=ENVIRONMENTS)
    print(environment_python(parser.parse_args().name))
