"""Random numbers."""

from __future__ import annotations

from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.random import RandomUniformKernel
from upcreek.ir import Node
from upcreek.ops import RandomUniform
from upcreek.runtime.views import View


@converts(RandomUniform)
def random_uniform(e: Emitter, op: RandomUniform, node: Node) -> View:
    output = e.output(node.output)
    e.call(RandomUniformKernel(op.counter, node.output.size, output.address))
    return output
