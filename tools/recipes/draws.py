"""Random operators, where their outcome is certain. `tests/frontends/test_random.py` tests their distributions."""

import numpy as np

from tools.recipes.architectures import LATER, seeded_network
from tools.recording import recipe


def _between(paddle, x, low, high):
    return paddle.cast(paddle.logical_and(x >= low, x <= high), "int32")


@recipe("v1")
def fluid_draws(case, paddle):
    layers = paddle.fluid.layers
    x = case.input("x", np.eye(4, dtype="float32")[[2, 0, 3]], np.eye(4, dtype="float32")[[1]])
    truncated = case.operator(
        "truncated_gaussian_random", {}, {"Out": "float32"}, shape=[40], mean=7.5, std=0.2, dtype=5
    )
    draws = [
        layers.uniform_random(layers.shape(x), min=2.1, max=2.9),
        layers.uniform_random_batch_size_like(x, [2, -1], output_dim_idx=1, min=3.1, max=3.9),
        layers.gaussian_random([2, 3], mean=4.5, std=0.01),
        layers.gaussian_random_batch_size_like(x, [-1, 2], mean=5.5, std=0.01),
        truncated,
    ]
    whole = layers.random_crop(
        layers.expand(layers.reduce_max(x, 1, keep_dim=True), [1, 5]), [2], seed=case.weight(np.array([3]))
    )
    return [*map(layers.floor, draws), layers.sampling_id(x), whole]


@recipe(*LATER)
def draws_within_bounds(case, paddle):
    x = case.input("x", case.normal(2, 3), case.normal(1, 5))
    shape = paddle.shape(x)
    return [
        paddle.floor(paddle.uniform(shape, min=2.1, max=2.9)),
        paddle.floor(paddle.uniform([shape[0], 2], "float64", 3.1, 3.9)),
        paddle.floor(paddle.normal(4.5, 0.01, shape)),
        paddle.floor(paddle.normal(paddle.floor(x) + 0.5, paddle.full_like(x, 0.01))),
        _between(paddle, paddle.randint(-3, 2, shape, "int32"), -3, 1),
        paddle.randint_like(x, 6, 7),
        paddle.sort(paddle.randperm(5, "int32")),
        _between(paddle, paddle.assign(x).exponential_(1000.0), 0, 0.1),
    ]


@recipe(*LATER)
def certain_categories(case, paddle):
    x = case.input("x", np.float32([[0, 2, 0, 5], [3, 0, 1, 0]]), np.float32([[0, 1, 1]]))
    largest = paddle.cast(x == paddle.max(x), "float32")
    first = paddle.nn.functional.one_hot(paddle.argmax(x, 1), 4)
    return [
        paddle.sort(paddle.multinomial(x, 2), 1),
        paddle.multinomial(first * 3, 5, replacement=True),
        paddle.multinomial(first[0]),
        paddle.bernoulli(largest),
        paddle.nn.functional.gumbel_softmax(first * 99, 0.5, hard=True),
        paddle.nn.functional.gumbel_softmax(first.T * 99, axis=0),
        paddle.nn.functional.dropout(x * 0, 0.5, axis=1),
    ]


@recipe(*LATER)
def certain_counts(case, paddle):
    x = case.input("x", np.float32([0, 1, 1, 0]), np.float32([1, 0]))
    counts = [
        _between(paddle, paddle.poisson(x * 1e4), 9000, 11000),
        _between(paddle, paddle.distribution.Dirichlet(x * 1e5 + 1).sample(), 0.1, 1),
    ]
    if case.era == "v3":
        counts.append(paddle.binomial(paddle.full_like(x, 37), x))
        counts.append(_between(paddle, paddle.standard_gamma(x * 1e4 + 1), 9000, 11000))
    return counts


@recipe(*LATER)
def text_generator(case, paddle):
    """Samples by top-k and top-p, and also gives each step's probabilities. A tiny `top_p` leaves one candidate."""

    def forward(self, prompt, top_p, steps):
        tokens, step = prompt, paddle.zeros([1], "int64")
        history = paddle.zeros([paddle.shape(prompt)[0], 1, 8])
        while step < steps:
            places = paddle.cumsum(paddle.ones_like(tokens), 1) - 1
            length = paddle.shape(tokens)[1]
            past = paddle.triu(paddle.full([length, length], -1e4), 1)
            states = self.layer(self.words(tokens) + self.places(places), past)
            probabilities = paddle.nn.functional.softmax(self.head(states[:, -1]) * 3)
            best, candidates = paddle.topk(probabilities, 4)
            nucleus = paddle.where(paddle.cumsum(best, 1) - best < top_p, best, paddle.zeros_like(best))
            chosen = paddle.take_along_axis(candidates, paddle.multinomial(nucleus), 1)
            tokens = paddle.concat([tokens, chosen], 1)
            history = paddle.concat([history, probabilities.unsqueeze(1)], 1)
            step += 1
        return tokens, history[:, 1:]

    def build(nn):
        layer = nn.TransformerEncoderLayer(4, 2, 6, normalize_before=True)
        return {"words": nn.Embedding(8, 4), "places": nn.Embedding(9, 4), "layer": layer, "head": nn.Linear(4, 8)}

    case.input("prompt", case.integers(0, 8, 3, 2), case.integers(0, 8, 1, 4))
    case.input("top_p", np.float32([1e-3]))
    case.input("steps", np.array([6]), np.array([2]))
    return seeded_network(case, paddle, forward, build)


@recipe(*LATER)
def dropout_in_a_loop(case, paddle):
    """Paddle 2 saves it for inference. Paddle 3 leaves it in training mode, so that it drops some of the 200."""

    def forward(x, steps):
        step = paddle.zeros([1], "int64")
        while step < steps:
            x = paddle.nn.functional.dropout(x, 0.25, training=True)
            step += 1
        return paddle.stack([paddle.min(x), paddle.max(x)])

    case.input("x", np.ones(200, "float32"))
    case.input("steps", np.array([2]))
    return forward
