"""The `cpu` back end: kernels that Python generates and LLVM compiles for the host.

partition ─machine passes─▶ fused graph ─converters─▶ bytecode ─┬─▶ artifact ─runner─▶ results
                                             └─ kernels ─LLVM───┘

Methods import the compiler only when they need it, since a start from the cache does not.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from upcreek.backends.cpu.native.loader import toolchain
from upcreek.backends.cpu.native.targets import Target, choose_target, host_targets
from upcreek.backends.cpu.runner.artifact import Artifact
from upcreek.backends.cpu.runner.executable import CpuExecutable
from upcreek.ir import Graph, Node
from upcreek.runtime import Backend, Executable, Options
from upcreek.runtime.constants import ConstantPool
from upcreek.runtime.cores import usable_cores

if TYPE_CHECKING:
    from upcreek.backends.cpu.native.dot_products import DotProduct

_MAX_THREADS = 256


class CpuBackend(Backend):
    name = "cpu"

    def __init__(self, options: Options, target: Target | None = None) -> None:
        """For a `target` that this processor lacks, it can compile but not load."""
        super().__init__(options)
        self._target = target
        self.threads = min(options.threads or usable_cores(), _MAX_THREADS)

    @classmethod
    def variants(cls, options: Options, target: Target) -> Iterator[CpuBackend]:
        """One for each kind of processor with this instruction set, as far as the precision tells them apart."""
        from upcreek.backends.cpu.dispatch import dot_products_of

        for dot in (*dot_products_of(target, options.narrow_precision), None):
            backend = cls(options, target)
            backend.dot = dot
            yield backend

    @property
    def target(self) -> Target:
        self._target = self._target or choose_target()
        return self._target

    @cached_property
    def dot(self) -> DotProduct | None:
        """The instruction for narrow numbers: unless one is assigned, the best that this processor has."""
        from upcreek.backends.cpu.dispatch import choose_dot_product

        return choose_dot_product(self.target, self.options.narrow_precision)

    def instructions(self, *, is_quantized: bool) -> str:
        dot = self._dot_if_needed(is_quantized=is_quantized)
        return f"{self.target.name} with {dot}" if dot else self.target.name

    def connect(self) -> str:
        usable = ", ".join(target.name for target in host_targets())
        return f"{self.target.name} kernels on {self.threads} threads (this processor runs {usable})"

    def declines(self, node: Node) -> str | None:
        from upcreek.backends.cpu.converters.table import TABLE
        from upcreek.passes.decompositions.float16 import has_float16, widen_float16

        if not has_float16(graph := Graph.of(node)):
            return TABLE.declines(node)
        return next(filter(None, map(TABLE.declines, widen_float16(graph.copy()).nodes)), None)

    def compile(self, graph: Graph, pool: ConstantPool) -> Artifact:
        from upcreek.backends.cpu.compiling import compile_partition

        return compile_partition(graph, self.target, pool, self.options, self._dot_for(graph))

    def load(self, artifact: Artifact) -> Executable:
        return CpuExecutable(artifact, self.threads)

    def artifact_key(self, *, is_quantized: bool = False) -> str:
        return f"{toolchain(self.target)} {self._dot_if_needed(is_quantized=is_quantized)}"

    def explain_precisions(self, graph: Graph) -> Iterable[tuple[str, str, str]]:
        from upcreek.backends.cpu.compiling import explain_precisions

        return explain_precisions(graph, self.options, self._dot_for(graph))

    def dump(self, graph: Graph) -> Iterator[tuple[str, str]]:
        from upcreek.backends.cpu.compiling import dump_partition

        return dump_partition(graph, self.target, self.options, self._dot_for(graph))

    def _dot_if_needed(self, *, is_quantized: bool) -> DotProduct | None:
        """Choosing one takes a trial, and ties a plan to fewer processors."""
        return self.dot if is_quantized or self.options.precision != "fp32" else None

    def _dot_for(self, graph: Graph) -> DotProduct | None:
        from upcreek.ops.quantize import has_quantizers

        return self._dot_if_needed(is_quantized=has_quantizers(graph))
