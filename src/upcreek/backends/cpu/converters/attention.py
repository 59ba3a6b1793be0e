"""Attention as one kernel."""

from __future__ import annotations

from dataclasses import replace

from upcreek.backends.codegen.table import take_apart
from upcreek.backends.cpu.converters.elementwise import as_matrices, as_matrix, epilogue_and_output
from upcreek.backends.cpu.converters.matmul import batched_gemm, computed_b
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.attention import IN_BLOCK, AttentionWeights
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.gemm import AProducer
from upcreek.backends.cpu.kernels.lines import Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.normalization import SoftmaxLines
from upcreek.ir import Node, Value, prod, same_shape
from upcreek.runtime.views import View


def can_run(scores: Node, result: Node) -> bool:
    """Not where the values have batches that the scores lack, for which those would be computed again."""
    return same_shape(scores.output.shape[:-1], result.output.shape[:-1])


def attention(e: Emitter, first: Node, last: Node, result: Value) -> View:
    (_, (queries, keys), scoring), (_, (_, values), post_ops) = take_apart(first), take_apart(last)
    *batch, dim_m, length = shape = first.output.shape
    depth = queries.shape[-1]
    q, k, v = e.view(queries).broadcast([*batch, dim_m, depth]), computed_b(e, keys), computed_b(e, values)
    masks = map(e.view, scoring.operands)
    epilogue, output = epilogue_and_output(e, replace(post_ops, output=result), q, k, v, *masks)
    weighting = batched_gemm(e, AProducer(), v, Matrix.of(output), epilogue, batch, dim_m, length)
    score_epilogue = Epilogue(scoring.expression, as_matrices(e, scoring.operands, shape))
    scores = batched_gemm(e, as_matrix(e, q), k, IN_BLOCK, score_epilogue, batch, dim_m, depth)
    softmax = SoftmaxLines(Lines(prod(shape[:-1]), length, 1, e.target.lanes), IN_BLOCK, IN_BLOCK, log=False)
    weights = AttentionWeights(replace(scores, blocking=weighting.blocking), softmax, softmax.lines.group_elements)
    e.call(replace(weighting, a=weights))
    return output
