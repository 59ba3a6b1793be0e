"""Random numbers, which an export leaves to the generator of the runtime that runs it."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from upcreek.backends.onnx.converters.table import converts
from upcreek.backends.onnx.operators import Onnx
from upcreek.ir import Node, Size, Value
from upcreek.ir.random_key import RANDOM_KEY
from upcreek.ops import RandomUniform
from upcreek.passes.rewrite import Rewriter

_SEEDS = 2**24
"""ONNX stores a seed as a float32."""


@dataclass(frozen=True)
class _Draw(Onnx):
    """The counter is not written. It keeps two draws of one shape from being folded or merged."""

    counter: tuple[Size, ...] = ()


def _has_own_seed(node: Node) -> str | None:
    return None if RANDOM_KEY in node.needs else "its own seed fixes its random numbers, which ONNX would draw anew"


@converts(RandomUniform, unless=[_has_own_seed])
def random_uniform(g: Rewriter, op: RandomUniform, node: Node) -> Value:
    """The sum, modulo 1, of two draws, of which neither would do alone.

    Without a seed, ONNX Runtime gives nodes of different subgraphs the same stream. With one, every session repeats.
    """
    place = [word if isinstance(word, int) else None for word in op.counter]
    like = g.full(op.shape, 0, np.float32)  # OpenVINO refuses to draw float64

    def draw(stream: int | None) -> Value:
        seed = float(1 + zlib.crc32(repr([stream, *place]).encode()) % _SEEDS)
        settings = () if stream is None else (("seed", seed),)
        return g.cast(g.emit(_Draw("RandomUniformLike", settings, (like.type,), counter=op.counter), like), op.dtype)

    total = draw(None) + draw(0)
    if op.dtype == np.float64:
        total += draw(1) * float(np.finfo(np.float32).eps)
    # ONNX's may be exactly 0 or 1, and their logarithms are taken. The margin is float32's, as OpenVINO computes in it.
    margin = float(np.finfo(np.float32).epsneg)
    return g.clip(total - g.apply("floor", total), margin, 1 - margin)
