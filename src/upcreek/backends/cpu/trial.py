"""A microkernel's trial on the user's processor, which it must pass before any model relies on it.

Most have never run on real hardware, and what a processor says of itself does not tell how fast they are.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from upcreek.backends.cpu.compiling import compile_partition
from upcreek.backends.cpu.native.dot_products import DotProduct
from upcreek.backends.cpu.native.targets import TARGETS
from upcreek.backends.cpu.runner.executable import CpuExecutable
from upcreek.ir import Array, Value
from upcreek.ops import Builder
from upcreek.runtime import Options
from upcreek.runtime.constants import ConstantPool

_M, _K, _N = 193, 514, 520
"""Each leaves a partial tile."""
_ROUNDS = 25
_MIN_GAIN = 1.15
_TOLERANCES = {"int8": 1e-5, "bf16": 1e-5, "fp16": 2e-3}
"""Of the largest output. Floats may be summed in another order."""


def is_right(dot: DotProduct) -> bool:
    """Whether it gives what its twin gives. Warns if not."""
    native, twin = _product(dot)(), _product(replace(dot, is_twin=True))()
    if np.abs(native - twin).max() <= _TOLERANCES[dot.precision] * np.abs(twin).max():
        return True
    message = f"the {dot} microkernel gives wrong results on this processor, so it is not used. Please report this"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
    return False


def is_faster(dot: DotProduct) -> bool:
    """Whether it beats fp32 on a layer that suits it. The best of many short runs is little affected by other work."""
    products, best = [_product(dot), _product(dot, "fp32")], [float("inf")] * 2
    for _ in range(_ROUNDS):
        for index, product in enumerate(products):
            start = time.perf_counter()
            product()
            best[index] = min(best[index], time.perf_counter() - start)
    return best[0] * _MIN_GAIN < best[1]


def _product(dot: DotProduct, precision: str | None = None) -> Callable[[], Array]:
    random = np.random.default_rng(0)
    a, b = (random.uniform(-1, 1, shape).astype(np.float32) for shape in ((_M, _K), (_K, _N)))
    a[0], b[:, 0], b[:, 1] = 1, 1, -1  # the largest sums, at which an instruction might saturate
    with Builder([x := Value(a.dtype, a.shape)]) as g:
        product = g.matmul(x, g.constant(b))
    graph = g.finish([product])
    artifact = compile_partition(
        graph, TARGETS[dot.isa], ConstantPool(), Options(precision=precision or dot.precision), dot
    )
    executable = CpuExecutable(artifact, threads=1)
    return lambda: executable([a], {})[0]
