"""The `cuda` back end: kernels that Python writes in Triton, compiled ahead of time and launched through the driver.

partition ─machine passes─▶ fused graph ─converters─▶ program of launches ─runner─▶ results
                                             └─ kernels ─compiler─▶ cubins
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

from upcreek.backends.cuda import compiler
from upcreek.backends.cuda.converters.producer_consumer import fuse_producers
from upcreek.backends.cuda.converters.table import TABLE
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.precision import choose_fp16_values
from upcreek.backends.cuda.program import Program
from upcreek.backends.cuda.runner.executable import PartitionExecutable
from upcreek.backends.nvidia import DeviceArray, open_gpu
from upcreek.errors import DeviceError
from upcreek.ir import Array, Graph, Node
from upcreek.passes.fusion import fuse
from upcreek.passes.layout import to_channels_last
from upcreek.passes.precision import Choice, Policy
from upcreek.passes.quantized import decompose_quantizers
from upcreek.runtime import Backend, Executable, Options
from upcreek.runtime.cores import usable_cores

_OLDEST_CAPABILITY = 80
_OLDEST_CUDA = 12
_TYPICAL_MULTIPROCESSORS = 108
"""An A100's. A dump chooses its tiles for so many, since it has no GPU to ask."""

_PASSES: dict[str, Callable[[Graph], Graph]] = {
    "layout": to_channels_last,
    "fusion": lambda graph: fuse(decompose_quantizers(graph), TABLE.takes_epilogue),
}


class CudaBackend(Backend):
    name = "cuda"
    precisions = ("fp32", "fp16")
    smallest_segment = 4
    keeps_arrays = True

    def connect(self) -> str:
        if getattr(sys, "frozen", False):  # where `sys.executable` would start the application again
            raise DeviceError("the cuda device runs Triton in another Python, which a frozen program does not have")
        self.gpu = open_gpu(self.options.index)
        if self.gpu.capability < _OLDEST_CAPABILITY:
            raise DeviceError(f"{self.gpu} is too old: the cuda device needs sm_{_OLDEST_CAPABILITY} (Ampere) or later")
        self._target = compiler.Target(self.gpu.capability, cuda=self.gpu.driver_version // 1000)
        if self._target.cuda < _OLDEST_CUDA:
            raise DeviceError(f"{self.gpu}, needs a newer driver: the cuda device needs CUDA {_OLDEST_CUDA} or later")
        return f"{self.gpu}, and Triton {compiler.triton_version()}"

    def declines(self, node: Node) -> str | None:
        return TABLE.declines(node)

    def explain_precisions(self, graph: Graph) -> list[Choice]:
        return Policy(self.options.precision, self.options.keeps_fp32).explain(graph)

    def load(self, graph: Graph) -> Executable:
        program = emit(graph, self.options, self.gpu.multiprocessors)
        sources = (launch.source for launch in program.launches)
        binaries = compiler.compile_kernels(sources, self._target, usable_cores())
        return PartitionExecutable(self.gpu, program, binaries)

    def dump(self, graph: Graph) -> Iterator[tuple[str, str]]:
        for number, (name, run_pass) in enumerate(_PASSES.items(), 1):
            graph = run_pass(graph)
            yield f"{number}-{name}.txt", str(graph)
        launches = _emit_fused(graph, self.options, _TYPICAL_MULTIPROCESSORS).launches
        yield f"{len(_PASSES) + 1}-producer_consumer.txt", str(graph)
        for number, source in enumerate(dict.fromkeys(launch.source for launch in launches)):
            yield f"kernel{number}_{source.title}.py", source.text

    def adopt(self, given: Any) -> DeviceArray | None:
        return DeviceArray.adopt(self.gpu, given)

    def upload(self, array: Array) -> DeviceArray:
        return DeviceArray.of(self.gpu, array)


def emit(graph: Graph, options: Options, multiprocessors: int) -> Program:
    for run_pass in _PASSES.values():
        graph = run_pass(graph)
    return _emit_fused(graph, options, multiprocessors)


def _emit_fused(fused: Graph, options: Options, multiprocessors: int) -> Program:
    """It first joins producers to their consumers, in place."""
    kept = set(Policy(options.precision, options.keeps_fp32).layers_in("fp32", fused))
    fuse_producers(fused, kept)
    fp16_values = choose_fp16_values(fused, kept) if options.precision == "fp16" else None
    return Emitter(fused, fp16_values, kept, multiprocessors).finish()
