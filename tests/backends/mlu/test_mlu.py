"""The partition, the layout and the numbers of `mlu`, with ONNX Runtime in the card's place."""

import sys
from functools import partial

import numpy as np
import pytest

import upcreek
from tests.support import magicmind
from tests.support.cases import case_folder, list_cases, replay, replay_offloaded
from tests.support.compare import assert_matches
from tests.support.graphs import Runner, build, convolve, normal, run
from tests.support.kernels import Compiled, floats, spoiled, tensor
from tests.support.models import PPOCR
from tests.support.programs import declare, op, write_model
from tests.support.self_check import check_device
from upcreek import ops
from upcreek.backends import open_backends
from upcreek.backends.mlu.dialect import declines
from upcreek.runtime import Options

NETWORK = "conformance-core/v3-flatten-range-conv-then-fc"
on_mlu = partial(Compiled, device="mlu", threads=1)


@pytest.fixture
def sdk(monkeypatch, tmp_path):
    return magicmind.install(monkeypatch, tmp_path)


def test_without_the_sdk_the_device_is_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "magicmind", None)
    with pytest.raises(upcreek.DeviceError, match="needs the MagicMind SDK"):
        upcreek.load(case_folder(NETWORK), device="mlu")


def test_a_card_that_is_not_there(sdk):
    with pytest.raises(upcreek.DeviceError, match="no device 'mlu:1': MagicMind finds 1"):
        upcreek.load(case_folder(NETWORK), device="mlu:1")


@pytest.mark.parametrize("name", PPOCR)
def test_ppocr_is_one_partition(sdk, name):
    replay(PPOCR[name], device="mlu", fallback=False)
    assert len(sdk.builds) == 1


@pytest.mark.parametrize(
    "case", [case for case in list_cases("conformance-core") if "flatten" in case and "-conv" in case]
)
def test_flatten_after_a_convolution_keeps_paddles_order(sdk, case):
    replay(case, device="mlu", fallback=False)
    assert all("convert_input_layout" in settings for _, settings in sdk.builds)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:mlu takes no empty tensor")
@pytest.mark.parametrize("case", list_cases()[::3])
def test_any_case_is_right_with_all_that_mlu_takes(sdk, case):
    replay_offloaded(case, "mlu")


def test_images_cross_the_borders_channels_last_and_the_model_has_no_transpose(sdk):
    def network(g, scale, x):
        image = g.concat([convolve(g, x, normal(2, 3, 1, 1)), x], 1) * scale
        return [g.reshape(image, [x.shape[0], 100]), image]

    on_mlu(network, floats(4), floats("n", 3, 5, 4)).check(n=2)
    ((model, settings),) = sdk.builds
    images = [str(i) for i, x in enumerate(model.graph.input) if len(x.type.tensor_type.shape.dim) == 4]
    assert list(settings["convert_input_layout"]) == images and len(images) == 1
    assert len(settings["convert_output_layout"]) == 1
    assert settings["graph_shape_mutable"]
    assert "Transpose" not in [node.op_type for node in model.graph.node]


def test_operators_that_opset_11_spells_otherwise(sdk):
    def network(g, x, y):
        along = [ops.Softmax(0), ops.Normalize((1, 2), 1e-5), ops.ArgReduce(1, "max")]
        return [*(g.emit(op, x) for op in along), g.reduce("max", x, [1]), x <= 0, g.minimum(y, 3), g.slice(x, 2, 1, 4)]

    spelled = on_mlu(network, floats(2, 3, "w"), tensor("int32", 4))
    for w in (2, 6):
        spelled.check(w=w)
    on_mlu(lambda g, x: g.reduce("max", x, [1]), floats(9, 3)).check(spoiled(normal(9, 3), 0.3))


def test_an_inner_partition_is_told_the_sizes_that_its_inputs_do_not_show(sdk):
    def network(g, x):
        sums = g.emit(ops.Cumsum(0), g.flatten(x))
        return g.reshape(sums, x.shape[::-1]) * 2

    graph = build(network, floats("n", "w"))
    np.testing.assert_array_equal(run(graph, open_backends("mlu", Options(smallest_segment=1))), run(graph))
    assert [len(model.graph.input) for model, _ in sdk.builds] == [1, 2]


def test_empty_tensors_never_reach_the_card(sdk):
    on_mlu(lambda g, x: x + 1, floats("n", 2)).check(n=0)
    with pytest.raises(upcreek.UnsupportedError, match="no empty tensor"):
        on_mlu(lambda g, x: g.reduce("sum", x, [0]), floats("n", 2)).check(n=0)


def test_with_fallback_a_run_with_an_empty_tensor_goes_to_the_host(sdk):
    graph = build(lambda g, x: g.reduce("sum", x, [0]) + 1, floats("n", 2))
    with pytest.warns(RuntimeWarning, match="no empty tensor.* go to cpu"):
        (sums,) = Runner(graph, open_backends("mlu", Options()))([np.zeros((0, 2), np.float32)])
    assert sums.tolist() == [1, 1]


@pytest.mark.parametrize(
    "function, type_, reason",
    [
        (lambda g, x: g.emit(ops.Cumsum(0), x), floats(2), "it has no CumSum"),
        (lambda g, x: x + 1, tensor("int64", 2), "it does not compute in int64"),
        (lambda g, x: g.gather(g.constant(normal(4)), x), tensor("int64", 2), "it would not check the indices"),
        (lambda g, x: g.nonzero(x), tensor("bool", 2), "it takes no size that depends on data"),
    ],
)
def test_it_says_why_it_declines(function, type_, reason):
    assert declines(build(function, type_).nodes[-1]) == reason


def test_a_built_model_is_cached_by_its_content_settings_and_sdk(sdk, monkeypatch, tmp_path):
    for _ in range(2):
        replay(NETWORK, device="mlu", fallback=False)
    assert len(sdk.builds) == 1
    upcreek.load(case_folder(NETWORK), device="mlu", precision="fp16")
    assert [settings["precision_config"]["precision_mode"] for _, settings in sdk.builds] == [
        "force_float32",
        "force_float16",
    ]
    newer = magicmind.install(monkeypatch, tmp_path, "1.8.0")
    replay(NETWORK, device="mlu", fallback=False)
    assert len(newer.builds) == 1


def test_shapes_give_the_range_and_an_input_outside_it_gets_another_model(sdk, tmp_path):
    layer = op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "y"})
    folder = write_model(tmp_path / "model", [layer], {"x": declare([-1, 3, 4, -1])}, ["y"], {"w": normal(2, 3, 1, 1)})
    on_card = upcreek.load(folder, device="mlu", shapes={"x": ((1, 3, 4, 2), (2, 3, 4, 5), (3, 3, 4, 8))})
    on_host, inside, outside = upcreek.load(folder, device="reference"), normal(3, 3, 4, 2), normal(1, 3, 4, 9)
    assert_matches(on_card.run(inside)[0], on_host.run(inside)[0])
    ((_, settings),) = sdk.builds
    assert settings["dim_range"] == {"0": {"min": [1, 3, 4, 2], "max": [3, 3, 4, 8]}}
    assert settings["usual_shapes"] == [[2, 3, 4, 5]]
    with pytest.warns(RuntimeWarning, match="outside `shapes`"):
        assert_matches(on_card.run(outside)[0], on_host.run(outside)[0])
    on_card.run(outside)
    assert ["dim_range" in settings for _, settings in sdk.builds] == [True, False]


def test_a_model_is_built_for_one_architecture_and_its_clusters(sdk, monkeypatch):
    upcreek.load(case_folder(NETWORK), device="mlu")
    monkeypatch.setenv("UPCREEK_MLU_ARCH", "mtp_592")
    upcreek.load(case_folder(NETWORK), device="mlu")
    assert [settings["archs"] for _, settings in sdk.builds] == [[{"mtp_372": [2, 6, 8]}], [{"mtp_592": [1]}]]
    monkeypatch.setenv("UPCREEK_MLU_ARCH", "590")
    with pytest.raises(upcreek.DeviceError, match="must be mtp_372 or mtp_592, not '590'"):
        upcreek.load(case_folder(NETWORK), device="mlu")


def test_what_keeps_fp32_is_left_to_the_processor(sdk):
    model = upcreek.load(case_folder(NETWORK), device="mlu", precision="fp16", keep_fp32=["conv2d"])
    assert "declined by mlu: keep_fp32 names it" in model.explain()


def test_a_failure_of_the_sdk_is_a_device_error(sdk, monkeypatch):
    monkeypatch.setattr(magicmind.Context, "enqueue", lambda *_: magicmind.status(False))
    with pytest.raises(upcreek.DeviceError, match="MagicMind could not start a partition"):
        replay(NETWORK, device="mlu")
    monkeypatch.setattr(magicmind.Parser, "parse", lambda *_: magicmind.status(False))
    with pytest.raises(upcreek.DeviceError, match="MagicMind could not parse a partition"):
        upcreek.load(case_folder(NETWORK), device="mlu", precision="fp16")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:mlu takes no empty tensor")
@pytest.mark.parametrize("seed", range(60))
def test_a_random_graph(sdk, seed):
    check_device(seed, "mlu")
