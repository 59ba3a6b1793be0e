"""Drawing categories, such as a text generator's next token, from their probabilities."""

from __future__ import annotations

from upcreek.frontends.common import distributions
from upcreek.frontends.common.distributions import categorical
from upcreek.frontends.common.values import FLOAT32, FLOAT64, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size, same
from upcreek.ops import ArgReduce, Cumsum, Softmax, Sort
from upcreek.ops.indexing import INT64


@operator("multinomial", pir="multinomial(x, num_samples)")
def multinomial(g: Lowering, x: Tensor, *, num_samples: Size = 1, replacement: bool = False) -> Tensor:
    """Draw `num_samples` positions along the last axis, by the weights `x`, which need not sum to 1."""
    g.require(x.rank in (1, 2), "the weights must have one or two axes, not the shape {}", x.shape)
    g.require(num_samples > 0, "num_samples must be positive, not {}", num_samples)
    x = _widened(g, x)
    x = g.ensure(x, x >= 0, "a weight is negative or NaN")
    if replacement and not same(num_samples, 1):
        x = g.ensure(x, g.reduce("max", x, [-1]) > 0, "all the weights of a row are zero")
        return categorical(g, x, num_samples)
    x = g.ensure(x, _count(g, x > 0) >= num_samples, "a row has fewer weights above zero than there are samples")
    return g.emit_all(Sort(x.rank - 1, num_samples, descending=True), _perturbed(g, x))[1]


def _perturbed(g: Lowering, weights: Tensor, seed: int | None = None) -> Tensor:
    """Scores whose k largest are k samples without replacement: the first to arrive in an exponential race."""
    shape = weights.shape if seed is None else (1, weights.shape[1])
    return g.where(weights > 0, weights / distributions.exponential(g, shape, weights.dtype, seed=seed), -1)


@operator("sampling_id")
def sampling_id(g: Lowering, x: Tensor, *, min_: float = 0.0, max_: float = 1.0, seed: int = 0) -> Tensor:
    """For each row, where its running sum first passes a uniform draw between `min` and `max`, or else its end."""
    g.require(x.rank == 2, "the probabilities must have two axes, not the shape {}", x.shape)
    x = _widened(g, x)
    draws = distributions.uniform(g, (x.shape[0], 1), x.dtype, seed=seed or None) * (max_ - min_) + min_
    return g.squeeze(g.minimum(_count(g, g.emit(Cumsum(1), x) <= draws), x.shape[1] - 1), 1)


@operator("gumbel_softmax", pir="gumbel_softmax")
def gumbel_softmax(g: Lowering, x: Tensor, *, temperature: float = 1.0, hard: bool = False, axis: int = -1) -> Tensor:
    """The softmax of `(x + Gumbel noise) / temperature`. With `hard`, its largest becomes 1 and the others 0."""
    g.require(temperature > 0, "the temperature must be positive, not {}", temperature)
    logits = g.with_rank(_widened(g, x), 1)
    axis = g.axis(axis, logits.rank)
    scores = logits + distributions.gumbel(g, logits.shape, logits.dtype)
    if hard:
        y = g.equal(g.iota(scores.shape[axis], axis=axis, rank=scores.rank), g.emit(ArgReduce(axis, "max"), scores))
    else:
        y = g.emit(Softmax(axis), scores / temperature)
    return g.reshape(g.cast(y, x.dtype), x.shape)


@operator(
    "top_p_sampling",
    inputs=["x", "ps", "threshold"],
    outputs=["out", "ids", "topk_scores", "topk_ids"],
    pir="top_p_sampling(x, ps, threshold, topp_seed)",
    aliases={"seed": "random_seed"},
)
def top_p_sampling(
    g: Lowering, x: Tensor, ps: Tensor, threshold: Tensor | None, *, seed: int = -1, k: int = 0, mode: str = "truncated"
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Draw one of each row's likeliest categories, whose probabilities first add up to `ps`: its score and position.

    In the mode `truncated`, the last of them counts only as far as `ps`. A category below `threshold` is not drawn,
    unless it is the likeliest. The other outputs are the `k` likeliest. A `seed` of -1 stands for none.
    """
    g.require(x.rank == 2, "the probabilities must have two axes, not the shape {}", x.shape)
    rows, categories = x.shape
    own_seed = None if seed == -1 else seed
    scores, order = g.emit_all(Sort(1, categories, descending=True), _widened(g, x))
    mass = g.reshape(g.cast(ps, scores.dtype), (rows, 1))
    is_allowed = scores >= (0 if threshold is None else g.reshape(g.cast(threshold, scores.dtype), (rows, 1)))
    if mode == "truncated":
        draws = distributions.uniform(g, (rows if own_seed is None else 1, 1), scores.dtype, seed=own_seed)
        reached = _count(g, g.emit(Cumsum(1), scores) < draws * mass)
        rank = g.maximum(g.minimum(reached, _count(g, is_allowed & (scores > 0)) - 1), 0)
    else:
        is_candidate = is_allowed & (g.emit(Cumsum(1, exclusive=True), scores) < mass)
        rank = g.emit(ArgReduce(1, "max"), _perturbed(g, g.where(is_candidate, scores, 0), own_seed))
    scores, chosen = g.cast(scores, x.dtype), g.coordinates_along(rank, 1)
    return g.gather_nd(scores, chosen), g.gather_nd(order, chosen), g.part(scores, 1, 0, k), g.part(order, 1, 0, k)


def _widened(g: Lowering, x: Tensor) -> Tensor:
    """float16 has too few digits for noise and running sums."""
    g.require(x.dtype.kind == "f", "it takes floats, not {}", x.dtype)
    return x if x.dtype == FLOAT64 else g.cast(x, FLOAT32)


def _count(g: Lowering, flags: Tensor) -> Tensor:
    return g.reduce("sum", g.cast(flags, INT64), [-1], keep=True)
