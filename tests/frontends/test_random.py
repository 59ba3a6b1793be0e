"""The distributions of the random operators. Every model is seeded, so each test always sees the same draws."""

import math
from itertools import permutations

import numpy as np
import pytest

import upcreek
from tests.support.cases import case_folder
from tests.support.exports import ExportedModel
from tests.support.programs import declare, op, write_model
from upcreek.formats.paddle.program import Block

COUNT = 20_000
FLOAT64, INT64 = 6, 3

on_both_devices = pytest.mark.parametrize("device", ["reference", "cpu"])


def load(folder, operations, feed, outputs=("y",), device="reference", **options):
    inputs = {name: declare([-1, *array.shape[1:]], array.dtype) for name, array in feed.items()}
    return upcreek.load(write_model(folder, operations, inputs, outputs, **options), device=device, seed=1)


def rows(*row, dtype=np.float32):
    return np.tile(np.array(row, dtype), (COUNT, 1))


@pytest.fixture(params=["reference", "cpu"])
def draw(request, tmp_path):
    """Run one operator. On `cpu`, no part of it may fall back."""

    def draw(kind, inputs=None, output="Out", **attributes):
        feed = inputs or {}
        operation = op(kind, {slot: slot for slot in feed}, {output: "y"}, **attributes)
        model = load(tmp_path, [operation], feed, device=request.param)
        assert "declined" not in model.explain() or request.param == "reference"
        return model.run(feed)[0]

    return draw


def assert_follows(samples, distribution_function):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    levels = np.vectorize(distribution_function)(np.sort(samples.ravel()).astype(float))
    assert np.abs(levels - np.linspace(0, 1, levels.size)).max() < 1.95 / math.sqrt(levels.size)


def assert_frequencies(samples, probabilities):
    """Each count is within 4.5 standard deviations, so what cannot happen never does."""
    probabilities = np.asarray(probabilities, float)
    counts, expected = (
        np.bincount(samples.ravel().astype(int), minlength=len(probabilities)),
        probabilities * samples.size,
    )
    assert len(counts) == len(probabilities)
    deviations = np.sqrt(expected * (1 - probabilities)) + (probabilities > 0) / 2
    assert (np.abs(counts - expected) <= 4.5 * deviations).all(), (counts, expected)


def assert_uncorrelated(*samples):
    correlations = np.corrcoef([sample.ravel() for sample in samples]) - np.eye(len(samples))
    assert np.abs(correlations).max() < 4.5 / math.sqrt(samples[0].size)


def normal_below(x):
    return (1 + math.erf(x / math.sqrt(2))) / 2


@pytest.mark.parametrize("dtype", [5, FLOAT64])
def test_uniform(draw, dtype):
    y = draw("uniform_random", shape=[COUNT], min=-2.0, max=3.0, dtype=dtype)
    assert_follows(y, lambda x: (x + 2) / 5)
    assert_uncorrelated(y[:-2], y[1:-1], y[2:])


def test_uniform_never_gives_its_upper_bound(draw):
    assert set(draw("uniform_random", shape=[99], min=2.0**23, max=2.0**23 + 2)) == {2**23, 2**23 + 1}


def test_uniform_with_a_diagonal(draw):
    y = draw("uniform_random", shape=[4, 3], diag_num=2, diag_step=3, diag_val=7.0)
    assert np.flatnonzero(y == 7).tolist() == [0, 4]


@pytest.mark.parametrize("dtype", [5, FLOAT64])
def test_gaussian(draw, dtype):
    y = draw("gaussian_random", shape=[COUNT], mean=1.0, std=3.0, dtype=dtype)
    assert_follows(y, lambda x: normal_below((x - 1) / 3))


@pytest.mark.parametrize("bounds", [{}, {"a": 2.0, "b": 50.0}])
def test_truncated_gaussian(draw, bounds):
    y = draw("truncated_gaussian_random", shape=[COUNT], mean=1.0, std=3.0, **bounds)
    low, high = bounds.values() or (-5, 7)
    first, last = normal_below((low - 1) / 3), normal_below((high - 1) / 3)
    assert low <= y.min() < y.max() <= high
    assert_follows(y, lambda x: (normal_below((x - 1) / 3) - first) / (last - first))


def test_exponential(draw):
    assert_follows(draw("exponential", {"X": rows(0)}, **{"lambda": 4.0}), lambda x: 1 - math.exp(-4 * x))


def test_randint(draw):
    assert_frequencies(draw("randint", shape=[COUNT], low=-3, high=4, dtype=INT64) + 3, [1 / 7] * 7)


def test_a_wide_randint_has_all_its_bits(draw):
    assert_frequencies(draw("randint", shape=[COUNT], low=0, high=2**31 - 1, dtype=INT64) % 4, [1 / 4] * 4)


def test_randperm(draw):
    y = draw("randperm", n=COUNT)
    assert sorted(y) == list(range(COUNT))
    assert_uncorrelated(y[1:], y[:-1], np.arange(COUNT - 1))


def test_bernoulli(draw):
    for column, p in zip(draw("bernoulli", {"X": rows(0, 0.2, 1)}).T, [0, 0.2, 1]):
        assert_frequencies(column, [1 - p, p])


@pytest.mark.parametrize("attributes", [{}, {"num_samples": 6, "replacement": True}])
def test_multinomial(draw, attributes):
    assert_frequencies(draw("multinomial", {"X": rows(0, 1, 0, 7, 2, 0)}, **attributes), [0, 0.1, 0, 0.7, 0.2, 0])


def test_multinomial_without_replacement(draw):
    weights, expected = [0.5, 0.1, 0.4], np.zeros((3, 3))
    for first, second in permutations(range(3), 2):
        expected[first, second] = weights[first] * weights[second] / (1 - weights[first])
    assert_frequencies(draw("multinomial", {"X": rows(*weights)}, num_samples=2) @ [3, 1], expected.ravel())


@pytest.mark.parametrize(
    ("kind", "row", "attributes", "complaint"),
    [
        ("multinomial", [1, -1], {}, "negative"),
        ("multinomial", [0, 1], {"num_samples": 2}, "fewer weights above zero"),
        ("multinomial", [0, 0], {"num_samples": 2, "replacement": True}, "are zero"),
        ("bernoulli", [1.5], {}, r"outside \[0, 1\]"),
        ("poisson", [np.inf], {}, "infinite"),
    ],
)
def test_impossible_parameters(draw, kind, row, attributes, complaint):
    with pytest.raises(upcreek.InputError, match=complaint):
        draw(kind, {"X": np.float32([row])}, **attributes)


def test_sampling_id(draw):
    assert_frequencies(draw("sampling_id", {"X": rows(0.3, 0, 0.2, 0.1)}), [0.3, 0, 0.2, 0.5])


@pytest.mark.parametrize("hard", [False, True])
def test_gumbel_softmax(draw, hard):
    y = draw("gumbel_softmax", {"X": np.log(rows(0.25, 0.75))}, temperature=2.0, hard=hard)
    assert_frequencies(y.argmax(1), [0.25, 0.75])
    if not hard:  # the difference of two Gumbel variates is logistic
        assert_follows(2 * np.log(y[:, 1] / y[:, 0]) - math.log(3), lambda x: 1 / (1 + math.exp(-x)))


@pytest.mark.parametrize(
    ("mode", "threshold", "expected"),
    [
        ("truncated", 0, [1 / 8, 4 / 8, 0, 3 / 8]),
        ("non-truncated", 0, [2 / 9, 4 / 9, 0, 3 / 9]),
        ("truncated", 0.25, [0, 1 / 2, 0, 1 / 2]),
        ("non-truncated", 0.25, [0, 4 / 7, 0, 3 / 7]),
        ("non-truncated", 0.9, [0, 1, 0, 0]),
    ],
)
def test_top_p_sampling(draw, mode, threshold, expected):
    feed = {"x": rows(0.2, 0.4, 0.1, 0.3), "ps": rows(0.8), "threshold": rows(threshold)}
    assert_frequencies(draw("top_p_sampling", feed, "ids", mode=mode, seed=-1), expected)


def test_poisson(draw):
    *small, large = draw("poisson", {"X": rows(0, 0.3, 6.5, 1e6)}).T
    for column, mean in zip(small, [0, 0.3, 6.5]):
        assert_frequencies(column, [mean**k * math.exp(-mean) / math.factorial(k) for k in range(30)])
    assert_follows(large, lambda x: normal_below((x - 1e6) / 1e3))


def test_binomial(draw):
    y = draw("binomial", {"count": rows(0, 1, 12), "prob": rows(0.5, 0.9, 0.3)}, "out")
    for column, n, p in zip(y.T, [0, 1, 12], [0.5, 0.9, 0.3]):
        assert_frequencies(column, [math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)])


def test_gamma(draw):
    half, two = draw("standard_gamma", {"x": rows(0.5, 2)}, "out").T
    assert_follows(half, lambda x: math.erf(math.sqrt(x)))
    assert_follows(two, lambda x: 1 - (1 + x) * math.exp(-x))


def test_dirichlet(draw):
    assert_follows(draw("dirichlet", {"Alpha": rows(1, 0.5, 2.5)})[:, 0], lambda x: 1 - (1 - x) ** 3)


def test_random_crop(draw):
    y = draw("random_crop", {"X": rows(0, 1, 2, 3)}, shape=[2])
    assert (y[:, 1] == y[:, 0] + 1).all()
    assert_frequencies(y[:, 0], [1 / 3] * 3)


def test_shuffle_batch(tmp_path):
    """As Paddle 2 saves it: nothing gives `seed` a value before the operator does."""
    feed = {"x": np.arange(60.0).reshape(30, 2)}
    outputs = {"Out": "y", "ShuffleIdx": "places", "SeedOut": "seed"}
    operation = op("shuffle_batch", {"X": "x", "Seed": "seed"}, outputs, startup_seed=5)
    y, places = load(tmp_path, [operation], feed, ["y", "places"]).run(feed)
    assert (y[places] == feed["x"]).all()
    assert (y != feed["x"]).any()


@pytest.mark.parametrize(("mode", "kept"), [("upscale_in_train", 4), ("downgrade_in_infer", 3)])
def test_dropout_in_training_mode(draw, mode, kept):
    y = draw("dropout", {"X": rows(3)}, dropout_prob=0.25, dropout_implementation=mode, is_test=False)
    assert set(y.flat) == {0, kept}
    assert_frequencies(y > 0, [0.25, 0.75])


def test_dropout_of_everything_and_along_an_axis(draw):
    upscaled = {"dropout_implementation": "upscale_in_train", "is_test": False}
    assert not draw("dropout", {"X": rows(3)}, dropout_prob=1.0, **upscaled).any()
    assert set(draw("dropout_nd", {"X": rows(1, 1)}, axis=[0], **upscaled).sum(1)) == {0, 4}


def test_rrelu_in_training_mode(draw):
    y = draw("rrelu", {"X": rows(-1, 2)}, lower=0.25, upper=0.75, is_test=False)
    assert (y[:, 1] == 2).all()
    assert_follows(-y[:, 0], lambda x: 2 * x - 0.5)


# Passes


def noise(name, **attributes):
    return op("uniform_random", {}, {"Out": name}, shape=[1, 2000], **attributes)


def repeated(counter, times, *body):
    def count(name, value):
        return op("fill_constant", {}, {"Out": name}, shape=[1], value=float(value), dtype=INT64)

    again = op("less_than", {"X": counter, "Y": f"{counter}.end"}, {"Out": f"{counter}.again"})
    block = Block([*body, op("increment", {"X": counter}, {"Out": counter}, step=1.0), again])
    loop = op("while", {"Condition": f"{counter}.again"}, {}, sub_block=block)
    return [count(counter, 0), count(f"{counter}.end", times), again, loop]


def appended(name):
    return [noise(name), op("concat", {"X": ["y", name]}, {"Out": "y"}, axis=0)]


NESTED_LOOPS = [noise("y"), *appended("a"), *repeated("i", 3, *appended("b"), *repeated("j", 2, *appended("c")))]


@on_both_devices
def test_equal_operators_and_every_trip_and_run_draw_anew(tmp_path, device):
    model = upcreek.load(write_model(tmp_path, NESTED_LOOPS, {}, ["y"]), device=device, seed=1)
    draws = np.concatenate([*model.run({}), *model.run({})])
    assert len(draws) == 2 * 11
    assert_uncorrelated(*draws)
    assert device != "cpu" or model.explain().count("partition") == 1


def test_each_step_of_a_static_rnn_draws_anew(tmp_path):
    step = op("recurrent", {"inputs": "x"}, {"outputs": "y"}, sub_block=Block([noise("y")]))
    feed = {"x": np.zeros((3, 1))}
    assert_uncorrelated(*load(tmp_path, [step], feed, device="cpu").run(feed)[0])


def test_an_operators_own_seed_fixes_its_draws(tmp_path):
    folder = write_model(tmp_path, [noise("y", seed=5), noise("z", seed=6)], {}, ["y", "z"])
    model = upcreek.load(folder, device="reference")
    np.testing.assert_array_equal(model.run({}), model.run({}))
    assert_uncorrelated(*model.run({}))


def test_an_onnx_export_draws_anew_too(tmp_path):
    model = upcreek.load(write_model(tmp_path / "model", NESTED_LOOPS, {}, ["y"]), device="reference")
    exported = ExportedModel(model, tmp_path)
    draws = np.concatenate([*exported.run({}), *exported.run({})])
    assert len(np.unique(draws, axis=0)) == 2 * 11
    assert -1 <= draws.min() < draws.max() < 1
    # The runtime's seed is not ours to fix, so the margins are a dozen standard deviations.
    assert np.abs(np.histogram(draws, 4, (-1, 1))[0] / draws.size - 1 / 4).max() < 0.025
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 0.27


def test_a_tflite_export_is_refused(tmp_path):
    model = upcreek.load(write_model(tmp_path, [noise("y")], {}, ["y"]), device="reference")
    with pytest.raises(upcreek.UnsupportedError, match=r"uniform_random \(y\), as it draws random numbers"):
        model.export(tmp_path / "model.tflite")


@pytest.mark.parametrize(("era", "device"), [("v2", "reference"), ("v3", "cpu")])
def test_a_text_generator_samples_from_its_nucleus(era, device):
    model = upcreek.load(case_folder(f"draws/{era}-text-generator"), device=device, seed=1)
    tokens, probabilities = model.run({"prompt": rows(1, 5, dtype=int), "top_p": [0.7], "steps": [2]})

    def nucleus(row):
        best = np.argsort(-row)[:4]
        kept = np.isin(range(len(row)), best[np.cumsum(row[best]) - row[best] < 0.7])
        assert kept.sum() > 1
        return row * kept / row[kept].sum()

    assert_frequencies(tokens[:, 2], nucleus(probabilities[0, 0]))
    for first in np.unique(tokens[:, 2]):
        following = tokens[:, 2] == first
        assert_frequencies(tokens[following, 3], nucleus(probabilities[following][0, 1]))
    assert device != "cpu" or model.explain().count("partition") == 1
