"""Ranges, the cache, the options of `load`, and the traffic with the GPU."""

import gc
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import upcreek
from tests.support.compare import assert_matches, typical
from tests.support.graphs import normal
from tests.support.programs import declare, op, write_model
from upcreek import DeviceError, InputError, UnsupportedError

slow = pytest.mark.slow
RANGE = {"x": ((1, 2, 4, 4), (2, 2, 8, 8), (4, 2, 16, 16))}


def write_network(folder, seed=0):
    """Halves an image, and adds the sine of that to it."""
    window = {"strides": [2, 2], "paddings": [1, 1], "dilations": [1, 1], "groups": 1}
    operations = [
        op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "halved"}, **window),
        op("relu", {"X": "halved"}, {"Out": "lit"}),
        op("sin", {"X": "lit"}, {"Out": "wave"}),
        op("elementwise_add", {"X": "lit", "Y": "wave"}, {"Out": "y"}, axis=-1),
    ]
    return write_model(folder, operations, {"x": declare([-1, 2, -1, -1])}, ["y"], {"w": normal(3, 2, 3, 3) + seed})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("network"))


def check(model, folder, *shape, tolerance=1e-5):
    x = normal(*shape)
    assert_matches(model.run(x)[0], upcreek.load(folder, device="reference").run(x)[0], tolerance, scale=typical)


@slow
def test_a_given_range_is_built_once_at_load(mock, folder):
    model = upcreek.load(folder, device="tensorrt", shapes=RANGE, fallback=False)
    (built,) = mock.builds
    assert (list(built.profile.values()), built.tf32) == ([list(RANGE["x"])], False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for shape in ((1, 2, 4, 4), (4, 2, 16, 5), (2, 2, 7, 9)):
            check(model, folder, *shape)
    assert (len(mock.builds), built.contexts) == (1, 1)


@slow
def test_a_shape_outside_the_range_widens_it(mock, folder):
    model = upcreek.load(folder, device="tensorrt", shapes=RANGE)
    with pytest.warns(RuntimeWarning, match=r"x\.2 is 17, outside \[4, 16\]") as caught:
        check(model, folder, 1, 2, 17, 3)
    assert caught[0].filename == __file__
    check(model, folder, 4, 2, 32, 16)
    assert [built.profile["input0"] for built in mock.builds[1:]] == [[(1, 2, 4, 3), (2, 2, 8, 8), (4, 2, 32, 16)]]


@slow
def test_with_no_range_the_shapes_seen_make_one(mock, folder):
    model = upcreek.load(folder, device="tensorrt")
    assert not mock.builds
    check(model, folder, 1, 2, 8, 8)
    with pytest.warns(RuntimeWarning, match="shapes="):
        check(model, folder, 1, 2, 5, 8)
    check(model, folder, 1, 2, 6, 8)
    assert [built.profile["input0"][0] for built in mock.builds] == [(1, 2, 8, 8), (1, 2, 5, 8)]


@slow
@pytest.mark.filterwarnings("ignore:TensorRT builds another engine")
def test_shapes_that_no_range_can_span_get_an_engine_each(mock, tmp_path):
    write_model(tmp_path, [op("reshape2", {"X": "x"}, {"Out": "y"}, shape=[12])], {"x": declare([-1, -1])}, ["y"])
    model, build = upcreek.load(tmp_path, device="tensorrt", fallback=False), mock.build

    def refuse_ranges(builder, network, config):
        """As TensorRT does where the ends of a range are not valid inputs."""
        smallest, _, largest = mock.profile.get_shape("input0")
        return build(builder, network, config) if tuple(smallest) == tuple(largest) else None

    mock.build = refuse_ranges
    for shape in [(2, 6), (4, 3), (2, 6), (4, 3)]:
        check(model, tmp_path, *shape)
    assert [built.profile["input0"] for built in mock.builds] == [[(2, 6)] * 3, [(4, 3)] * 3]
    with pytest.raises(DeviceError, match="cannot build an engine"):
        upcreek.load(tmp_path, device="tensorrt", shapes={"x": ((1, 1), (2, 6), (9, 9))})


@slow
@pytest.mark.parametrize("name", ["sin", "pd_op.sin", "wave"])
def test_the_range_reaches_a_partition_after_an_excluded_operator(mock, folder, name):
    model = upcreek.load(folder, device="tensorrt", shapes=RANGE, exclude=[name], smallest_segment=1)
    assert "sin (wave); declined by tensorrt: it is excluded" in model.explain()
    assert mock.builds[1].profile["input0"] == [(1, 3, 2, 2), (2, 3, 4, 4), (4, 3, 8, 8)]
    check(pickle.loads(pickle.dumps(model)), folder, 3, 2, 9, 5)
    assert len(mock.builds) == 2


@slow
def test_small_partitions_stay_on_the_host(mock, folder):
    assert " on tensorrt:" not in upcreek.load(folder, device="tensorrt", exclude=["sin"]).explain()
    with pytest.raises(UnsupportedError, match="excluded"):
        upcreek.load(folder, device="tensorrt", exclude=["sin"], fallback=False)


@slow
@pytest.mark.parametrize(("kept", "dtype", "tolerance"), [([], "float16", 3e-3), (["conv2d"], "float32", 1e-5)])
def test_half_precision(mock, folder, kept, dtype, tolerance):
    model = upcreek.load(folder, device="tensorrt", precision="fp16", keep_fp32=kept)
    check(model, folder, 1, 2, 8, 8, tolerance=tolerance)
    network = mock.builds[0].evaluator
    types = {layer.form: network.types[layer.outputs[0]][0] for layer in network.layers}
    assert (types["CONVOLUTION"], types["ACTIVATION"], types["UNARY"]) == (dtype, dtype, "float32")


@slow
def test_the_cache_tells_apart_models_versions_gpus_and_profiles(mock, folder, tmp_path, monkeypatch):
    def builds(path=folder, shapes=RANGE):
        before = len(mock.builds)
        upcreek.load(path, device="tensorrt", shapes=shapes)
        return len(mock.builds) - before

    assert (builds(), builds()) == (1, 0)
    assert builds(write_network(tmp_path / "other", seed=1)) == builds(shapes={"x": (1, 2, 4, 4)}) == 1
    mock.gpu.capability = 89
    assert builds() == 1
    monkeypatch.setattr(mock.trt, "__version__", "99.0.0")
    assert (builds(), builds()) == (1, 0)
    mock.plans.clear()  # as if the library no longer read them
    assert builds() == 1


@slow
def test_threads_share_an_engine_and_memory_is_given_back(mock, folder):
    model = upcreek.load(folder, device="tensorrt", shapes=RANGE)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda size: check(model, folder, 2, 2, size, 9), range(4, 16)))
    assert len(mock.builds) == 1
    model = None
    gc.collect()
    assert not mock.gpu.blocks


@slow
def test_a_model_outlives_running_out_of_memory(mock, folder):
    model = upcreek.load(folder, device="tensorrt", shapes=RANGE)
    mock.gpu.room = 4096
    with pytest.raises(DeviceError, match="no memory"):
        model.run(normal(4, 2, 16, 16))
    check(model, folder, 1, 2, 4, 4)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"shapes": {"y": (1, 2, 4, 4)}}, "inputs are"),
        ({"shapes": {"x": (2, 4, 4)}}, "3 axes, but it has 4"),
        ({"shapes": {"x": RANGE["x"][::-1]}}, "min <= opt <= max"),
        ({"shapes": {"x": RANGE["x"][:2]}}, "min, opt, max"),
        ({"shapes": {"x": (1, 2, 4.5, 4)}}, "of integers"),
        ({"shapes": RANGE["x"]}, "by name"),
        ({"smallest_segment": 0}, "positive integer"),
        ({"exclude": "sine"}, "no operator or output called 'sine'"),
        ({"keep_fp32": [1]}, "names of operators"),
    ],
)
def test_bad_options(folder, options, complaint):
    with pytest.raises(InputError, match=complaint):
        upcreek.load(folder, device="reference", **options)


def test_a_device_that_is_not_there(folder):
    with pytest.raises(DeviceError, match=r"not installed|NVIDIA|no GPU 99"):
        upcreek.load(folder, device="tensorrt:99")
