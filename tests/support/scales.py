"""The `scale` that `assert_matches` should use for an output, by the operators that compute it.

It is zero, so that the comparison is purely relative, unless terms can cancel on the way to the output. Probabilities
are always compared relatively, because the rounding of a logit changes its probability by a factor.
"""

import re

from tests.support.compare import typical, typical_or_one
from upcreek import ops

_ALWAYS_SUMS = (
    ops.Conv,
    ops.ConvTranspose,
    ops.Cumsum,
    ops.MatMul,
    ops.Normalize,
    ops.Recurrent,
    ops.RoiAlign,
    ops.Viterbi,
    ops.Control,  # its regions may hold any of these
)
# These can be near zero where their operands are not, so they magnify the rounding of a computed operand.
_CANCELLING_FUNCTIONS = {"add", "subtract", "log", "sin", "cos", "tan"}

_CANCELLING_PADDLE_OPERATORS = re.compile(
    # Sums of products
    r"conv|^(fc|mul|matmul.*|bmm|mv|dot|multi_dot|addmm|einsum|bilinear.*|cross|cos_sim)$|gru|lstm|rnn|fft"
    r"|inverse|^det"
    # Other sums, and weighted means
    r"|add|sub|sum|mean|trace|norm|^lrn$|pool|^fold$|(linear|cubic)_interp|lerp|linspace|grid|roi_align|^scale$"
    r"|interp_antialias|roi_perspective|affine_channel|scatter|put_along|index_put|viterbi"
    # Corners of boxes
    r"|box|proposals"
    # Functions that Paddle computes through a difference, such as 1 + erf(x) or log(1 + exp(x))
    r"|^[gcs]?elu$|softplus|soft_relu|mish|logsigmoid|log_softmax|tanh_shrink|hard_?s(igmoid|wish)"
)

SIGMOIDS = ("sigmoid", "silu", "swish", "swiglu")
"""ONNX Runtime computes a sigmoid as 1/2 plus a polynomial."""


def scale_of_value(value):
    """For a value of a graph of core operators."""
    if value.producer and isinstance(value.producer.op, ops.Softmax):
        return 1 if value.producer.op.log else 0  # the logarithm is that of a sum of at least 1
    waiting, seen = [value], set()
    while waiting:
        node = waiting.pop().producer
        if node and node not in seen:
            if _cancels(node):
                return typical
            seen.add(node)
            waiting += node.inputs
    return 0


def _cancels(node):
    match node.op:
        case ops.Elementwise("remainder"):  # some runtimes compute x - y * floor(x / y)
            return True
        case ops.Elementwise(function):
            return function in _CANCELLING_FUNCTIONS and any(value.producer for value in node.inputs)
        case ops.Reduce() | ops.SegmentReduce() | ops.Pool() | ops.AdaptivePool():
            return node.op.kind in ("sum", "mean")
        case ops.Resize():
            return node.op.method != "nearest"
        case ops.Scatter():
            return node.op.combine == "add"
        case ops.Softmax():
            return node.op.log
    return isinstance(node.op, _ALWAYS_SUMS)


def scale_of_variable(program, name, *, coarse=()):
    """For a variable of a Paddle program. The runtime computes the `coarse` operators from numbers near 1."""
    needed, is_last, scale = {name}, True, 0
    fed = [[variable.name] for variable in program.inputs.values()]
    for operation in reversed(program.block.operations):
        if needed.isdisjoint(operation.output_names):
            continue
        needed.update(operation.input_names)
        # Exporters end a model with a scale that only copies.
        if operation.type == "scale" and not operation.attributes.get("bias"):
            continue
        if operation.type in coarse:
            return typical_or_one
        if is_last and operation.type in ("softmax", "sigmoid"):
            return 0
        has_zeros = operation.type in ("sin", "cos", "tan") and any(
            list(x) not in fed for x in operation.inputs.values()
        )
        if operation.blocks or has_zeros or _CANCELLING_PADDLE_OPERATORS.search(operation.type):
            scale = typical
        is_last = False
    return scale
