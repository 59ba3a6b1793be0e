"""Run Python for 64-bit Windows under Wine, which is how upcreek is tested for Windows on a Linux machine.

    python -m tools.emulate_windows -m pytest tests/backends/cpu tests/ocr
    python -m tools.emulate_windows -m upcreek ocr scan.png

It needs Debian's wine and wine64, and micromamba. On first use it unpacks conda-forge's Windows Python and the
Windows wheels.
"""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path, PureWindowsPath
from typing import IO

from tools.cache import cache_folder
from tools.environments import conda_program

_ROOT = Path(__file__).parents[1]
# Later releases call VariantToString and CopyFile2, which Wine 8 lacks.
_PYTHON = "3.11"
# Later releases of typer import pydantic_core, which Wine 8 cannot load.
_PACKAGES = ["flatbuffers", "gevent", "ml_dtypes", "pytest", "pytest-xdist", "tritonclient[http]", "typer==0.20.0"]
_EXTRAS = "litert,ocr,onnx,serve,special"
# Without these Wine offers to download Mono and Gecko, and waits in its debugger after a crash.
_DISABLED = "mscoree,mshtml=;winedbg.exe=d"


def on_drive_z(path: Path) -> str:
    return str(PureWindowsPath("Z:/", path.resolve()))


def wine_variables(root: Path) -> dict[str, str]:
    return {"WINEPREFIX": str(root / "prefix"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": _DISABLED}


def system() -> Path:
    root = cache_folder("windows") / _PYTHON
    # Written last, so that an interrupted build starts again.
    stamp, wanted = root / "complete", " ".join([_EXTRAS, *_PACKAGES])
    if not (stamp.exists() and stamp.read_text() == wanted):
        shutil.rmtree(root, ignore_errors=True)
        options = ["--yes", "--quiet", "--prefix", root / "python", "--platform", "win-64", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", *options, f"python={_PYTHON}"], check=True)
        # Unlike pip, uv reads the requirements' markers as Windows would.
        options = ["--quiet", "--target", root / "python/Lib/site-packages", "--python", sys.executable]
        options += ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", _PYTHON]
        uv = conda_program("uv", "uv")
        subprocess.run([uv, "pip", "install", *options, f"{_ROOT}[{_EXTRAS}]", *_PACKAGES], check=True)
        for command in (["wineboot", "--init"], ["winecfg", "-v", "win10"]):
            subprocess.run(["wine", *command], env=os.environ | wine_variables(root), check=True)
        install_command(root)
        stamp.write_text(wanted)
    return root


def install_command(root: Path) -> None:
    """Only a pip that runs on Windows writes upcreek.exe."""
    subprocess.run([conda_program("uv", "uv"), "build", "--quiet", "--wheel", "--out-dir", root, _ROOT], check=True)
    (wheel,) = root.glob("upcreek-*.whl")
    options = ["--quiet", "--no-index", "--no-deps", "--no-compile", "--ignore-installed", "--no-warn-script-location"]
    for arguments in (["ensurepip"], ["pip", "--isolated", "install", *options, on_drive_z(wheel)]):
        if run_python(root, ["-m", *arguments]):
            sys.exit(f"{arguments[0]} failed under Wine")


def run_python(root: Path, arguments: list[str]) -> int:
    variables = wine_variables(root) | {
        # NumPy needs Microsoft's own C runtime, and LiteRT its C++ runtime. Both come with this Python.
        "WINEDLLOVERRIDES": f"{_DISABLED};ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b",
        "WINEPATH": ";".join(map(on_drive_z, [root / "python", root / "python/Library/bin"])),
        # This comes before the installed copy, so that the working tree is what runs.
        "PYTHONPATH": on_drive_z(_ROOT / "src"),
        # Wine says that it has made a symbolic link, and makes none. Most Windows accounts may not make one.
        "HF_HUB_DISABLE_SYMLINKS": "1",
        "UPCREEK_DEV_CACHE": on_drive_z(cache_folder("")),
    }
    # Python fails to start under Wine where a standard stream is a file, so it gets pipes.
    command, pipe = ["wine", root / "python/python.exe", *arguments], subprocess.PIPE
    with subprocess.Popen(
        command, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
    ) as wine:
        errors = threading.Thread(target=_relay, args=(wine.stderr, sys.stderr.buffer))
        errors.start()
        _relay(wine.stdout, sys.stdout.buffer)
        errors.join()
    return wine.returncode


def _relay(source: IO[bytes], destination: IO[bytes]) -> None:
    while chunk := os.read(source.fileno(), 1 << 16):
        destination.write(chunk)
        destination.flush()


if __name__ == "__main__":
    if missing := [program for program in ("wine", "micromamba") if not shutil.which(program)]:
        sys.exit(f"{' and '.join(missing)} not found: apt-get install wine wine64, and install micromamba")
    sys.exit(run_python(system(), sys.argv[1:]))
