"""Run Python for 64-bit ARM under qemu-user, which is how the NEON kernels are tested on an x86 machine.

    python -m tools.emulate_arm -m pytest tests/backends/cpu tests/test_ppocr.py
    QEMU_CPU=max,pauth=off,sve=off python -m tools.emulate_arm -m pytest tests/backends/cpu/test_precisions.py

The second has the dot-product instructions.
It needs Debian's qemu-user and mmdebstrap. On first use it unpacks Debian's ARM Python and the ARM wheels.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools.cache import cache_folder

_RELEASE, _PYTHON = "bookworm", "3.11"
_PACKAGES = ["cloudpickle", "llvmlite", "numpy", "pillow", "platformdirs", "protobuf", "pytest"]
_PLATFORMS = ["manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64"]


def system() -> Path:
    root = cache_folder("arm") / _RELEASE
    if not (stamp := root / "complete").exists():
        shutil.rmtree(root, ignore_errors=True)
        options = ["--quiet", "--variant=extract", "--arch=arm64", "--include=python3,libstdc++6"]
        subprocess.run(["mmdebstrap", *options, _RELEASE, root], check=True)
        options = ["--target", root / "wheels", "--python-version", _PYTHON, "--only-binary", ":all:"]
        options += [f"--platform={platform}" for platform in _PLATFORMS]
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *options, *_PACKAGES], check=True)
        stamp.touch()
    return root


if __name__ == "__main__":
    if missing := [program for program in ("qemu-aarch64", "mmdebstrap") if not shutil.which(program)]:
        sys.exit(f"{' and '.join(missing)} not found: apt-get install qemu-user mmdebstrap")
    root = system()
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [Path(__file__).parents[1] / "src", root / "wheels"]))
    # The plainest ARMv8: it shows that the kernels need nothing newer, and it is the quickest to emulate.
    os.environ.setdefault("QEMU_CPU", "cortex-a53")
    command = ["qemu-aarch64", "-L", root, root / "usr/bin/python3", *sys.argv[1:]]
    os.execvp(command[0], command)
