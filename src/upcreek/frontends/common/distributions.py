"""Samplers for the common distributions, all made of uniform draws and other core operators.

An operation's draws are independent if they have different numbers as their `part`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from upcreek.frontends.common.regions import counted_loop
from upcreek.frontends.common.scope import ScopedBuilder
from upcreek.frontends.common.values import FLOAT32, FLOAT64, Tensor
from upcreek.ir import DType, Size, prod
from upcreek.ir.random_key import RANDOM_KEY
from upcreek.ops import Cumsum, RandomUniform, SearchSorted, Sort
from upcreek.ops.indexing import INT64
from upcreek.ops.regions import State

_GAMMA_PARTS = 4


def uniform(g: ScopedBuilder, shape: Sequence[Size], dtype: DType, *, seed: int | None = None, part: int = 0) -> Tensor:
    """Draws strictly between 0 and 1. They are float32, unless `dtype` is float64.

    As in Paddle, an operator with a `seed` of its own draws the same in every run and on every trip.
    """
    counter = (RANDOM_KEY.size, g.position, part, *g.trips) if seed is None else (seed, part)
    return g.emit(RandomUniform(tuple(shape), FLOAT64 if dtype == FLOAT64 else FLOAT32, counter))


def integers(g: ScopedBuilder, shape: Sequence[Size], count: Size, *, seed: int | None = None, part: int = 0) -> Tensor:
    """int64 from 0 to `count - 1`."""
    scaled = uniform(g, shape, FLOAT64, seed=seed, part=part) * g.tensor(count, FLOAT64)
    return g.minimum(g.cast(scaled, INT64), count - 1)


def permutation(g: ScopedBuilder, count: Size, *, seed: int | None = None) -> Tensor:
    """The order of float64 draws, among which ties are too rare to matter."""
    return g.emit_all(Sort(0, count), uniform(g, [count], FLOAT64, seed=seed))[1]


def exponential(
    g: ScopedBuilder, shape: Sequence[Size], dtype: DType, *, seed: int | None = None, part: int = 0
) -> Tensor:
    """With a mean of 1. It is never 0."""
    return -g.apply("log", uniform(g, shape, dtype, seed=seed, part=part))


def gumbel(g: ScopedBuilder, shape: Sequence[Size], dtype: DType) -> Tensor:
    """Noise after which the largest of some logits is a sample of their softmax."""
    return -g.apply("log", exponential(g, shape, dtype))


def normal(g: ScopedBuilder, shape: Sequence[Size], dtype: DType, *, seed: int | None = None, part: int = 0) -> Tensor:
    """The standard normal distribution, by the Box-Muller transform. It takes `part` and the next."""
    radius = g.apply("sqrt", 2 * exponential(g, shape, dtype, seed=seed, part=part))
    # Back ends have their cosine in float32 alone.
    angle = uniform(g, shape, FLOAT32, seed=seed, part=part + 1) * (2 * math.pi)
    return radius * g.cast(g.apply("cos", angle), radius.dtype)


def truncated_normal(
    g: ScopedBuilder, shape: Sequence[Size], low: float, high: float, *, seed: int | None = None
) -> Tensor:
    """The standard normal distribution between two bounds, in float32, by inverting its distribution function."""
    first, last = (math.erf(bound / math.sqrt(2)) for bound in (low, high))
    largest = 1 - float(np.finfo(FLOAT32).epsneg)
    target = g.clip(uniform(g, shape, FLOAT32, seed=seed) * (last - first) + first, -largest, largest)
    # Winitzki's approximation of the inverse of erf is within 0.2%, and a step of Newton's method refines it.
    a, logarithm = 0.147, g.apply("log", (1 - target) * (1 + target))
    middle = logarithm * 0.5 + 2 / (math.pi * a)
    magnitude = g.apply("sqrt", g.maximum(g.apply("sqrt", middle * middle - logarithm / a) - middle, 0))
    x = g.where(target < 0, -magnitude, magnitude)
    x = x - (g.apply("erf", x) - target) * g.apply("exp", x * x) * (math.sqrt(math.pi) / 2)
    return x * math.sqrt(2)


def log_gamma(g: ScopedBuilder, alpha: Tensor, *, part: int = 0) -> Tensor:
    """The logarithm of a gamma variate of shape `alpha`, in float64, where the variate itself might underflow.

    Marsaglia and Tsang's rejection method accepts 95% of its candidates. It takes `_GAMMA_PARTS` parts.
    """
    shape, is_small = alpha.shape, alpha < 1
    d = g.where(is_small, alpha + 1, alpha) - 1 / 3
    c = 1 / g.apply("sqrt", 9 * d)

    def attempt(state: State) -> tuple[Tensor, State]:
        x = normal(g, shape, FLOAT64, part=part)
        root = 1 + c * x
        v = root * root * root
        excess = -exponential(g, shape, FLOAT64, part=part + 2) - 0.5 * x * x - d * (1 - v + g.apply("log", v))
        # NaN is not rejected, so the loop ends whatever `alpha` holds.
        pending = state["pending"] & ((root <= 0) | (excess >= 0))
        return _any(g, pending), {"pending": pending, "v": g.where(state["pending"], v, state["v"])}

    start = {"pending": g.full(shape, True, bool), "v": g.full(shape, 1, FLOAT64)}
    logarithm = g.apply("log", d * counted_loop(g, g.constant(True), start, attempt)["v"])
    return g.where(is_small, logarithm - exponential(g, shape, FLOAT64, part=part + 3) / alpha, logarithm)


def binomial(g: ScopedBuilder, count: Tensor, probability: Tensor) -> Tensor:
    """How many of `count` uniform draws are below `probability`, all in float64.

    The median of the draws is a beta variate, and settles half of them (Devroye, 1986, chapter 10).
    """

    def halve(state: State) -> tuple[Tensor, State]:
        n, p = state["count"], state["probability"]
        rank = g.apply("floor", n * 0.5 + 0.5)
        before = log_gamma(g, g.maximum(rank, 1))
        after = log_gamma(g, n + 1 - rank, part=_GAMMA_PARTS)
        median = g.apply("sigmoid", before - after)
        is_below = median < p
        left = g.maximum(g.where(is_below, n - rank, rank - 1), 0)
        return _any(g, left > 0), {
            "count": left,
            "probability": g.where(is_below, (p - median) / (1 - median), p / median),
            "total": state["total"] + g.where(is_below, rank, 0),
        }

    start = {"count": count, "probability": probability, "total": g.full(count.shape, 0, FLOAT64)}
    return counted_loop(g, g.constant(True), start, halve)["total"]


def poisson(g: ScopedBuilder, rate: Tensor) -> Tensor:
    """How many events of a unit Poisson process come before the time `rate`, all in float64.

    The time of the m-th event is a gamma variate. If it is too late, the events before it are uniform up to then.
    """

    def advance(state: State) -> tuple[Tensor, State]:
        left = state["left"]
        events = g.maximum(g.apply("floor", left), 1)
        time = g.apply("exp", log_gamma(g, events, part=2 * _GAMMA_PARTS))
        is_in_time = time < left
        is_late = (left > 0) & ~is_in_time
        return _any(g, is_in_time), {
            "left": g.where(is_in_time, left - time, 0),
            "total": state["total"] + g.where(is_in_time, events, 0),
            "earlier": g.where(is_late, events - 1, state["earlier"]),
            "share": g.where(is_late, left / time, state["share"]),
        }

    start = {"left": rate, **{key: g.full(rate.shape, 0, FLOAT64) for key in ("total", "earlier", "share")}}
    last = counted_loop(g, g.constant(True), start, advance)
    return last["total"] + binomial(g, last["earlier"], last["share"])


def _any(g: ScopedBuilder, flags: Tensor) -> Tensor:
    return g.reduce("sum", g.cast(flags, INT64)) > 0


def categorical(g: ScopedBuilder, weights: Tensor, samples: Size) -> Tensor:
    """Draw positions along the last axis by their weights, with replacement.

    One binary search serves all rows, since row r's distribution function is moved up to between r and r + 1.
    """
    rows, categories = prod(weights.shape[:-1]), weights.shape[-1]
    sums = g.emit(Cumsum(1), g.reshape(g.cast(weights, FLOAT64), (rows, categories)))
    row = g.iota(rows, rank=2)
    edges = sums / g.part(sums, 1, categories - 1, 1) + g.cast(row, FLOAT64)
    draws = uniform(g, (rows, samples), FLOAT64) + g.cast(row, FLOAT64)
    positions = g.emit(SearchSorted(), g.flatten(edges), draws) - row * categories
    return g.reshape(g.clip(positions, 0, categories - 1), (*weights.shape[:-1], samples))
