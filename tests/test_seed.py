"""`load(seed=)`: which runs repeat, and which never do."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek import inference
from upcreek.compat.settings import PREDICTOR_KEYS
from upcreek.compat.shim.provided import PROVIDED
from upcreek.frontends.paddle.source import PaddleSource


@pytest.fixture
def noisy(tmp_path):
    """Multiplies its input by uniform draws."""
    operations = [
        op("uniform_random_inplace", {"X": "x"}, {"Out": "noise"}, min=0.0, max=1.0),
        op("elementwise_mul", {"X": "x", "Y": "noise"}, {"Out": "y"}),
    ]
    return write_model(tmp_path, operations, {"x": declare([-1])}, ["y"])


def draws(model, runs=2, size=8):
    return [model.run(np.ones(size))[0].tobytes() for _ in range(runs)]


def all_differ(*sequences):
    flat = [item for sequence in sequences for item in sequence]
    return len(set(flat)) == len(flat)


@pytest.mark.parametrize("size", [0, 1, 37, 300_001])
def test_a_seed_repeats_on_any_device_and_thread_count(noisy, size):
    expected = draws(upcreek.load(noisy, device="reference", seed=7), size=size)
    for options in ({"threads": 1}, {"threads": 3}, {"device": "litert"}):
        assert draws(upcreek.load(noisy, seed=7, **options), size=size) == expected


def test_runs_seeds_and_unseeded_models_differ_though_they_share_a_cached_plan(noisy, monkeypatch):
    first = draws(upcreek.load(noisy, seed=7))
    monkeypatch.setattr(PaddleSource, "lower", None)
    assert draws(upcreek.load(noisy, seed=np.int64(7))) == first
    assert all_differ(first, *(draws(upcreek.load(noisy, seed=seed)) for seed in (0, 8, -7, 2**64 + 7, None, None)))


def test_concurrent_runs_share_out_the_sequence(noisy):
    model = upcreek.load(noisy, seed=7)
    with ThreadPoolExecutor(4) as pool:
        found = [item for part in pool.map(draws, [model] * 4, [50] * 4) for item in part]
    assert sorted(found) == sorted(draws(upcreek.load(noisy, seed=7), 200))
    assert all_differ(found)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_differ(noisy):
    model, context = upcreek.load(noisy), multiprocessing.get_context("fork")
    before, results = draws(model), context.Queue()
    children = [context.Process(target=lambda: results.put(draws(model))) for _ in range(2)]
    for child in children:
        child.start()
    assert all_differ(before, results.get(timeout=60), results.get(timeout=60), draws(model))
    for child in children:
        child.join()


def test_a_pickle_holds_a_seed_only_if_one_was_given(noisy):
    unseeded, seeded = upcreek.load(noisy), upcreek.load(noisy, seed=0)
    assert "seed" not in unseeded.__getstate__()["options"]
    assert all_differ(*(draws(pickle.loads(pickle.dumps(unseeded))) for _ in range(2)))
    assert draws(seeded) == draws(pickle.loads(pickle.dumps(seeded)))


def test_a_gradient_draws_as_the_next_run_would(noisy):
    model, ones = upcreek.load(noisy, seed=7), np.ones(8)
    assert [model.grad(ones, [ones])["x"].tobytes() for _ in range(2)] == draws(upcreek.load(noisy, seed=7))


@pytest.mark.parametrize("seed", [1.5, "7", True])
def test_a_seed_is_an_integer(noisy, seed):
    with pytest.raises(upcreek.InputError, match="seed must be an integer"):
        upcreek.load(noisy, seed=seed)


def test_paddle_seed_restarts_the_predictors(noisy, request):
    request.addfinalizer(lambda: PREDICTOR_KEYS.restart(None))
    predictor = inference.create_predictor(inference.Config(str(noisy / "inference.pdmodel"), ""))

    def after_seeding():
        PROVIDED["paddle"]["seed"](3)
        predictor.get_input_handle("x").copy_from_cpu(np.ones(8, np.float32))
        predictor.run()
        return [predictor.get_output_handle("y").copy_to_cpu().tobytes()]

    assert after_seeding() == after_seeding() == draws(upcreek.load(noisy, seed=3), 1)
