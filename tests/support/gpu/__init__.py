"""A GPU for a machine with none: a strict mock of NVIDIA's driver, and Triton's interpreter behind it.

The real cuda-bindings and all of upcreek run on top. Only Triton's compiler is left out, unless it is asked for.

python -m tests.support.gpu SCRIPT ARGUMENT...    runs a script with such a GPU
"""

import ctypes
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

from tests.support.gpu.driver import Driver
from upcreek.backends.cuda import compiler
from upcreek.backends.nvidia import open_gpu

# cuda-bindings asks this one function for all the others.
_LIBRARY = """
void *(*find)(const char *);
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
    *function = find(name);
    if (status) *status = !*function;
    return 0;
}
"""


@cache
def has_driver():
    """Whether NVIDIA's own is installed."""
    try:
        return not hasattr(ctypes.CDLL("libcuda.so.1"), "find")
    except OSError:
        return False


@cache
def _install():
    """A process keeps its driver for good. Outside `simulated` this one says that it is a stub, as good as none."""
    assert not has_driver()
    driver = Driver()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libcuda.so.1")
        command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", path]
        subprocess.run(command, input=_LIBRARY, text=True, check=True)
        ctypes.c_void_p.in_dll(ctypes.CDLL(path), "find").value = driver.finder
    return driver


@contextmanager
def simulated(*, compiles=False, **properties):
    """Plug in a GPU, and give its `Driver`. With `compiles`, kernels also go through the compiler and the cache."""
    driver, compile_kernels = _install(), compiler.compile_kernels

    def compile_and_note(sources, *arguments):
        sources = list(sources)
        placeholders = {
            source: compiler.Binary(32 * dict(source.options)["num_warps"], 0, b"\x7fELF") for source in sources
        }
        binaries = compile_kernels(sources, *arguments) if compiles else placeholders
        driver.kernels.update({source.name: (source, binary) for source, binary in binaries.items()})
        return binaries

    open_gpu.cache_clear()
    with (
        mock.patch.multiple(driver, present=True, calls=[], faults={}, **properties),
        mock.patch.object(compiler, "compile_kernels", compile_and_note),
    ):
        try:
            yield driver
        finally:
            open_gpu.cache_clear()
            complaints, driver.complaints = driver.complaints, []
            if complaints:
                raise complaints[0]
