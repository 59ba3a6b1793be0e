"""A process that compiles kernels: one JSON line in, one out. It runs as a script, and imports nothing of upcreek."""

from __future__ import annotations

import base64
import importlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

SCRATCH_PARAMETERS = 2
"""Triton adds these pointers to every kernel's own. None of ours uses them."""


def choose_assembler(capability: int, cuda: int) -> None:
    """Triton brings two versions of ptxas, and picks by the GPU alone. A driver for CUDA 12 needs the older."""
    from triton import knobs
    from triton.backends.nvidia.compiler import get_ptxas

    def is_too_new() -> bool:
        return int(get_ptxas(capability).version.split(".")[0]) > cuda

    if is_too_new():
        os.environ["TRITON_PTXAS_BLACKWELL_PATH"] = knobs.nvidia.ptxas.path
    if is_too_new():
        raise RuntimeError(f"its ptxas {get_ptxas(capability).version} is too new for CUDA {cuda}: update the driver")


def compile_kernel(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    import triton
    from triton.backends.compiler import GPUTarget

    choose_assembler(job["capability"], job["cuda"])
    name, parameters = job["name"], job["parameters"]
    (folder / f"{name}.py").write_text(job["text"])
    importlib.invalidate_caches()
    signature = {parameter: type_ for parameter, type_, _ in parameters}
    hints = {(at,): [["tt.divisibility", divisor]] for at, (_, _, divisor) in enumerate(parameters) if divisor > 1}
    source = triton.compiler.ASTSource(getattr(importlib.import_module(name), name), signature, attrs=hints)
    kernel = triton.compile(source, target=GPUTarget("cuda", job["capability"], 32), options=job["options"])
    facts = kernel.metadata
    # A launch passes bare memory, so a change in Triton's convention must stop here.
    found = [int(bits) for bits in re.findall(rf"\.param \.[a-z](\d+) [^,\n]*{name}_param_\d+", kernel.asm["ptx"])]
    passed = [64 if type_[0] == "*" else int(type_[-2:]) for type_ in signature.values()] + [64] * SCRATCH_PARAMETERS
    if found != passed or facts.global_scratch_size or facts.profile_scratch_size:
        raise RuntimeError(f"the kernel wants scratch memory, or arguments of {found} bits and not {passed}")
    cubin = base64.b64encode(kernel.asm["cubin"]).decode()
    return {"threads": 32 * facts.num_warps, "shared_memory": facts.shared, "cubin": cubin}


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory(prefix="upcreek-") as folder:
        os.environ["TRITON_CACHE_DIR"] = sys.path[0] = folder
        for line in sys.stdin:
            try:
                reply = compile_kernel(json.loads(line), Path(folder))
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error} {error.__cause__ or ''}"}
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
