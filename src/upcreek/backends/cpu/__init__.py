"""The `cpu` back end: kernels that Python generates and LLVM compiles for the host.

segment ─machine passes─▶ fused graph ─converters─▶ program of steps ─runner─▶ results
                                           └─ kernels ─native─▶ machine code
"""

from __future__ import annotations

from functools import cached_property

from upcreek.backends.cpu.converters.chains import joins
from upcreek.backends.cpu.converters.table import TABLE
from upcreek.backends.cpu.emitter import compile_partition
from upcreek.backends.cpu.native.targets import Target, choose_target, host_targets
from upcreek.errors import UnsupportedError
from upcreek.ir import Graph, Node
from upcreek.passes.dots import fuse_dots
from upcreek.passes.fusion import fuse
from upcreek.passes.layout import to_channels_last
from upcreek.passes.lookups import tabulate_products
from upcreek.passes.producer_consumer import chain
from upcreek.passes.windows import unfold_computed_filters
from upcreek.runtime import Backend, Executable, Options
from upcreek.runtime.cores import usable_cores

_MOST_THREADS = 256


class CpuBackend(Backend):
    name = "cpu"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        if options.precision != "fp32":
            raise UnsupportedError(f"the cpu device computes in fp32, not {options.precision}")
        self.threads = min(options.threads or usable_cores(), _MOST_THREADS)

    @cached_property
    def target(self) -> Target:
        return choose_target()

    def connect(self) -> str:
        usable = ", ".join(target.name for target in host_targets())
        return f"{self.target.name} kernels on {self.threads} threads (this processor runs {usable})"

    def declines(self, node: Node) -> str | None:
        return TABLE.declines(node)

    def compile(self, graph: Graph) -> Executable:
        graph = tabulate_products(unfold_computed_filters(graph))
        fused = fuse_dots(fuse(to_channels_last(graph), TABLE.takes_epilogue))
        return compile_partition(chain(fused, joins), self.target, self.threads)
