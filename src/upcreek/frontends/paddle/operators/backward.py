"""The backward operators that `paddle.grad` leaves in a model whose forward pass takes a first derivative.

Each takes `dy`, the cotangent of its forward operator's output, and gives the cotangents of that operator's inputs.
"""

from __future__ import annotations

from collections.abc import Callable

from upcreek.errors import UnsupportedError
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.elements import line_up
from upcreek.frontends.paddle.operators.reductions import chosen_axes
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import prod
from upcreek.ops.builder import Operand
from upcreek.ops.movement import sum_to

Rule = Callable[[Lowering, Tensor, Tensor], Tensor]

_UNARY: dict[str, tuple[str, Rule]] = {
    "tanh": ("Out", lambda g, y, dy: dy * (1 - y * y)),
    "sigmoid": ("Out", lambda g, y, dy: dy * y * (1 - y)),
    "relu": ("Out", lambda g, y, dy: g.where(y > 0, dy, 0)),
    "exp": ("Out", lambda g, y, dy: dy * y),
    "sqrt": ("Out", lambda g, y, dy: dy * 0.5 / y),
    "rsqrt": ("Out", lambda g, y, dy: dy * -0.5 * y * y * y),
    "reciprocal": ("Out", lambda g, y, dy: -dy * y * y),
    "sin": ("X", lambda g, x, dy: dy * g.apply("cos", x)),
    "cos": ("X", lambda g, x, dy: -dy * g.apply("sin", x)),
    "log": ("X", lambda g, x, dy: dy / x),
    "square": ("X", lambda g, x, dy: dy * x * 2),
}
"""Whether Paddle keeps the forward operator's input or its output, and the chain rule from that."""


def _define_unary(name: str, kept: str, rule: Rule) -> None:
    def definition(g: Lowering, forward: Tensor, dy: Tensor) -> Tensor:
        return rule(g, forward, dy)

    definition.__name__, definition.__doc__ = f"{name}_grad", f"The cotangent of the input of `{name}`."
    operator(f"{name}_grad", inputs=[kept, "Out@GRAD"], outputs=["X@GRAD"], pir=f"{name}_grad")(definition)


for _name, (_kept, _rule) in _UNARY.items():
    _define_unary(_name, _kept, _rule)


def _unbroadcast(g: Lowering, cotangent: Tensor, x: Tensor) -> Tensor:
    """Sum over the axes along which `x` was repeated."""
    aligned, _ = g.align([g.with_rank(x, cotangent.rank), cotangent])
    return g.reshape(sum_to(g, cotangent, aligned.shape), x.shape)


BinaryRule = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]

_BINARY: dict[tuple[str, str], BinaryRule] = {
    ("elementwise_add", "add_grad"): lambda a, b, dy: (dy, dy),
    ("elementwise_sub", "subtract_grad"): lambda a, b, dy: (dy, -dy),
    ("elementwise_mul", "multiply_grad"): lambda a, b, dy: (dy * b, dy * a),
    ("elementwise_div", "divide_grad(x, y, Out, dy)"): lambda a, b, dy: (dy / b, -dy * (a / b) / b),
}


def _define_binary(name: str, pir: str, rule: BinaryRule) -> None:
    def definition(g: Lowering, x: Tensor, y: Tensor, dy: Tensor, *, axis: int = -1) -> tuple[Tensor, Tensor]:
        a, b = line_up(g, x, y, axis)
        da, db = rule(a, b, dy)
        return g.reshape(_unbroadcast(g, da, a), x.shape), g.reshape(_unbroadcast(g, db, b), y.shape)

    definition.__name__, definition.__doc__ = f"{name}_grad", f"The cotangents of the inputs of `{name}`."
    inputs, outputs = ["X", "Y", "Out@GRAD"], ["X@GRAD", "Y@GRAD"]
    operator(f"{name}_grad", inputs=inputs, outputs=outputs, pir=pir, ignores="Out")(definition)


for (_name, _pir), _binary_rule in _BINARY.items():
    _define_binary(_name, _pir, _binary_rule)


@operator(
    "elementwise_max_grad",
    "elementwise_min_grad",
    inputs=["X", "Y", "Out@GRAD"],
    outputs=["X@GRAD", "Y@GRAD"],
    pir=["maximum_grad", "minimum_grad"],
)
def extreme_grad(g: Lowering, x: Tensor, y: Tensor, dy: Tensor, *, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The cotangents of the inputs of `elementwise_max` or `elementwise_min`.

    In a tie each gets half, but before Paddle 3.1 `y` gets all.
    """
    a, b = line_up(g, x, y, axis)
    tied = 0 if g.written_before(3, 1) else g.where(g.equal(a, b), dy * 0.5, 0)
    da = g.where(a > b if "max" in g.spelling else a < b, dy, tied)
    return g.reshape(_unbroadcast(g, da, a), x.shape), g.reshape(_unbroadcast(g, dy - da, b), y.shape)


@operator(
    "leaky_relu_grad",
    inputs=["X", "Out@GRAD"],
    outputs=["X@GRAD"],
    pir="leaky_relu_grad",
    aliases={"alpha": "negative_slope"},
)
def leaky_relu_grad(g: Lowering, x: Tensor, dy: Tensor, *, alpha: float = 0.02) -> Tensor:
    """The cotangent of the input of `leaky_relu`."""
    return g.where(x < 0, dy * alpha, dy)


@operator(
    "clip_grad",
    inputs=["X", "Out@GRAD"],
    outputs=["X@GRAD"],
    pir="clip_grad(x, dy, low, high)",
    aliases={"low": "Min min", "high": "Max max"},
)
def clip_grad(g: Lowering, x: Tensor, dy: Tensor, *, low: Operand, high: Operand) -> Tensor:
    """The cotangent of the input of `clip`. At a bound it passes, but before Paddle 3.1 it is dropped."""
    low, high = g.tensor(low, x.dtype), g.tensor(high, x.dtype)
    return g.where((x > low) & (x < high) if g.written_before(3, 1) else (x >= low) & (x <= high), dy, 0)


@operator(
    "matmul_v2_grad",
    inputs=["X", "Y", "Out@GRAD"],
    outputs=["X@GRAD", "Y@GRAD"],
    pir="matmul_grad",
    aliases={"transpose_x": "trans_x", "transpose_y": "trans_y"},
)
def matmul_grad(
    g: Lowering, x: Tensor, y: Tensor, dy: Tensor, *, transpose_x: bool = False, transpose_y: bool = False
) -> tuple[Tensor, Tensor]:
    """The cotangents of the factors of `matmul_v2`."""

    def turned(matrix: Tensor, when: bool = True) -> Tensor:
        return g.move_axis(matrix, -1, -2) if when else matrix

    a, b = x, y
    if y.rank == 1:
        b, dy, transpose_y = g.unsqueeze(y, 1), g.unsqueeze(dy, -1), False
    if x.rank == 1:
        a, dy, transpose_x = g.unsqueeze(x, 0), g.unsqueeze(dy, -2), False
    da = turned(g.matmul(dy, turned(b, not transpose_y)), transpose_x)
    db = turned(g.matmul(turned(a, not transpose_x), dy), transpose_y)
    return g.reshape(_unbroadcast(g, da, a), x.shape), g.reshape(_unbroadcast(g, db, b), y.shape)


@operator(
    "reduce_sum_grad",
    "reduce_mean_grad",
    inputs=["X", "Out@GRAD"],
    outputs=["X@GRAD"],
    pir=["sum_grad(x, dy, axis)", "mean_grad(x, dy, axis)"],
    aliases={"axis": "dim"},
    ignores="keepdim keep_dim in_dtype out_dtype",
)
def reduction_grad(g: Lowering, x: Tensor, dy: Tensor, *, axis: list[int] | None, reduce_all: bool = False) -> Tensor:
    """The cotangent of the input of `reduce_sum` or `reduce_mean`."""
    axes = chosen_axes(g, x, [] if reduce_all else axis or [])
    dy = g.reshape(g.cast(dy, x.dtype), [1 if each in axes else size for each, size in enumerate(x.shape)])
    return g.expand(dy / prod(x.shape[each] for each in axes) if "mean" in g.spelling else dy, x.shape)


@operator(
    "softmax_grad",
    "log_softmax_grad",
    inputs=["Out", "Out@GRAD"],
    outputs=["X@GRAD"],
    pir=["softmax_grad", "log_softmax_grad"],
    ignores="data_format",
)
def softmax_grad(g: Lowering, y: Tensor, dy: Tensor, *, axis: int = -1) -> Tensor:
    """The cotangent of the input of `softmax` or `log_softmax`."""
    axes = chosen_axes(g, y, [axis])
    if g.spelling == "softmax_grad":
        return y * (dy - g.reduce("sum", dy * y, axes, keep=True))
    return dy - g.apply("exp", y) * g.reduce("sum", dy, axes, keep=True)


@operator(
    "transpose2_grad",
    inputs=["Out@GRAD"],
    outputs=["X@GRAD"],
    pir="transpose_grad",
    aliases={"perm": "axis"},
    ignores="XShape data_format",
)
def transpose_grad(g: Lowering, dy: Tensor, *, perm: list[int]) -> Tensor:
    """The cotangent of the input of `transpose2`."""
    return g.transpose(dy, sorted(range(len(perm)), key=lambda axis: g.axis(perm[axis], dy.rank)))


@operator(
    "reshape2_grad",
    inputs=["X", "Out@GRAD"],
    outputs=["X@GRAD"],
    pir=["reshape_grad", "squeeze_grad(x, dy, axes)", "unsqueeze_grad(x, dy, axes)", "flatten_grad"],
    ignores="XShape shape Shape ShapeTensor axes",
)
def reshape_grad(g: Lowering, x: Tensor | None, dy: Tensor) -> Tensor:
    """The cotangent of the input of an operator that only changes the shape."""
    return g.reshape(dy, (_reshaped_input(g) if x is None else x).shape)


def _reshaped_input(g: Lowering) -> Tensor:
    """ProgramDesc names not the forward operator's input but its result `XShape`, which lowering leaves out."""
    operations, marker = list(g.program.block.walk()), g.operation.inputs.get("XShape", ())
    for forward in operations:
        if forward.outputs.get("XShape") == marker and len(name := forward.inputs.get("X", ())) == 1:
            writers = [each for each in operations if name[0] in each.output_names]
            is_fed = any(variable.name == name[0] for variable in g.program.inputs.values())
            if len(writers) + is_fed <= 1 and isinstance(content := g.read(name[0]), Sequences):
                return content.data
    raise UnsupportedError("the input of its forward operator is missing, or assigned more than once")
