from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import pir
from tests.support.cases import case_folder, inputs_of, output_scales, recorded_runs
from tests.support.compare import assert_matches
from upcreek import InputError, UnsupportedError, inference
from upcreek.engine.plans import Plans

B, A = np.float32([[5, 7]]), np.float32([[1, 2]])


@pytest.fixture
def predictor(subtractor):
    return inference.create_predictor(inference.Config(subtractor))


def subtract(predictor, b=B, a=A):
    predictor.get_input_handle("b").copy_from_cpu(b)
    predictor.get_input_handle("a").copy_from_cpu(a)
    predictor.run()
    return predictor.get_output_handle("less").copy_to_cpu().tolist()


@pytest.mark.parametrize(
    "case",
    ["v1-ragged-sequence-conv", "v1-fluid-layers", "v2-raw-split-and-top-k", "v3-convolution-through-the-api"],
)
def test_handles_taken_once_give_paddles_results_for_every_feed(case):
    predictor = inference.create_predictor(inference.Config(case_folder(f"basics/{case}")))
    inputs = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
    outputs = [predictor.get_output_handle(name) for name in predictor.get_output_names()]
    for run in recorded_runs(f"basics/{case}"):
        for name, value in inputs_of(run).items():
            inputs[name].set_lod(getattr(value, "offsets", []))
            inputs[name].copy_from_cpu(np.asarray(value))
        predictor.run()
        for index, handle in enumerate(outputs):
            expected = run[f"out/{index}"]
            assert_matches(handle.copy_to_cpu(), expected, scale=output_scales(f"basics/{case}")[index])
            assert (handle.shape(), handle.type().name.lower()) == (list(expected.shape), expected.dtype.name)
            assert handle.lod() == [run[key].tolist() for key in run if key.startswith(f"outlod/{index}/")]


def test_names_are_in_the_files_order(predictor):
    assert (predictor.get_input_names(), predictor.get_output_names()) == (["b", "a"], ["less", "both"])


def test_pir_inputs_are_listed_by_position_and_not_by_column(tmp_path):
    feeds = [pir.op("1.feed", [], {n: pir.tensor()}, name=name, col=2 - n) for n, name in [(1, "b"), (2, "a")]]
    folder = pir.write_model(tmp_path, [*feeds, pir.fetch(1)])
    assert inference.create_predictor(inference.Config(folder)).get_input_names() == ["b", "a"]


def test_run_takes_and_returns_a_list(predictor):
    less, both = predictor.run([B, A])
    assert (less.name, less.shape, less.numpy().tolist()) == ("less", [1, 2], [[4, 5]])
    assert np.asarray(both).tolist() == [[6, 9]]
    assert predictor.run([both, less])[0].tolist() == [[2, 4]]
    assert less.tolist() == [[4, 5]]


def test_named_tensors_come_in_any_order(predictor, paddle):
    a, b = paddle.to_tensor(A), paddle.to_tensor(B)
    a.name, b.name = "a", "b"
    assert predictor.run([a, b])[0].tolist() == [[4, 5]]


def test_copies_are_copies_and_shared_data_is_shared(predictor):
    b, a = B.copy(), A.copy()
    predictor.get_input_handle("b").copy_from_cpu(b)
    predictor.get_input_handle("a").share_external_data(a)
    b[:], a[:] = 100, 0
    predictor.run()
    output = predictor.get_output_handle("less")
    output.copy_to_cpu()[:] = -1
    assert output.copy_to_cpu().tolist() == [[5, 7]]


def test_the_last_of_reshape_and_copy_sets_the_shape(predictor):
    subtract(predictor)
    b = predictor.get_input_handle("b")
    b.reshape([9, 9])
    b.copy_from_cpu(np.float32([1, 2, 3, 4]))
    assert b.shape() == [4]
    b.reshape([2, 2])
    predictor.run()
    assert predictor.get_output_handle("less").copy_to_cpu().tolist() == [[0, 0], [2, 2]]
    b.reshape([3, 2])
    with pytest.raises(InputError, match=r"'b' was given the shape \[3, 2\], but holds data of shape \[4\]"):
        predictor.run()


@pytest.mark.parametrize("b", [B.tolist(), B.astype(">f8"), np.float32([[5, 0, 7]])[:, ::2]])
def test_inputs_are_converted_as_for_a_model(predictor, b):
    assert subtract(predictor, b) == [[4, 5]]


def test_a_failed_run_leaves_no_outputs_and_the_next_works(predictor):
    subtract(predictor)
    with pytest.raises(InputError):
        subtract(predictor, np.zeros((2, 3), np.float32))
    with pytest.raises(InputError, match="'less' holds no data"):
        predictor.get_output_handle("less").copy_to_cpu()
    assert subtract(predictor) == [[4, 5]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p: p.run(), "input 'b' holds no data: call copy_from_cpu"),
        (lambda p: p.run([B]), r"each of the inputs \['b', 'a'\], not 1"),
        (lambda p: p.run({"b": B, "a": A}), "not dict"),
        (lambda p: p.get_input_handle("x"), r"no input 'x': its inputs are \['b', 'a'\]"),
        (lambda p: p.get_output_handle("b"), "no output 'b'"),
        (lambda p: p.get_output_handle("less").copy_from_cpu(B), "can only be read"),
        (lambda p: p.get_input_handle("b").copy_from_cpu("page.png"), "'b' must hold numbers"),
        (lambda p: p.get_input_handle("b").reshape([1.5]), "list of integers"),
        (lambda p: p.get_input_handle("b").set_lod([0, 1]), "list of levels"),
        (lambda p: inference.create_predictor("folder"), "from a Config, not from str"),
    ],
)
def test_mistakes_are_named(predictor, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(predictor)


def test_hooks_are_refused(predictor):
    with pytest.raises(UnsupportedError, match="no hooks"):
        predictor.register_output_hook(print)


def test_clones_and_shrinking_compile_nothing(predictor, monkeypatch):
    subtract(predictor)
    monkeypatch.setattr(Plans, "_add", None)
    predictor.try_shrink_memory()
    predictor.clear_intermediate_tensor()
    assert subtract(predictor.clone(), A, B) == [[-4, -5]]
    assert predictor.get_output_handle("less").copy_to_cpu().tolist() == [[4, 5]]
    assert subtract(predictor) == [[4, 5]]


def test_a_pool_serves_a_thread_with_each_predictor(subtractor):
    pool = inference.PredictorPool(inference.Config(subtractor), 4)

    def work(n):
        return all(subtract(pool.retrieve(n), B + n + step) == (B + n + step - A).tolist() for step in range(50))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(4)))
    with pytest.raises(InputError, match="none at index 4"):
        pool.retrieve(4)
    with pytest.raises(InputError, match="at least one"):
        inference.PredictorPool(inference.Config(subtractor), 0)


def test_sizes_of_data_types():
    sizes = {kind.name: inference.get_num_bytes_of_data_type(kind) for kind in inference.DataType}
    assert [sizes[name] for name in ("BOOL", "BFLOAT16", "FLOAT32", "INT64")] == [1, 2, 4, 8]
