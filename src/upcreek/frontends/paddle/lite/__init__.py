"""Undoes what Paddle Lite's optimiser did: its fusions, and its choices of device, layout and precision.

A Lite file then means what the model that it was made from meant, whichever device it was built for.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from upcreek.formats.paddle.program import Operation, Program, Weights
from upcreek.frontends.paddle.lite import fusions, precision
from upcreek.frontends.paddle.lite.chain import Chain


def expand(operation: Operation, weights: Weights) -> list[Operation]:
    """The ordinary operations that one of Lite's stands for. Both arguments are changed."""
    chain = Chain(operation)
    precision.replace_glue(chain, weights)
    fusions.split(chain)
    precision.compute_in_float(chain, weights)
    return chain.operations


def widen_inputs(program: Program) -> Program:
    """Lite declares a float32 input as float16 where a branch or a loop hands it to fp16 kernels."""
    halves = {name: item for name, item in program.inputs.items() if item.dtype == np.float16}
    widened = {name: replace(item, dtype=np.dtype(np.float32)) for name, item in halves.items()}
    return replace(program, inputs=program.inputs | widened)
