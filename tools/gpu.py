"""Run the tests of the `cuda` device on a real GPU, and then its benchmark, which gets the arguments.

python -m tools.gpu [NAME...] [--models FOLDER]
"""

import subprocess
import sys
from pathlib import Path

from upcreek import DeviceError
from upcreek.backends import open_backends
from upcreek.runtime import Options


def python(*arguments: str) -> int:
    return subprocess.run([sys.executable, "-m", *arguments], cwd=Path(__file__).parents[1]).returncode


if __name__ == "__main__":
    # Without this the tests would pass, on the mock of NVIDIA's driver.
    try:
        open_backends("cuda", Options())
    except DeviceError as error:
        sys.exit(str(error))
    tests = python("pytest", "tests/backends/cuda", "-m", "slow", "--numprocesses", "4", "--tb", "short", "-q")
    sys.exit(python("benchmarks.gpu", *sys.argv[1:]) or tests)
