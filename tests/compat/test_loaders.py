"""What `jit.load`, the Executor and Lite's predictor do beyond the recorded scripts: files, devices and mistakes."""

import pickle
import shutil

import numpy as np
import pytest

from tests.support.cases import case_folder
from tests.support.programs import declare, op, write_model
from upcreek import InputError, ModelError, UnsupportedError

FEED = {"b": np.float32([[5, 7]]), "a": np.float32([[1, 2]])}


@pytest.fixture
def chain(tmp_path):
    """The folder of a model that computes 2x, 6x and 30x, and gives the last."""
    steps = [("x", "twice", 2.0), ("twice", "sixfold", 3.0), ("sixfold", "y", 5.0)]
    operations = [op("scale", {"X": x}, {"Out": y}, scale=scale) for x, y, scale in steps]
    return write_model(tmp_path, operations, {"x": declare([-1])}, ["y"])


def load(paddle, path, **keywords):
    executor = paddle.static.Executor(paddle.CPUPlace())
    return executor, *paddle.static.load_inference_model(path, executor, **keywords)


def test_each_fetch_list_has_its_own_plan_in_the_cache(paddle, chain):
    values = {"x": 1, "twice": 2, "sixfold": 6, "y": 30}
    for _ in ("compiled", "from the cache"):
        executor, program, _, _ = load(paddle, chain)
        for names in (["twice"], ["sixfold"], ["y"], ["y", "x", "twice", "y"]):
            outputs = executor.run(program, {"x": [1.0]}, names)
            assert [output.item() for output in outputs] == [values[name] for name in names]
    assert not np.shares_memory(outputs[0], outputs[3])
    with pytest.raises(UnsupportedError, match="cannot be pickled"):
        pickle.dumps(program)


def test_a_pir_model_gives_its_inputs_and_outputs_by_name(paddle):
    executor, program, _, _ = load(paddle, case_folder("basics/v3-raw-pir-cumsum") / "inference")
    feed = {"x": np.float32([[1, 2]])}
    (expected,), (x, y) = executor.run(program, feed), executor.run(program, feed, ["x", "fetch_name_0"])
    assert (x.tolist(), y.tolist()) == ([[1, 2]], expected.tolist())


def test_mistakes_in_a_run_are_named(paddle, chain):
    executor, program, _, _ = load(paddle, chain)
    for feed, fetch_list, complaint in [
        ({"x": [1.0]}, ["thrice"], r"no variable 'thrice'. Its outputs are \['y'\]"),
        ({"x": [1.0]}, [0], "takes variables and their names, not int"),
        ({"x": [1.0], "twice": [9.0]}, None, "'twice' cannot be fed"),
        ({}, None, "the input 'x' is missing"),
        (np.ones(1), None, "feed must be a dictionary"),
    ]:
        with pytest.raises(InputError, match=complaint):
            executor.run(program, feed, fetch_list)
    with pytest.warns(UserWarning, match="no variable 'label', so its feed is ignored"):
        assert executor.run(program, {"x": [1.0], "label": [0]})[0] == 30
    with pytest.raises(InputError, match=r"the lengths \[\[2, 2\]\] do not describe data of shape \[3\]"):
        paddle.fluid.create_lod_tensor(np.ones(3), [[2, 2]], paddle.CPUPlace())


def test_tensors_print(paddle):
    ragged = paddle.fluid.create_lod_tensor(np.int64([1, 2, 3]), [[2, 1]], paddle.CPUPlace())
    assert str(ragged) == "LoDTensor(shape=[3], dtype=int64, lod=[[0, 2, 3]],\n[1 2 3])"
    assert str(ragged[1:]) == "Tensor(shape=[2], dtype=int64, place=Place(cpu), stop_gradient=True,\n       [2, 3])"


def test_the_named_files_are_opened(paddle, tmp_path):
    """Two models share a folder, and a prefix is also the name of a folder."""
    for name in ("exclusive", "reverse"):
        shutil.copy(case_folder(f"basics/v2-raw-cumsum-{name}") / "inference.pdmodel", tmp_path / f"{name}.pdmodel")
    shutil.copytree(case_folder("basics/v2-raw-cumsum-exclusive"), tmp_path / "reverse")
    x = np.int64([[1, 2], [3, 4]])
    expected = paddle.jit.load(case_folder("basics/v2-raw-cumsum-reverse") / "inference")(x).tolist()
    assert paddle.jit.load(tmp_path / "exclusive")(x).tolist() != expected
    assert paddle.jit.load(tmp_path / "reverse")(x).tolist() == expected
    for name in ("reverse", "reverse.pdmodel"):
        assert paddle.jit.load(tmp_path, model_filename=name)(x).tolist() == expected
    with pytest.raises(ModelError, match="missing"):
        paddle.jit.load(tmp_path / "missing")


def test_a_layer_takes_its_inputs_in_order(paddle, subtractor):
    layer = paddle.jit.load(subtractor)
    assert [output.tolist() for output in layer(*FEED.values())] == [[[4, 5]], [[6, 9]]]
    # PaddleNLP looks for quantisation in this way.
    assert "elementwise_sub" in [op.type for block in layer.program().blocks for op in block.ops]
    with pytest.raises(InputError, match=r"each of the inputs \['b', 'a'\], not 1"):
        layer(FEED["b"])


def test_a_model_goes_to_the_executors_place_or_the_current_device(paddle, subtractor, opened):
    paddle.static.load_inference_model(subtractor, paddle.static.Executor(paddle.CUDAPlace(0)))
    for device in ("cpu", "gpu"):
        paddle.set_device(device)
        paddle.jit.load(subtractor)
    assert [name for name, _ in opened] == ["cuda", "cpu", "cuda"]


def test_lite_comes_with_the_shim(paddle, subtractor, opened):
    from paddlelite.lite import CxxConfig, Opt, Place, PowerMode, TargetType, create_paddle_predictor

    config = CxxConfig()
    config.set_model_dir(str(subtractor))
    config.set_valid_places([Place(TargetType.ARM)])
    config.set_power_mode(PowerMode.LITE_POWER_HIGH)
    config.set_threads(1)
    predictor = create_paddle_predictor(config)
    assert [(name, options.threads) for name, options in opened] == [("cpu", 1)]
    for name, array in FEED.items():
        predictor.get_input_by_name(name).from_numpy(array)
    predictor.run()
    assert predictor.get_output_by_name("less").float_data() == [4, 5]
    for mistake, complaint in [
        (lambda: predictor.get_input(2), "no input at index 2"),
        (lambda: predictor.get_input(0).set_float_data([1, 2, 3]), r"has the shape \[1, 2\], but got 3 values"),
        (lambda: predictor.get_output(0).int32_data(), "holds float32, not int32"),
    ]:
        with pytest.raises(InputError, match=complaint):
            mistake()
    for convert in (Opt, lambda: predictor.save_optimized_model("model")):
        with pytest.raises(UnsupportedError, match="does not write optimised ones"):
            convert()
