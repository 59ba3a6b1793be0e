"""Operators on ragged tensors: rows that offsets divide into sequences."""

from __future__ import annotations

from upcreek.backends.cpu.converters.indexing import rows_of
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.segments import CheckOffsets, SegmentReduceKernel, Sequences, ViterbiKernel
from upcreek.ir import Node, prod
from upcreek.ops import SegmentReduce, Viterbi
from upcreek.ops.segments import MISFIT
from upcreek.runtime.views import View


def checked_sequences(e: Emitter, node: Node) -> Sequences:
    """The sequences of a node whose first inputs are rows and their offsets."""
    x, offsets = node.inputs[:2]
    sequences = Sequences(e.dense(offsets).address, offsets.shape[0] - 1, x.shape[0])
    e.call(CheckOffsets(sequences), MISFIT + ", which is {}")
    return sequences


@converts(SegmentReduce)
def segment_reduce(e: Emitter, op: SegmentReduce, node: Node) -> View:
    x, sequences, output = node.inputs[0], checked_sequences(e, node), e.output(node.output)
    e.call(SegmentReduceKernel(op.kind, rows_of(e, x), sequences, prod(x.shape[1:]), output.address))
    return output


@converts(Viterbi)
def viterbi(e: Emitter, op: Viterbi, node: Node) -> list[View]:
    x, sequences = node.inputs[0], checked_sequences(e, node)
    transitions, start, stop = (e.dense(value).address for value in node.inputs[2:])
    path, scores = map(e.output, node.outputs)
    arrivals = e.temporary(x.dtype, x.shape).address
    emissions, tags = e.dense(x).address, x.shape[1]
    e.call(ViterbiKernel(emissions, sequences, tags, transitions, start, stop, arrivals, path.address, scores.address))
    return [path, scores]
